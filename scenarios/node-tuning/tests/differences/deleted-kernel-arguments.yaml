description: The MachineConfig with a pool's kernel arguments is put back before any node notices that it was deleted.
cluster: {release: "4.16", topology: sno, day0: ../../../suite/day0/manifests/performance_profile_dpdk.yaml}
components: [node-tuning]
invariants:
  - always: {resource: hosts, matches: {reboots: 0, power: Running}}
steps:
  - delete: mc/50-nto-master
  - expect: {resource: mc/50-nto-master, matches: {spec: {kernelArguments: [nohz_full=1-3]}}, for: 10m}
