name: upgrade/machine-config-gates
description: What makes the ClusterOperator machine-config keep a cluster on its minor, by release.
tags: [upgrade, machine-config]
cluster: {nodes: [{role: master}, {role: worker}]}
variants:
  updating-pool:
    cluster: {release: "4.18.16"}
    steps:
      - apply: manifests/motd.yaml
      - expect: {resource: co/machine-config, conditions: {Upgradeable: {status: "False", reason: PoolUpdating}}}
  updating-pool-is-no-cause:
    cluster: {release: "4.18.17"}
    invariants:
      - never: {resource: co/machine-config, conditions: {Upgradeable: "False"}}
    steps:
      - apply: manifests/motd.yaml
      - expect: {resource: hosts/worker-0, matches: {reboots: 1, power: Running}, within: 30m}
  cgroup-v1:
    cluster: {release: "4.18.6", day0: ../tuning/manifests/cgroup-v1.yaml}
    steps:
      - {include: steps/is-blocked.yaml, values: {version: 4.19.0, why: ClusterOnCgroupV1}}
      - patch: {resource: nodes.config/cluster, with: {spec: {cgroupMode: v2}}}
      - {include: steps/completes.yaml, values: {version: 4.19.0}}
  rhel-node:
    cluster: {release: "4.18.20"}
    steps:
      - label: {resource: node/worker-0, with: {node.openshift.io/os_id: rhel}}
      - expect: {resource: co/machine-config, conditions: {Upgradeable: {status: "False", reason: RHELNodes}}}
