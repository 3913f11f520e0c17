name: operator/realtime-sysctls
description: >-
  The real-time kernel lacks three sysctls that a performance profile inherits, so the node's Profile is
  degraded. The fix is a further TuneD profile that drops them on that kernel.
  See https://issues.redhat.com/browse/OCPBUGS-23167
tags: [operator]
cluster: {topology: sno, day0: ../tuning/manifests/cgroup-v1.yaml}
components: [node-tuning]
values:
  own: openshift-cluster-node-tuning-operator
  tuning: profiles.tuned.openshift.io/master-0
steps:
  - apply:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: radio}
      spec: {cpu: {reserved: "0", isolated: 1-3}, nodeSelector: {node-role.kubernetes.io/master: ""}}
  - name: the standard kernel has them
    expect:
      resource: hosts/master-0
      matches: {power: Running, isolatedCpus: 1-3, sysctls: {net.core.busy_read: "50", net.core.busy_poll: "50"}}
      within: 1h
  - settle: {}
  - expect: {resource: $(tuning), namespace: $(own), conditions: {Applied: "True", Degraded: "False"}, for: 1m}
  - patch: {resource: performanceprofile/radio, with: {spec: {realTimeKernel: {enabled: true}}}}
  - expect: {resource: hosts/master-0, matches: {power: Running, kernelType: realtime, sysctls: {vm.stat_interval: "10"}}, within: 1h}
  - expect: {resource: hosts/master-0, cel: "!('net.core.busy_read' in object.sysctls)", for: 1m}
variants:
  bug:
    tags: [realtime-sysctls]
    cluster: {release: 4.15.0}
    steps:
      - expect:
          resource: $(tuning)
          namespace: $(own)
          conditions:
            Applied: "True"
            Degraded: {status: "True", reason: TunedError, message: {regex: busy_read.*busy_poll.*numa_balancing}}
          for: 5m
      - expect: {resource: co/node-tuning, conditions: {Available: {status: "True", reason: ProfileDegraded}}, within: 10m}
  fixed:
    cluster: {release: "4.16"}
    steps:
      - expect: {resource: $(tuning), namespace: $(own), conditions: {Applied: "True", Degraded: "False"}, for: 5m}
