name: nodes/concurrent-numa-with-profile
description: >-
  Pods that are created together race for CPUs, on a node that the tuning operator has set up from a PerformanceProfile.
  See https://bugzilla.redhat.com/show_bug.cgi?id=1834979
tags: [nodes, numa, tuning]
cluster:
  release: "4.15"
  nodes: [{role: master}, {role: worker, hardware: {cpus: 8, numaNodes: 2}}]
components: [node-tuning]
steps:
  - apply:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: numa}
      spec:
        cpu: {reserved: "0", isolated: 1-7}
        numa: {topologyPolicy: single-numa-node}
        nodeSelector: {node-role.kubernetes.io/worker: ""}
  - expect: {resource: hosts/worker-0, matches: {power: Running, isolatedCpus: 1-7}, within: 1h}
  - expect: {resource: mcp/worker, conditions: {Updated: "True"}, within: 30m}
  - expect: {resource: node/worker-0, matches: {status: {allocatable: {cpu: "7"}}}, for: 1m}
variants:
  with-the-old-kubelet:
    tags: [late-cpu-allocation]
    cluster: {quirks: {late-cpu-allocation: true}}
    steps:
      - include: steps/one-pod-spills.yaml
  as-released:
    invariants:
      - always: {resource: podresources, cel: "object.containers.all(c, c.numaNodes == c.memoryNumaNodes)"}
    steps:
      - create: manifests/two-cpus.yaml
        copies: 3
      - expect: {resource: podresources, count: 3, cel: "size(object.numaNodes) == 1", for: 1m}
