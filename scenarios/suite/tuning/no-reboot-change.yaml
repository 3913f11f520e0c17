name: tuning/no-reboot-change
description: An SSH key and an image policy reach every node with no drain and no reboot.
tags: [tuning, machine-config]
values: {pool: worker}
invariants:
  - always: {resource: hosts, matches: {reboots: 0, power: Running}}
  - never: {resource: nodes, matches: {spec: {unschedulable: true}}}
steps:
  - apply:
      apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfig
      metadata: {name: 99-worker-access, labels: {machineconfiguration.openshift.io/role: worker}}
      spec:
        config:
          ignition: {version: 3.2.0}
          passwd: {users: [{name: core, sshAuthorizedKeys: [ssh-ed25519 AAAA admin]}]}
          storage: {files: [{path: /etc/containers/policy.json, contents: {source: "data:,%7B%7D"}}]}
  - include: steps/pool-updates.yaml
  - expect:
      resource: hosts
      selector: node-role.kubernetes.io/worker
      count: 3
      matches:
        files:
          /home/core/.ssh/authorized_keys.d/ignition: {contents: "ssh-ed25519 AAAA admin\n"}
          /etc/containers/policy.json: {contents: "{}"}
  - expect: {resource: events, where: {matches: {reason: ServiceReload, message: {regex: crio.service was reloaded}}}, count: 3}
