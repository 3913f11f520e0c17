name: nodes/critical-pod
description: For a critical pod the kubelet preempts the closest fit, and nobody if even all of them would not be enough.
tags: [nodes]
cluster:
  kubernetes: "1.34"
  nodes: [{role: worker, hardware: {cpus: 8}}]
invariants:
  - never: {resource: events, matches: {reason: Preempting, involvedObject: {name: big}}}
steps:
  - include: steps/pod-runs.yaml
    values: {name: big, resources: {requests: {cpu: 6, memory: 4Gi}}}
  - include: steps/pod-runs.yaml
    values: {name: small, resources: {requests: {cpu: 2, memory: 256Mi}}}
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: critical}
      spec:
        nodeName: worker-0
        priorityClassName: system-node-critical
        containers: [{name: main, image: "example.com/app:1", resources: {requests: {cpu: $(cpus)}}}]
variants:
  closest-fit:
    values: {cpus: 1}
    steps:
      - expect:
          resource: pod/small
          # Its container stops in time, with 0, and so the kubelet drops the reason `Preempting`.
          matches: {status: {phase: Succeeded, reason: null}}
          conditions: {DisruptionTarget: {status: "True", reason: TerminationByKubelet}}
      - expect: {resource: pod/critical, matches: {status: {phase: Running}}}
  too-large:
    values: {cpus: 9}
    steps:
      - expect:
          resource: pod/critical
          matches:
            status:
              reason: UnexpectedAdmissionError
              message: {regex: 'no set of running pods found to reclaim resources: \[\(res: cpu, q: 1000\), \]$'}
