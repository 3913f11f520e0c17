name: tuning/operator-killed
description: Operators and daemons that are killed in the middle of a rollout pick it up where it was.
tags: [tuning]
cluster: {release: "4.15.2", day0: manifests/cgroup-v1.yaml}
components: [node-tuning]
invariants:
  - always: {resource: hosts, where: {cel: "object.power != 'Running'"}, count: {max: 1}}
  - never: {resource: mcp/worker, conditions: {Degraded: "True"}}
steps:
  - apply: manifests/worker-profile.yaml
  - expect: {resource: mcp/worker, conditions: {Updating: "True"}}
variants:
  node-tuning:
    values: {component: node-tuning, namespace: openshift-cluster-node-tuning-operator}
    steps: &killed
      - expect: {resource: nodes, where: {matches: {spec: {unschedulable: true}}}}
      - fault: {type: crash, component: $(component)}
      - expect: {resource: pods, namespace: $(namespace), cel: "object.status.containerStatuses[0].restartCount > 0"}
      - expect: {resource: mcp/worker, matches: {status: {updatedMachineCount: 2}}, within: 1h}
      - fault: {type: crash, component: $(component)}
      - include: steps/workers-are-tuned.yaml
      - expect: {resource: hosts, selector: node-role.kubernetes.io/worker, matches: {reboots: 1}, for: 10m}
      - expect: {resource: performanceprofile/performance, conditions: {Available: "True"}}
  machine-config:
    values: {component: machine-config, namespace: openshift-machine-config-operator}
    steps: *killed
