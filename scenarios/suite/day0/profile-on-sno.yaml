name: day0/profile-on-sno
description: A single node installs with its profile in force from the first boot.
tags: [day0]
cluster: {topology: sno}
components: [node-tuning]
values: {masters: 1}
invariants:
  - never: {resource: mcp/master, conditions: {Degraded: "True"}}
  - always: {resource: hosts, matches: {reboots: 0}}
steps:
  - install: {}
  - include: steps/installs.yaml
  - include: steps/masters-are-tuned.yaml
  - include: steps/render-was-final.yaml
  - expect: {resource: hosts, count: 1, matches: {power: Running, reboots: 0}, for: 10m}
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
