name: tuning/bad-machine-config
description: A bad MachineConfig degrades its pool and the pool's profile, touches no node, and heals when it is removed.
tags: [tuning, machine-config]
cluster: {release: "4.15.2", day0: [manifests/worker-profile.yaml]}
components: [node-tuning]
invariants:
  - never: {resource: hosts, matches: {power: Booting}}
  - never: {resource: nodes, matches: {spec: {unschedulable: true}}}
steps:
  - apply:
      apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfig
      metadata: {name: 60-bad, labels: {machineconfiguration.openshift.io/role: worker}}
      spec: $(spec)
  - expect: {resource: mcp/worker, conditions: $(degraded)}
  - expect: {resource: performanceprofile/performance, conditions: {Degraded: {status: "True", reason: MCPDegraded}}}
  - expect: {resource: mcp/worker, conditions: {Degraded: "True"}, cel: "object.status.degradedMachineCount <= 1", for: 10m}
  - expect: {resource: co/machine-config, conditions: {Upgradeable: {status: "False", reason: DegradedPool}}}
  - delete: mc/60-bad
  - expect: {resource: mcp/worker, conditions: {Updated: "True", Degraded: "False"}}
  - expect: {resource: performanceprofile/performance, conditions: {Available: "True"}, for: 10m}
variants:
  unreconcilable:
    values:
      spec: {config: {ignition: {version: 3.2.0}, storage: {disks: [{device: /dev/sdb, wipeTable: true}]}}}
      degraded: {NodeDegraded: {status: "True", message: {regex: "can't reconcile .*: ignition disks section contains changes"}}}
  unrenderable:
    values:
      spec: {kernelType: fastest}
      degraded: {RenderDegraded: {status: "True", message: {regex: kernelType=fastest is invalid$}}}
