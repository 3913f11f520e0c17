name: tuning/repeated-kernel-arguments
description: >-
  Kernel arguments keep their order and their repeats, on which the number of huge pages of each size depends.
  https://issues.redhat.com/browse/OCPBUGS-19708
tags: [tuning]
cluster: {release: "4.15.2", topology: sno, day0: manifests/cgroup-v1.yaml}
components: [node-tuning]
values: {pool: master}
invariants:
  - never: {resource: nodes, matches: {spec: {unschedulable: true}}}
steps:
  - apply:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: pages}
      spec:
        cpu: {reserved: "0", isolated: 1-3}
        hugepages: {defaultHugepagesSize: 1G, pages: [{size: 1G, count: 4}, {size: 2M, count: 4}]}
        nodeSelector: {node-role.kubernetes.io/master: ""}
  - include: steps/pool-updates.yaml
  - expect:
      resource: hosts/master-0
      cel: object.kernelCmdline.contains("default_hugepagesz=1G hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=4")
  - expect: {resource: nodes/master-0, matches: {status: {capacity: {hugepages-1Gi: 4Gi, hugepages-2Mi: 8Mi}}}}
  # The operator rebooted with its node, and may have to wait for its old Lease to run out.
  - include: steps/operator-works.yaml
