name: nodes/init-container-ties-the-pod
description: >-
  A small init container fits the fuller NUMA node, and its CPUs tie the app container to that node, where it does not
  fit. Aligning the pod as a whole avoids that. See https://github.com/kubernetes/kubernetes/issues/123816.
tags: [nodes, numa]
cluster:
  nodes: [{role: master}, {role: worker, hardware: {cpus: 8, numaNodes: 2}}]
  day0:
    apiVersion: machineconfiguration.openshift.io/v1
    kind: KubeletConfig
    metadata: {name: numa}
    spec:
      machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}}
      kubeletConfig:
        cpuManagerPolicy: static
        reservedSystemCPUs: "0"
        topologyManagerPolicy: single-numa-node
        topologyManagerScope: $(scope)
steps:
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: app}
      spec:
        initContainers: [{name: setup, image: "example.com/setup:1", resources: {limits: {cpu: "1", memory: 64Mi}}}]
        containers: [{name: main, image: "example.com/dpdk:1", resources: {limits: {cpu: "4", memory: 256Mi}}}]
variants:
  container-scope:
    values: {scope: container}
    steps:
      - expect: {resource: pod/app, matches: {status: {phase: Failed, reason: TopologyAffinityError}}}
  pod-scope:
    values: {scope: pod}
    steps:
      - expect: {resource: podresources/app, matches: {containers: [{cpus: 4-7, numaNodes: [1]}]}}
