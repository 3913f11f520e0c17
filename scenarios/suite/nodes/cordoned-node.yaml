name: nodes/cordoned-node
description: >-
  A pool with room to spare updated a node that the administrator had cordoned, and so lifted the cordon.
  https://issues.redhat.com/browse/OCPBUGS-33397
tags: [machine-config]
cluster: {nodes: [{role: master, count: 3}, {role: worker, count: 2}]}
steps:
  - patch: {resource: mcp/worker, with: {spec: {maxUnavailable: 2}}}
  - patch: {resource: node/worker-0, with: {spec: {unschedulable: true}}}
  - apply: ../upgrade/manifests/motd.yaml
  - expect: {resource: hosts/worker-1, matches: {reboots: 1, power: Running}, within: 30m}
variants:
  bug:
    tags: [updates-cordoned-nodes]
    cluster: {release: "4.16.0"}
    steps:
      - expect: {resource: hosts/worker-0, matches: {reboots: 1}, within: 30m}
      - expect: {resource: node/worker-0, matches: {spec: {unschedulable: false}}, within: 10m}
  fixed:
    cluster: {release: "4.16.6"}
    steps:
      - expect: {resource: node/worker-0, matches: {spec: {unschedulable: true}}, for: 15m}
      - expect: {resource: mcp/worker, conditions: {Updating: "True"}, matches: {status: {updatedMachineCount: 1}}}
      - patch: {resource: node/worker-0, with: {spec: {unschedulable: false}}}
      - expect: {resource: mcp/worker, conditions: {Updated: "True"}, within: 30m}
