# For completion in an editor: kubestage schema > kubestage.schema.json
# yaml-language-server: $schema=kubestage.schema.json
name: NAME
description: A new kernel argument reaches every worker, one node at a time.
cluster:
  release: "4.21"       # `kubestage releases` lists them
  topology: standard    # none, sno, compact or standard
invariants:
  - never: {resource: mcp/worker, conditions: {Degraded: "True"}}
  - always: {resource: mcp/worker, cel: "object.status.unavailableMachineCount <= 1"}
steps:
  - apply:              # an inline object, or the name of a file or folder
      apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfig
      metadata:
        name: 50-worker-audit
        labels: {machineconfiguration.openshift.io/role: worker}
      spec:
        kernelArguments: [audit=0]
  - expect: {resource: mcp/worker, conditions: {Updating: "True"}}
  - expect: {resource: mcp/worker, conditions: {Updated: "True"}, within: 1h}
  - expect:
      resource: hosts
      selector: node-role.kubernetes.io/worker
      count: 3
      matches: {kernelArguments: [audit=0], reboots: 1}
