name: tuning/deleted-kernel-arguments
description: The MachineConfig with a paused pool's kernel arguments is put back after it is deleted, and no node reboots for it.
tags: [tuning]
cluster: {release: "4.16", topology: sno, day0: manifests/cgroup-v1.yaml}
components: [node-tuning]
values: {pool: master}
steps:
  - apply: ../day0/manifests/performance_profile_dpdk.yaml
  - include: steps/pool-updates.yaml
  - include: steps/operator-works.yaml
  - expect: {resource: mcp/master, conditions: {Updated: "True"}, for: 1m}
    save: tuned

  - patch: {resource: mcp/master, with: {spec: {paused: true}}}
  - expect: {resource: mcp/master, conditions: {Updated: "True"}, for: 1m}
  - delete: mc/50-nto-master
  - expect: {resource: mc/50-nto-master, matches: {spec: {kernelArguments: [nohz_full=1-3]}}, for: 1m}
  - expect: {resource: mcp/master, matches: {spec: {configuration: {name: $(tuned.spec.configuration.name)}}}, for: 1m}
  - patch: {resource: mcp/master, with: {spec: {paused: false}}}
  - expect: {resource: hosts/master-0, matches: {reboots: 1, power: Running}, within: 0s, for: 10m}
