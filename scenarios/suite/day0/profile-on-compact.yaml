name: day0/profile-on-compact
description: A compact cluster installs with its profile, and reboots one master at a time for the kernel arguments.
tags: [day0]
cluster: {topology: compact}
components: [node-tuning]
values: {masters: 3}
invariants:
  - never: {resource: mcp/master, conditions: {Degraded: "True"}}
  # Down, after the first boot.
  - always: {resource: hosts, where: {cel: "object.bootId != '' && object.power != 'Running'"}, count: {max: 1}}
  - always: {resource: nodes, where: {matches: {spec: {unschedulable: true}}}, count: {max: 1}}
steps:
  - install: {}
  - include: steps/installs.yaml
  - include: steps/masters-are-tuned.yaml
  - include: steps/render-was-final.yaml
  - expect: {resource: hosts, count: 3, matches: {power: Running, reboots: 1}, for: 10m}
variants:
  "4.16":
    tags: [headline]
    cluster:
      release: "4.16"
      day0: manifests/performance_profile_dpdk.yaml
  "4.21":
    cluster: {release: "4.21", day0: manifests/performance_profile_dpdk.yaml}
  "4.22":
    cluster: {release: "4.22", day0: manifests/performance_profile_dpdk.yaml}
  quirks-off:
    cluster:
      release: "4.15.0-rc.0"
      day0: [manifests/master_pool.yaml, manifests/performance_profile_dpdk.yaml]
      quirks:
        webhook-fails-closed: false
        invented-owner-uid: false
        duplicate-pool-render: false
        no-bootcmd-render: false
        realtime-sysctls: false
