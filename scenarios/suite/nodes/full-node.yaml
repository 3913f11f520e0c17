name: nodes/full-node
description: When a node is full, the scheduler preempts by priority, and the kubelet evicts by use of memory.
tags: [nodes, scheduling]
cluster: {topology: sno}
images:
  example.com/hungry: {memory: 9Gi}
variants:
  preemption:
    steps:
      - create:
          - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
          - apiVersion: v1
            kind: Pod
            metadata: {name: large}
            spec: {containers: [{name: main, image: "example.com/app:1", resources: {requests: {cpu: "2"}}}]}
          - apiVersion: v1
            kind: Pod
            metadata: {name: small}
            spec: {containers: [{name: main, image: "example.com/app:1", resources: {requests: {cpu: 100m}}}]}
      - expect: {resource: pods, count: 2, conditions: {Ready: "True"}}
      - create:
          apiVersion: v1
          kind: Pod
          metadata: {name: urgent}
          spec:
            priorityClassName: urgent
            containers: [{name: main, image: "example.com/app:1", resources: {requests: {cpu: "2"}}}]
      - expect: {resource: pod/large, conditions: {DisruptionTarget: {reason: PreemptionByScheduler}}}
      - expect: {resource: pod/urgent, conditions: {Ready: "True"}}
      - expect: {resource: pod/small, conditions: {Ready: "True"}, for: 1m}
  memory-pressure:
    steps:
      - create:
          - apiVersion: v1
            kind: Pod
            metadata: {name: honest}
            spec: {containers: [{name: main, image: "example.com/hungry:1", resources: {requests: {memory: 9Gi}}}]}
          - apiVersion: v1
            kind: Pod
            metadata: {name: greedy}
            spec: {containers: [{name: main, image: "example.com/hungry:1", resources: {requests: {memory: 1Gi}}}]}
      - expect: {resource: pod/greedy, matches: {status: {phase: Failed, reason: Evicted}}}
      - expect:
          resource: node/master-0
          conditions: {MemoryPressure: "True"}
          matches: {spec: {taints: [{key: node.kubernetes.io/memory-pressure}]}}
      - expect: {resource: pod/honest, conditions: {Ready: "True"}, for: 6m}
