name: nodes/taking-turns
description: How the node controller reads maxUnavailable, and how each release words what it does.
tags: [machine-config]
cluster: {nodes: [{role: master}, {role: worker, count: 2}]}
steps:
  - patch: {resource: mcp/worker, with: {spec: {maxUnavailable: $(room)}}}
  - apply: ../upgrade/manifests/motd.yaml
variants:
  text-without-percent:
    values: {room: "2"}
    steps: &stands-still
      - expect: {resource: mcp/worker, conditions: {Updating: "True"}, matches: {status: {unavailableMachineCount: 0}}, for: 10m}
  negative:
    values: {room: -1}
    steps: *stands-still
  together:
    values: {room: 2}
    steps:
      - expect: {resource: events, where: {matches: {reason: SetDesiredConfig}}, matches: {message: {regex: '^Set target for 2 nodes to MachineConfig: rendered-'}}}
  on-4.13:
    cluster: {release: "4.13"}
    values: {room: 1}
    steps:
      - expect: {resource: mcp/worker, conditions: {Updating: {message: {regex: ^All nodes are updating to rendered-}}}}
      - expect: {resource: events, where: {matches: {message: {regex: '^Targeted node worker-. to config rendered-'}}}}
