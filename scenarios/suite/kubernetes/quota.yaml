name: kubernetes/quota
description: A quota holds a workload back, and the pods that end make room for the next.
tags: [kubernetes]
cluster: {kubernetes: "1.34", topology: sno}
invariants:
  - always: {resource: pods, where: {cel: "object.status.phase != 'Succeeded'"}, count: {max: 2}}
steps:
  - create: {apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {requests.cpu: 500m, count/pods: "10"}}}
  - expect: {resource: quota/small, matches: {status: {used: {requests.cpu: "0"}}}}
  - create:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: batch}
      spec:
        completions: 5
        parallelism: 5
        template:
          spec:
            restartPolicy: Never
            containers: [{name: main, image: "example.com/works:1", resources: {requests: {cpu: 250m}}}]
  - expect: {resource: events, where: {matches: {reason: FailedCreate, message: {regex: "exceeded quota: small"}}}}
  - expect: {resource: job/batch, conditions: {Complete: "True"}}
  - expect: {resource: quota/small, matches: {status: {used: {requests.cpu: "0", count/pods: "5"}}}, within: 10s}
