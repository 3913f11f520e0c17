name: machine-config/controller-refuses
description: From 4.16 a change that no running node can take stops at the render controller, and no node hears of it.
tags: [machine-config]
cluster: {nodes: [{role: master}, {role: worker}]}
invariants:
  - always: {resource: nodes, matches: {metadata: {annotations: {machineconfiguration.openshift.io/state: Done}}}}
  - always: {resource: mc, where: {cel: 'object.metadata.name.startsWith("rendered-worker-")'}, count: 1}
values:
  storage: {directories: [{path: /etc/site}]}
steps:
  - apply:
      apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfig
      metadata: {name: 60-site, labels: {machineconfiguration.openshift.io/role: worker}}
      spec: {config: {ignition: {version: 3.2.0}, storage: $(storage)}}
  - expect: {resource: mcp/worker, conditions: {RenderDegraded: {status: "True", message: {regex: $(why)}}}, for: 5m}
  - delete: mc/60-site
  - expect: {resource: mcp/worker, conditions: {RenderDegraded: "False", Degraded: "False"}}
variants:
  "4.16":
    cluster: {release: "4.16"}
    values: {why: 'is not reconcilable against "rendered-worker-\w+": ignition directories section contains changes$'}
  "4.21":
    values: {why: 'and base config "60-site": ignition directories section contains changes$'}
  file-without-contents:
    description: The config is valid by itself, but the merge sets `overwrite`, which needs a source.
    values:
      storage: {directories: [], files: [{path: /etc/flag}]}
      why: overwrite must be false if source is unspecified
