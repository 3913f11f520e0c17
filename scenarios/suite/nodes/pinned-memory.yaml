name: nodes/pinned-memory
description: The memory manager frees what an init container held, and lets a small pod into a group of NUMA nodes.
tags: [nodes, numa]
values:
  kubelet:
    cpuManagerPolicy: static
    reservedSystemCPUs: 0-3
    topologyManagerPolicy: best-effort
    memoryManagerPolicy: Static
    reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]
cluster:
  kubernetes: "1.34"
  nodes: [{role: worker, hardware: {cpus: 16, numaNodes: 4, memory: 32Gi}, kubelet: $(kubelet)}]
variants:
  init-container:
    steps:
      - create:
          apiVersion: v1
          kind: Pod
          metadata: {name: loader}
          spec:
            nodeName: worker-0
            initContainers: [{name: load, image: "example.com/load:1", resources: {limits: {cpu: 1, memory: 7Gi}}}]
            containers: [{name: main, image: "example.com/app:1", resources: {limits: {cpu: 1, memory: 1Gi}}}]
      - expect: {resource: podresources/loader, matches: {numaNodes: [1]}}
      - include: steps/pod-runs.yaml
        values: {name: next, resources: {limits: {cpu: 1, memory: 6Gi}}}
      - name: the node has 8Gi, so the next pod fits beside the first only without its init container
        expect: {resource: podresources/next, cel: "object.numaNodes == [1]"}
  one-node-of-a-group:
    steps:
      - include: steps/pod-runs.yaml
        values: {name: wide, resources: {limits: {cpu: 500m, memory: 10Gi}}}
      - expect: {resource: podresources/wide, matches: {containers: [{memoryNumaNodes: [0, 1]}]}}
      - include: steps/pod-runs.yaml
        values: {name: second, resources: {limits: {cpu: 4, memory: 1Gi}}}
      - include: steps/pod-runs.yaml
        values: {name: third, resources: {limits: {cpu: 4, memory: 1Gi}}}
      - name: only NUMA node 1 has CPUs left
        include: steps/pod-runs.yaml
        values: {name: small, resources: {limits: {cpu: 1, memory: 1Gi}}}
      - expect: {resource: podresources/small, cel: "object.containers[0].memoryNumaNodes == [1]"}
