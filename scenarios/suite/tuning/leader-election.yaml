name: tuning/leader-election
description: Of two copies of the operator only one leads, and the other takes over when the leader stops or is lost.
tags: [tuning]
cluster: {release: "4.16", topology: compact}
components:
  - name: node-tuning
    patches:
      - resource: deployments/cluster-node-tuning-operator
        with:
          - {op: replace, path: /spec/replicas, value: 2}
          - op: add
            path: /spec/template/spec/topologySpreadConstraints
            value:
              - maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: DoNotSchedule
                labelSelector: {matchLabels: {name: cluster-node-tuning-operator}}
values: {own: openshift-cluster-node-tuning-operator, lease: lease/node-tuning-operator-lock}
steps:
  - name: the copy that waits answers its probes too, and the leader keeps its Lease
    expect:
      resource: pods
      namespace: $(own)
      selector: name=cluster-node-tuning-operator
      count: 2
      conditions: {Ready: "True"}
      matches: {status: {containerStatuses: [{restartCount: 0}]}}
      for: 10m
  - expect: {resource: $(lease), namespace: $(own), matches: {spec: {leaseDurationSeconds: 137, leaseTransitions: 0}}}
    save: before
  - expect:
      resource: pods
      namespace: $(own)
      where: {cel: '"$(before.spec.holderIdentity)".startsWith(object.metadata.name)'}
      count: 1
    save: leader
variants:
  stopped:
    steps:
      - delete: {resource: pod/$(leader.metadata.name), namespace: $(own)}
      - name: the leader stepped down, so nobody waits for the Lease to run out
        expect: &successor
          resource: $(lease)
          namespace: $(own)
          matches: {spec: {leaseTransitions: 1, holderIdentity: {regex: ^cluster-node-tuning-operator-}}}
          cel: '!object.spec.holderIdentity.startsWith("$(leader.metadata.name)")'
          within: 1m
      - include: steps/operator-works.yaml
  crashed:
    steps:
      - fault: {type: crash, component: node-tuning}
      - include: steps/operator-works.yaml
  power-loss:
    steps:
      - fault: {type: powerLoss, node: $(leader.spec.nodeName)}
      - name: the Lease has to run out first
        expect: {resource: $(lease), namespace: $(own), matches: {spec: {leaseTransitions: 0}}, for: 100s}
      # The whole Lease and two looks at it, since a real backend shrinks the `for` above but not the Lease.
      - expect: {<<: *successor, within: 200s}
      - include: steps/operator-works.yaml
  cut-off:
    steps:
      - fault: {type: error, component: node-tuning, resource: leases, for: 3m}
      - name: a leader that cannot renew ends before its Lease does
        expect:
          resource: pod/$(leader.metadata.name)
          namespace: $(own)
          matches: {status: {containerStatuses: [{lastState: {terminated: {exitCode: 1}}}]}}
          within: 136s
      - include: steps/operator-works.yaml
