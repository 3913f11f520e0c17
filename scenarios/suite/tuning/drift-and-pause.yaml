name: tuning/drift-and-pause
description: Generated objects are repaired before any node notices, unless the profile says to leave them alone.
tags: [tuning]
cluster: {release: "4.15.2", day0: manifests/cgroup-v1.yaml}
components: [node-tuning]
invariants:
  - always: {resource: hosts, cel: "object.reboots <= 1"}
steps:
  - apply: manifests/worker-profile.yaml
  - include: steps/workers-are-tuned.yaml

  - patch: {resource: mc/50-performance-performance, with: {spec: {kernelType: realtime}}}
  - expect: {resource: mc/50-performance-performance, matches: {spec: {kernelType: default}}, for: 1m}
  - delete: kubeletconfig/performance-performance
  - expect: {resource: kubeletconfig/performance-performance, conditions: {Success: "True"}, for: 10m}

  - patch:
      resource: performanceprofile/performance
      with: {metadata: {annotations: {performance.openshift.io/pause-reconcile: "true"}}}
  - sleep: 1s
  - delete: runtimeclass/performance-performance
  - expect: {resource: runtimeclass/performance-performance, absent: true, for: 10m}
  - patch:
      resource: performanceprofile/performance
      with: {metadata: {annotations: {performance.openshift.io/pause-reconcile: null}}}
  - expect: {resource: runtimeclass/performance-performance, matches: {handler: high-performance}}
