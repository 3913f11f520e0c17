name: machine-config/remote-file
description: A file with an HTTP source is valid Ignition, so the pool renders. It is the daemon that cannot write it.
tags: [machine-config]
cluster: {nodes: [{role: master}, {role: worker}]}
invariants:
  - never: {resource: mcp, conditions: {RenderDegraded: "True"}}
steps:
  - apply:
      apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfig
      metadata: {name: 60-remote, labels: {machineconfiguration.openshift.io/role: worker}}
      spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/motd, contents: {source: "http://example.com/motd"}}]}}}
  - expect: {resource: mcp/worker, conditions: {NodeDegraded: {status: "True", message: {regex: /etc/motd}}}, within: 10m}
  - delete: mc/60-remote
  - expect: {resource: mcp/worker, conditions: {Updated: "True", Degraded: "False"}, within: 30m}
