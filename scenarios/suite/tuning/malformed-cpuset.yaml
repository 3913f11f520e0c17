name: tuning/malformed-cpuset
description: A cpuset that does not parse is refused, and the operator carries on.
tags: [tuning]
cluster: {release: "4.16", topology: sno, day0: manifests/cgroup-v1.yaml}
components: [node-tuning]
invariants:
  - never: {resource: performanceprofiles, matches: {spec: {cpu: {isolated: 3-1}}}}
steps:
  - apply: manifests/cnf-profile.yaml
  - expect: {resource: performanceprofile/performance, matches: {metadata: {finalizers: [foreground-deletion]}}}
  # OpenShift's webhook panics and drops the connection. That is a refusal too, because it fails closed.
  - patch: {resource: performanceprofile/performance, with: {spec: {cpu: {isolated: 3-1}}}}
    rejected: {message: {regex: spec.cpu.isolated is not a cpuset|failed calling webhook .* connection closed}}
  - name: the webhook still answers
    patch: {resource: performanceprofile/performance, with: {spec: {cpu: {isolated: 1-3}}}}
    rejected: {code: 422, message: "spec.cpu: Forbidden: reserved"}
  - expect:
      resource: pods
      namespace: openshift-cluster-node-tuning-operator
      selector: name=cluster-node-tuning-operator
      matches: {status: {containerStatuses: [{restartCount: 0}]}}
      for: 1m
