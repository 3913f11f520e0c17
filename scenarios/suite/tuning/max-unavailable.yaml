name: tuning/max-unavailable
description: A pool updates as many nodes at once as it allows, and a node that is cordoned by hand counts among them.
tags: [tuning, machine-config]
cluster:
  nodes: [{role: master, count: 3}, {role: worker, count: 5}]
invariants:
  - always: {resource: nodes, where: {matches: {spec: {unschedulable: true}}}, count: {max: 2}}
steps:
  - patch: {resource: nodes/worker-4, with: {spec: {unschedulable: true}}}
  - apply: manifests/worker-argument.yaml
  - expect: {resource: pods, namespace: openshift-machine-config-operator, where: {log: No nodes available for updates}}
  - expect: {resource: hosts, matches: {reboots: 0, power: Running}, for: 10m}
  - patch: {resource: nodes/worker-4, with: {spec: {unschedulable: null}}}
  - patch: {resource: mcp/worker, with: {spec: {maxUnavailable: 50%}}}
  - expect: {resource: hosts, where: {matches: {power: Booting}}, count: 2}
  - expect: {resource: mcp/worker, conditions: {Updated: "True"}, matches: {status: {readyMachineCount: 5}}, within: 1h}
  - expect: {resource: nodes, selector: node-role.kubernetes.io/worker, matches: {spec: {taints: null}}}
