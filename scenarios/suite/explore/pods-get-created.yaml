name: explore/pods-get-created
description: >-
  Two Guaranteed pods are created half a minute apart, and each is aligned or refused. Nothing here provokes the NUMA
  race of 4.4; `kubestage explore` finds it.
tags: [explore, numa]
cluster:
  nodes:
    - {role: master}
    - {role: worker, hardware: {cpus: 8, numaNodes: 2}}
  day0: ../nodes/manifests/single-numa-node.yaml
invariants:
  # A refused pod has no resources.
  - always: {resource: podresources, cel: "size(object.numaNodes) == 1"}
steps:
  - create: ../nodes/manifests/two-cpus.yaml
  - sleep: 30s
  - create: ../nodes/manifests/three-cpus.yaml
  - expect: {resource: pods, where: {matches: {status: {phase: {regex: Running|Failed}}}}, count: 2, within: 30m}
variants:
  "4.4": {cluster: {release: "4.4"}}
  "4.5": {cluster: {release: "4.5"}}
