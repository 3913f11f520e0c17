name: tuning/budget-blocks-drain
description: A disruption budget holds up a drain for as long as it has no room, and the rollout goes on once it has.
tags: [tuning, machine-config]
steps:
  - apply:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: store}
        spec:
          selector: {matchLabels: {app: store}}
          template:
            metadata: {labels: {app: store}}
            spec: {containers: [{name: store, image: example.com/store}]}
      - apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata: {name: store}
        spec: {minAvailable: 1, selector: {matchLabels: {app: store}}}
  - expect: {resource: pods, selector: app=store, conditions: {Ready: "True"}}
    save: pod
  - apply: manifests/worker-argument.yaml
  - expect:
      resource: pods
      namespace: openshift-machine-config-operator
      where: {log: "would violate the pod's disruption budget"}
      within: 30m
  - expect: {resource: pods/$(pod.metadata.name), matches: {metadata: {deletionTimestamp: null}}, for: 50m}
  - expect:
      resource: mcp/worker
      conditions: {NodeDegraded: {status: "True", message: {regex: "failed to drain node: $(pod.spec.nodeName) after 1 hour"}}}
      within: 15m
  - expect: {resource: hosts/$(pod.spec.nodeName), matches: {reboots: 0}, for: 1m}

  - name: a second replica gives the budget room
    patch: {resource: deployment/store, with: {spec: {replicas: 2}}}
  - expect: {resource: mcp/worker, conditions: {Updated: "True", Degraded: "False"}, within: 1h}
  - expect: {resource: hosts, selector: node-role.kubernetes.io/worker, count: 3, matches: {reboots: 1, kernelArguments: [audit=0]}}
