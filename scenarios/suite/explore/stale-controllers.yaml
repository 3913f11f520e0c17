name: explore/stale-controllers
description: A fault on the watch of one controller, or of the scheduler, holds back that one and no other.
tags: [explore]
needs: [emulated-controllers]
cluster: {topology: sno}
values:
  deployment:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      replicas: 3
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec: {containers: [{name: main, image: web}]}
  running: {resource: pods, matches: {status: {phase: Running}}, count: 3, within: 10s}
steps: []
variants:
  scheduler:
    steps:
      - fault: {type: delayWatch, component: kube-scheduler, resource: pods, for: 10m}
      - create: $(deployment)
      - expect: {resource: replicasets, matches: {status: {replicas: 3}}, within: 5s}
      - expect: {resource: pods, cel: "!has(object.spec.nodeName)", count: 3, for: 9m, within: 1s}
      - expect: {resource: deployment/web, matches: {status: {availableReplicas: 3}}}
  # It has not seen its own pods, and must not take that for a reason to make more.
  replica-sets:
    invariants:
      - never: {resource: writes, where: {matches: {verb: delete, resource: pods, namespace: default}}}
    steps:
      - fault: {type: delayWatch, component: replicaset-controller, resource: pods, for: 10m}
      - create: $(deployment)
      - expect: $(running)
      - expect: {resource: deployment/web, conditions: {Available: "False"}, for: 9m, within: 1s}
      - expect: {resource: deployment/web, matches: {status: {replicas: 3, availableReplicas: 3}}}
  garbage-collector:
    steps:
      - create: $(deployment)
      - expect: $(running)
      - fault: {type: expireWatch, component: generic-garbage-collector, resource: deployments, for: 2m}
      - delete: deployment/web
      - expect: {resource: replicasets, count: 1, for: 100s, within: 1s}
      - expect: {resource: replicasets, absent: true}
  # The watch breaks, and another is refused. The controller's first act would be to note the revision in an annotation.
  dropped:
    steps:
      - fault: {type: error, component: deployment-controller, resource: deployments, verb: watch, for: 2m}
      - fault: {type: dropWatch, component: deployment-controller, resource: deployments}
      - create: $(deployment)
      - expect: {resource: deployment/web, cel: "!has(object.metadata.annotations)", for: 100s, within: 1s}
      - expect: {resource: deployment/web, matches: {status: {availableReplicas: 3}}}
  # The watch ends, and the list that follows is from before the Deployment.
  stale-list:
    steps:
      - fault: {type: staleList, component: deployment-controller, resource: deployments}
      - fault: {type: expireWatch, component: deployment-controller, resource: deployments, for: 10s}
      - fault: {type: latency, component: deployment-controller, resource: deployments, verb: watch, by: 2m}
      - create: $(deployment)
      - expect: {resource: deployment/web, cel: "!has(object.metadata.annotations)", for: 100s, within: 1s}
      - expect: {resource: deployment/web, matches: {status: {availableReplicas: 3}}}
