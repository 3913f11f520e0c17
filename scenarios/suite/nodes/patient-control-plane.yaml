name: nodes/patient-control-plane
description: Under a slower latency profile a silent node counts as lost later, and its pods then go sooner.
tags: [nodes]
needs: [virtual-time, emulated-controllers]
cluster:
  nodes: [{role: master}, {role: worker}]
  day0:
    apiVersion: config.openshift.io/v1
    kind: Node
    metadata: {name: cluster}
    spec: {workerLatencyProfile: MediumUpdateAverageReaction}
steps:
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: web}
      spec: {containers: [{name: web, image: "example.com/web:1"}]}
  - expect:
      resource: pod/web
      conditions: {Ready: "True"}
      matches: {spec: {tolerations: [{key: node.kubernetes.io/unreachable, tolerationSeconds: 60}]}}
  - fault: {type: powerLoss, node: worker-0, for: 4m}
  - expect: {resource: node/worker-0, conditions: {Ready: "True"}, for: 100s, within: 1s}
    waive: [already-held]
  - expect: {resource: node/worker-0, conditions: {Ready: Unknown}, within: 30s}
  - expect: {resource: pod/web, conditions: {DisruptionTarget: "True"}, within: 80s}
