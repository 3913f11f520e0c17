name: nodes/lost-node
description: A node that goes silent is tainted, and loses its pods when their tolerance runs out.
tags: [nodes]
cluster:
  nodes: [{role: master}, {role: worker, count: 2}]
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
            containers: [{name: web, image: "example.com/web:1"}]
            tolerations: [{key: node.kubernetes.io/unreachable, effect: NoExecute, operator: Exists, tolerationSeconds: 30}]
            affinity:
              nodeAffinity:
                preferredDuringSchedulingIgnoredDuringExecution:
                  - {weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [worker-1]}]}}
  - expect: {resource: pods, conditions: {Ready: "True"}, matches: {spec: {nodeName: worker-1}}}
    save: first
  - fault: {type: $(fault), node: worker-1, for: $(lasts)}
  - expect:
      resource: node/worker-1
      conditions: {Ready: {status: Unknown, reason: NodeStatusUnknown}}
      matches: {spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]}}
      within: 70s
  - expect: {resource: pod/$(first.metadata.name), conditions: {Ready: "False"}}
variants:
  for-long:
    values: {fault: powerLoss, lasts: 2m}
    steps:
      - expect: {resource: pods, where: {matches: {spec: {nodeName: worker-0}}}, conditions: {Ready: "True"}}
      - name: only its kubelet can finish deleting the old pod
        expect: {resource: pod/$(first.metadata.name), conditions: {DisruptionTarget: {reason: DeletionByTaintManager}}}
      - expect: {resource: pod/$(first.metadata.name), absent: true}
      - expect: {resource: node/worker-1, conditions: {Ready: "True"}, matches: {spec: {taints: null}}}
  briefly:
    values: {fault: partition, lasts: 70s}
    steps:
      - expect:
          resource: pods
          count: 1
          conditions: {Ready: "True"}
          matches: {metadata: {name: $(first.metadata.name)}, status: {containerStatuses: [{restartCount: 0}]}}
          for: 10m
