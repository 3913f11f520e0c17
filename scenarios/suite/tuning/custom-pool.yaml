name: tuning/custom-pool
description: A node joins a custom pool without a reboot, and that pool's profile reaches no other node.
tags: [tuning]
cluster: {release: "4.15.2", day0: manifests/cgroup-v1.yaml}
components: [node-tuning]
values: {pool: worker-cnf}
invariants:
  - always: {resource: hosts, where: {cel: "object.name != 'worker-1'"}, matches: {reboots: 0}}
steps:
  - apply: manifests/cnf-profile.yaml
  - expect:
      resource: performanceprofile/performance
      conditions: {Degraded: {status: "True", reason: GettingMachineConfigPoolFailed}}
  - delete: performanceprofile/performance

  - apply: manifests/cnf-pool.yaml
  - label: {resource: nodes/worker-1, with: {node-role.kubernetes.io/worker-cnf: ""}}
  - expect: {resource: mcp/worker-cnf, conditions: {Updated: "True"}, matches: {status: {readyMachineCount: 1}}}
    save: cnf
  - name: a pool with no configs of its own has the worker pool's hash
    expect:
      resource: mcp/worker
      matches: {status: {machineCount: 2}}
      cel: object.spec.configuration.name.replace("worker", "worker-cnf") == "$(cnf.spec.configuration.name)"
  - expect: {resource: hosts/worker-1, matches: {reboots: 0}, for: 1m}

  - apply: manifests/cnf-profile.yaml
  - include: steps/pool-updates.yaml
  - expect:
      resource: hosts/worker-1
      matches: {reboots: 1, kernelArguments: [tuned.non_isolcpus=0000000b, "systemd.cpu_affinity=0,1,3"]}
      for: 10m
  - expect: {resource: nodes/worker-1, matches: {status: {allocatable: {cpu: "2"}}}}

  - name: the node leaves the pool, and loses the tuning
    label: {resource: nodes/worker-1, with: {node-role.kubernetes.io/worker-cnf: null}}
  - expect: {resource: hosts/worker-1, matches: {reboots: 2, isolatedCpus: ""}, within: 30m}
  - expect: {resource: mcp/worker, conditions: {Updated: "True"}, matches: {status: {readyMachineCount: 3}}}
