name: tuning/mixed-node-sizes
description: Nodes of different sizes arrive at different kernel arguments, so their pool gets none until they are parted.
tags: [tuning]
cluster:
  release: "4.15.2"
  day0: manifests/cgroup-v1.yaml
  nodes:
    - {role: master, count: 3}
    - {role: worker, count: 2}
    - {role: worker, count: 1, hardware: {cpus: 8}}
components: [node-tuning]
steps:
  - apply: manifests/cnf-pool.yaml
  - label: {resource: nodes, selector: node-role.kubernetes.io/worker, with: {node-role.kubernetes.io/worker-cnf: ""}}
  - expect: {resource: mcp/worker-cnf, conditions: {Updated: "True"}, matches: {status: {machineCount: 3}}}
  - apply: manifests/cnf-profile.yaml
  - expect:
      resource: co/node-tuning
      # Which nodes count as the odd ones depends on the node that the others are compared with.
      conditions: {Degraded: {status: "True", reason: ProfileConflict, message: {regex: "^[12]/6 Profiles with bootcmdline conflict$"}}}
  - expect: {resource: mcp/worker-cnf, conditions: {Updating: "True"}}
  - expect: {resource: mcp/worker-cnf, conditions: {Updated: "True"}, within: 1h}
  - expect: {resource: hosts, matches: {isolatedCpus: ""}, for: 10m}

  - label: {resource: nodes/worker-2, with: {node-role.kubernetes.io/worker-cnf: null}}
  - expect: {resource: co/node-tuning, conditions: {Degraded: "False"}, for: 1m}
  - expect: {resource: hosts, where: {matches: {kernelArguments: ["systemd.cpu_affinity=0,1,3"]}}, count: 2, within: 1h}
