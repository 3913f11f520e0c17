name: tuning/machine-config-node
description: A MachineConfigNode shows each step of its node's update, and goes with the node.
tags: [tuning, machine-config]
cluster:
  release: "4.19"
  nodes: [{role: master, count: 3}, {role: worker}]
steps:
  - expect: {resource: machineconfignodes, count: 4, conditions: {Updated: "True"}}
  - apply:
      apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfig
      metadata: {name: 60-site, labels: {machineconfiguration.openshift.io/role: worker}}
      spec: {kernelArguments: [site]}
  - expect: {resource: machineconfignode/worker-0, conditions: {Updated: "False", UpdatePrepared: "True"}}
  - expect: {resource: machineconfignode/worker-0, conditions: {Cordoned: "True", Drained: Unknown}}
  - expect: {resource: machineconfignode/worker-0, conditions: {Drained: "True", AppliedFilesAndOS: "True", RebootedNode: Unknown}}
  - expect: {resource: machineconfignode/worker-0, conditions: {RebootedNode: "True", Uncordoned: "True"}, within: 30m}
  - expect: {resource: mcp/worker, conditions: {Updated: "True"}}
    save: pool
  - expect:
      resource: machineconfignode/worker-0
      conditions: {Updated: "True", RebootedNode: "False"}
      matches:
        spec: {pool: {name: worker}}
        status: {configVersion: {current: $(pool.spec.configuration.name)}}
  - leave: worker-0
  - expect: {resource: machineconfignode/worker-0, absent: true}
