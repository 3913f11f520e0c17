name: nodes/refused-pods-pile-up
description: >-
  The scheduler knows nothing of NUMA, so it sends each replacement back to the node that refused the last one.
  See https://github.com/kubernetes/kubernetes/issues/84869.
tags: [nodes, numa]
cluster:
  nodes: [{role: master}, {role: worker, hardware: {cpus: 8, numaNodes: 2}}]
  day0:
    apiVersion: machineconfiguration.openshift.io/v1
    kind: KubeletConfig
    metadata: {name: numa}
    spec:
      machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}}
      kubeletConfig: {cpuManagerPolicy: static, reservedSystemCPUs: "0", topologyManagerPolicy: $(policy)}
steps:
  - create:
      apiVersion: apps/v1
      kind: ReplicaSet
      metadata: {name: wide}
      spec:
        selector: {matchLabels: {app: wide}}
        template:
          metadata: {labels: {app: wide}}
          spec: {containers: [{name: main, image: "example.com/dpdk:1", resources: {limits: {cpu: "5", memory: 256Mi}}}]}
variants:
  single-numa-node:
    values: {policy: single-numa-node}
    steps:
      - expect: {resource: pods, where: {matches: {status: {reason: TopologyAffinityError}}}, count: {min: 30}, within: 1m}
  restricted:
    values: {policy: restricted}
    steps:
      - name: a request that no node could hold may span two
        expect: {resource: pods, count: 1, conditions: {Ready: "True"}, for: 5m}
