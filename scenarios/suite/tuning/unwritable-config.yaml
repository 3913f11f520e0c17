name: tuning/unwritable-config
description: A MachineConfig that renders, but that the daemon cannot write, degrades its node and leaves it cordoned.
tags: [tuning, machine-config]
cluster:
  release: "4.20"
  nodes: [{role: master, count: 3}, {role: worker}]
invariants:
  - always: {resource: hosts, matches: {reboots: 0}}
steps:
  - apply:
      apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfig
      metadata: {name: 60-site, labels: {machineconfiguration.openshift.io/role: worker}}
      spec: $(spec)
  - expect: {resource: mcp/worker, conditions: {NodeDegraded: {status: "True", message: {regex: $(why)}}}}
  - name: it fails after the drain
    expect: {resource: node/worker-0, matches: {spec: {unschedulable: true}}}
  - expect: {resource: machineconfignode/worker-0, conditions: {NodeDegraded: "True", Updated: "False"}}
  - delete: mc/60-site
  - name: a cordoned node gets no other target
    expect: {resource: mcp/worker, conditions: {NodeDegraded: "True"}, for: 5m}
    waive: [already-held]
  - patch: {resource: node/worker-0, with: {spec: {unschedulable: false}}}
  - expect: {resource: mcp/worker, conditions: {Updated: "True", Degraded: "False"}, within: 30m}
  - expect: {resource: machineconfignode/worker-0, conditions: {NodeDegraded: "False", Updated: "True"}}
variants:
  under-usr:
    values:
      why: read-only file system
      spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /usr/bin/site, contents: {source: "data:,a"}}]}}}
  missing-unit:
    values:
      why: error enabling units
      spec: {config: {ignition: {version: 3.2.0}, systemd: {units: [{name: site.service, enabled: true}]}}}
  extension-without-config:
    values: {why: invalid extensions found, spec: {extensions: [htop]}}
  large-pages-on-x86:
    values: {why: only supported for aarch64, spec: {kernelType: 64k-pages}}
