name: operator/restarts
description: An operator or an agent that starts in a cluster which is in order changes nothing, whichever list comes last.
tags: [operator]
needs: [virtual-time]
cluster:
  release: "4.16"
  topology: sno
  day0: ../tuning/manifests/cgroup-v1.yaml
components: [node-tuning]
values:
  own: openshift-cluster-node-tuning-operator
  operator: name=cluster-node-tuning-operator
  lease: lease/node-tuning-operator-lock
invariants:
  - never: {resource: pods, namespace: $(own), log: could not release the Lease|same priority|two definitions}
steps:
  - apply: manifests/master-profile.yaml
  - expect: {resource: hosts/master-0, matches: {isolatedCpus: 1-3, power: Running}, within: 1h}
  - expect: {resource: mcp/master, conditions: {Updated: "True"}, within: 30m, for: 5m}
  - name: a release of the Lease that meets a conflict, as with a late renewal, is tried again
    fault: {type: error, code: 409, component: node-tuning, resource: leases}
  - {include: steps/restarts-quietly.yaml, values: {kind: machineconfigpools}}
  - {include: steps/restarts-quietly.yaml, values: {kind: machineconfigs}}
  - {include: steps/restarts-quietly.yaml, values: {kind: kubeletconfigs}}
  - {include: steps/restarts-quietly.yaml, values: {kind: runtimeclasses}}
  - {include: steps/restarts-quietly.yaml, values: {kind: nodes}}
  - {include: steps/restarts-quietly.yaml, values: {kind: nodes.config}}
  - {include: steps/restarts-quietly.yaml, values: {kind: tuneds}}
  - {include: steps/restarts-quietly.yaml, values: {kind: profiles.tuned.openshift.io}}
  - {include: steps/restarts-quietly.yaml, values: {kind: daemonsets}}
  - name: a list that fails is not an empty one
    fault: {type: error, component: node-tuning, resource: machineconfigpools, verb: list, for: 30s}
  - {include: steps/restarts-quietly.yaml, values: {kind: clusteroperators}}
  - expect: {resource: $(lease), namespace: $(own), matches: {spec: {leaseTransitions: 10, leaseDurationSeconds: 270}}}

  - delete: {resource: pods, namespace: $(own), selector: openshift-app=tuned}
  - name: a new agent annotates its Node once, and has nothing new to report
    expect:
      resource: pods
      namespace: $(own)
      selector: openshift-app=tuned
      log: '\A.*applying profile openshift-node-performance-small\n.*patching Node master-0\n?\z'
      for: 1m

  - name: a kind that the cluster does not serve counts as empty
    fault: {type: error, code: 404, component: node-tuning, resource: containerruntimeconfigs, verb: list, for: 1h}
  - name: the operator watches only the Infrastructure `cluster`, and no pods while no Tuned asks about them
    patch:
      resource: clusterrole/cluster-node-tuning-operator
      with:
        - {op: test, path: /rules/0/resources/1, value: pods}
        - {op: remove, path: /rules/0/resources/1}
        - {op: test, path: /rules/6/resources/0, value: infrastructures}
        - {op: add, path: /rules/6/resourceNames, value: [cluster]}
  - delete: {resource: pods, namespace: $(own), selector: $(operator)}
  - delete: {resource: profiles.tuned.openshift.io/master-0, namespace: $(own)}
  - expect: {resource: profiles.tuned.openshift.io/master-0, namespace: $(own), conditions: {Applied: "True"}}

  - name: a leader that finds another name in the Lease ends at once
    patch: {resource: $(lease), namespace: $(own), with: {spec: {holderIdentity: another}}}
  - expect:
      resource: pods
      namespace: $(own)
      selector: $(operator)
      matches: {status: {containerStatuses: [{lastState: {terminated: {exitCode: 1}}}]}}
      within: 90s
  - expect: {resource: $(lease), namespace: $(own), matches: {spec: {holderIdentity: another}}, within: 0s, for: 4m}
  - include: ../tuning/steps/operator-works.yaml
