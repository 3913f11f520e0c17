name: kubernetes/kubelet-settings
description: Each group of nodes has a kubelet configuration of its own, which outlasts a reboot.
tags: [kubernetes]
cluster:
  kubernetes: "1.34"
  nodes:
    - {role: worker, names: [general]}
    - role: worker
      names: [pinned]
      hardware: {cpus: 8, numaNodes: 2}
      kubelet: {cpuManagerPolicy: static, reservedSystemCPUs: 0-2, topologyManagerPolicy: single-numa-node, maxPods: 20}
steps:
  - expect: {resource: node/general, matches: {status: {allocatable: {cpu: "4", pods: "110"}}}}
  - expect: {resource: node/pinned, matches: {status: {allocatable: {cpu: "5", pods: "20"}}}}
  - reboot: pinned
  - expect: {resource: hosts/pinned, matches: {reboots: 1, power: Running}}
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: worker}
      spec:
        nodeSelector: {kubernetes.io/hostname: pinned}
        containers: [{name: main, image: "example.com/worker:1", resources: {limits: {cpu: 2, memory: 1Gi}}}]
  - name: the first NUMA node has only one CPU left, so the pod gets two of the second
    expect: {resource: podresources/worker, matches: {containers: [{cpus: 4-5, exclusive: true}]}}
