name: nodes/reboot-causes
description: A host says why it rebooted, from the moment that it counts the reboot.
tags: [nodes]
cluster:
  nodes: [{role: master}, {role: worker}]
invariants:
  - always: {resource: hosts, cel: "has(object.rebootCause) == (object.reboots > 0)"}
steps:
  - reboot: node/worker-0
  - expect: {resource: hosts/worker-0, matches: {reboots: 1, rebootCause: a `reboot` step asked for it}}
  - fault: {type: powerLoss, node: worker-0, for: 10s}
  - expect: {resource: hosts/worker-0, matches: {reboots: 2, rebootCause: the power came back after a loss}}
  - apply:
      apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfig
      metadata: {name: 99-quiet, labels: {machineconfiguration.openshift.io/role: worker}}
      spec: {kernelArguments: [quiet]}
  - expect:
      resource: hosts/worker-0
      matches:
        reboots: 3
        rebootCause:
          regex: '^the machine-config daemon went from rendered-worker-\w+ to rendered-worker-\w+: kernel arguments added: quiet$'
      within: 30m
