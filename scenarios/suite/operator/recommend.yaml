name: operator/recommend
description: Each node gets the best entry that takes it, and only an entry that takes it by its pool yields kernel arguments.
tags: [operator]
cluster: {release: "4.16", nodes: [{role: master}, {role: worker, count: 2}]}
components: [node-tuning]
values: {own: openshift-cluster-node-tuning-operator, operator: name=cluster-node-tuning-operator}
invariants:
  - always: {resource: hosts, matches: {reboots: 0}}
  - never: {resource: mc, matches: {metadata: {name: 50-nto-master}}}
steps:
  - patch: {resource: mcp/worker, with: {spec: {paused: true}}}
  - {include: steps/gets.yaml, values: {node: master-0, profile: openshift-control-plane}}
  - {include: steps/gets.yaml, values: {node: worker-0, profile: openshift-node}}
  - label: {resource: node/worker-0, with: {node-role.kubernetes.io/infra: "", disk: hdd}}
  - {include: steps/gets.yaml, values: {node: worker-0, profile: openshift-control-plane}}

  - name: the default profile includes that of the node's cloud provider
    apply:
      apiVersion: tuned.openshift.io/v1
      kind: Tuned
      metadata: {name: b, namespace: $(own)}
      spec:
        profile:
          - {name: provider-aws, data: "[sysctl]\nkernel.panic=11"}
          - {name: disk, data: "[main]"}
          - {name: ssd, data: "[sysctl]\nkernel.panic=12"}
          - {name: database, data: "[main]"}
          - {name: pool, data: "[bootloader]\ncmdline=quiet"}
        recommend:
          - {profile: disk, priority: 12, match: [{label: tape}, {label: disk}]}
          - {profile: ssd, priority: 11, match: [{label: disk, value: ssd}]}
          - {profile: database, priority: 10, match: [{label: disk, match: [{label: app, value: database, type: pod}]}]}
          - {profile: pool, priority: 20, match: [{label: guest}], machineConfigLabels: {machineconfiguration.openshift.io/role: worker}}
          - {profile: disk, priority: 20, machineConfigLabels: {machineconfiguration.openshift.io/role: master}}
  - patch: {resource: node/master-0, with: {spec: {providerID: "aws:///eu-west-1a/i-1"}}}
  - expect: {resource: profiles.tuned.openshift.io/master-0, namespace: $(own), matches: {spec: {config: {providerName: aws}}}}
  - name: a pool whose profile has no kernel arguments gets no MachineConfig
    include: steps/gets.yaml
    values: {node: master-0, profile: disk}
  - patch: {resource: tuned/b, namespace: $(own), with: [{op: remove, path: /spec/recommend/4}]}
  - expect: {resource: hosts/master-0, matches: {sysctls: {kernel.panic: "11"}}}

  - {include: steps/gets.yaml, values: {node: worker-0, profile: disk}}
  - {include: steps/gets.yaml, values: {node: worker-1, profile: pool}}
  - label: {resource: node/worker-0, with: {disk: ssd}}
  - {include: steps/gets.yaml, values: {node: worker-0, profile: ssd}}
  - name: a nested rule must hold as well, and a pod counts only on its own node
    create:
      - {apiVersion: v1, kind: Pod, metadata: {name: db-1, labels: {app: database}}, spec: {nodeName: worker-1, containers: [{name: db, image: db}]}}
      - {apiVersion: v1, kind: Pod, metadata: {name: db-0, labels: {app: cache}}, spec: {nodeName: worker-0, containers: [{name: db, image: db}]}}
  - {include: steps/gets.yaml, values: {node: worker-0, profile: ssd}}
  - {include: steps/gets.yaml, values: {node: worker-1, profile: pool}}
  - label: {resource: pod/db-0, with: {app: database}}
  - {include: steps/gets.yaml, values: {node: worker-0, profile: database}}

  - name: of two entries with one priority, and of two profiles with one name, the Tuned with the earlier name wins
    apply:
      apiVersion: tuned.openshift.io/v1
      kind: Tuned
      metadata: {name: a, namespace: $(own)}
      spec:
        profile: [{name: ssd, data: "[sysctl]\nkernel.panic=13"}]
        recommend: [{profile: ssd, priority: 10, match: [{label: disk}]}]
  - expect: {resource: hosts/worker-0, matches: {sysctls: {kernel.panic: "13"}}}
  - expect: {resource: pods, namespace: $(own), selector: $(operator), log: profile "ssd" has two definitions}
  - expect: {resource: pods, namespace: $(own), selector: $(operator), log: profiles ssd and database have the same priority}

  - name: nodes that an entry takes by `match` have its arguments, and still their pool gets none
    label: {resource: nodes, selector: node-role.kubernetes.io/worker, with: {disk: null, guest: ""}}
  - expect:
      resource: nodes
      selector: guest
      count: 2
      matches: {metadata: {annotations: {tuned.openshift.io/bootcmdline: quiet}}}
      for: 1m
  - expect: {resource: mc, where: {matches: {metadata: {name: {regex: ^50-nto-}}}}, count: 0, for: 1m}
  - label: {resource: nodes, selector: guest, with: {guest: null}}
  - expect: {resource: mc/50-nto-worker, matches: {spec: {kernelArguments: [quiet]}}}

  - name: even an operator that has withdrawn deletes the arguments that no Tuned asks for
    patch: {resource: tuned/default, namespace: $(own), with: {spec: {managementState: Removed}}}
  - expect: {resource: daemonset/tuned, namespace: $(own), absent: true}
  - delete: {resource: tuned/b, namespace: $(own)}
  - expect: {resource: mc/50-nto-worker, absent: true}
