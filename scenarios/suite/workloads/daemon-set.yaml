name: workloads/daemon-set
description: A DaemonSet follows node labels, ignores a cordon, and updates as its strategy says.
tags: [workloads]
cluster:
  nodes: [{role: master}, {role: worker, count: 3, labels: {example.com/agent: "yes"}}]
steps:
  - patch: {resource: node/worker-0, with: {spec: {unschedulable: true}}}
  - apply:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent}
      spec:
        selector: {matchLabels: {app: agent}}
        updateStrategy: {rollingUpdate: $(limits)}
        template:
          metadata: {labels: {app: agent}}
          spec:
            nodeSelector: {example.com/agent: "yes"}
            containers: [{name: agent, image: "example.com/agent:1"}]
  - expect: {resource: ds/agent, matches: {status: {desiredNumberScheduled: 3, numberAvailable: 3}}}
  - patch: {resource: ds/agent, with: [{op: replace, path: /spec/template/spec/containers/0/image, value: "example.com/agent:2"}]}
  - expect: {resource: pods, where: {conditions: {Ready: "True"}}, count: $(ready), for: 1m, within: 1s}
  - expect: {resource: pods, count: 3, conditions: {Ready: "True"}, matches: {spec: {containers: [{image: "example.com/agent:2"}]}}}
  - label: {resource: node/worker-1, with: {example.com/agent: null}}
  - expect: {resource: pods, count: 2}
variants:
  one-at-a-time:
    values: {limits: {maxUnavailable: 1}, ready: {min: 2, max: 3}}
  surge:
    values: {limits: {maxUnavailable: 0, maxSurge: 1}, ready: {min: 3}}
