name: nodes/spread-counts-tainted-nodes
description: >-
  A tainted node counts as an empty domain, so replicas that spread over hosts wait for a node that they cannot use.
  See https://github.com/kubernetes/kubernetes/issues/107464.
tags: [nodes, scheduling]
cluster:
  nodes: [{role: master}, {role: worker, count: 2}]
steps:
  - create:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 4
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec:
            containers: [{name: web, image: "example.com/web:1"}]
            topologySpreadConstraints:
              - maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: DoNotSchedule
                labelSelector: {matchLabels: {app: web}}
                nodeTaintsPolicy: $(policy)
variants:
  ignore-taints:
    values: {policy: Ignore}
    steps:
      - expect:
          resource: pods
          where:
            conditions:
              PodScheduled: {status: "False", message: {regex: "2 node.s. didn't match pod topology spread constraints"}}
          count: 2
          for: 10m
  honor-taints:
    values: {policy: Honor}
    steps:
      - expect: {resource: pods, count: 4, conditions: {Ready: "True"}}
      - expect: {resource: pods, where: {matches: {spec: {nodeName: worker-0}}}, count: 2}
