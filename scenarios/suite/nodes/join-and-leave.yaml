name: nodes/join-and-leave
description: A pod waits for a node of its architecture to join, and moves on when that node leaves.
tags: [nodes]
cluster:
  nodes: [{role: master}, {role: worker}]
steps:
  - apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec:
            nodeSelector: {kubernetes.io/arch: arm64, kubestage.io/emulated: "true"}
            containers: [{name: web, image: "example.com/web:1"}]
  - expect: {resource: pods, conditions: {PodScheduled: "False"}}
  - join: {role: worker, names: [arm.example.com], hardware: {architecture: arm64}}
  - expect: {resource: pods, conditions: {Ready: "True"}, matches: {spec: {nodeName: arm.example.com}}, within: 15m}
  - expect: {resource: node/arm.example.com, matches: {status: {nodeInfo: {architecture: arm64, kernelVersion: {regex: aarch64$}}}}}
  - leave: arm.example.com
  - expect: {resource: hosts/arm.example.com, absent: true}
  - expect: {resource: node/arm.example.com, absent: true}
  - name: numbering goes on from the workers that the cluster began with
    join: {role: worker, hardware: {architecture: arm64}}
  - expect: {resource: pods, count: 1, conditions: {Ready: "True"}, matches: {spec: {nodeName: worker-1}}, within: 15m}
variants:
  kubernetes:
    cluster: {kubernetes: "1.34"}
  openshift:
    steps:
      - expect: {resource: mcp/worker, matches: {status: {machineCount: 2, updatedMachineCount: 2}}}
