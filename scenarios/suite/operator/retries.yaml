name: operator/retries
description: A write that fails is logged and tried again, ever more slowly. A conflict is routine, and raises no alarm.
tags: [operator]
needs: [virtual-time]
cluster: {release: "4.16", topology: sno, day0: manifests/master-profile.yaml}
components: [node-tuning]
values:
  own: openshift-cluster-node-tuning-operator
  operator: name=cluster-node-tuning-operator
invariants:
  - never: {resource: pods, namespace: $(own), selector: $(operator), log: Conflict|NotFound}
steps:
  - fault: {type: error, code: 409, component: node-tuning, resource: runtimeclasses, times: 5}
  - delete: runtimeclass/performance-small
  - expect: {resource: performanceprofile/small, conditions: {Available: "True"}, within: 0s, for: 10s}
  - expect: {resource: runtimeclass/performance-small, within: 0s}

  - fault: {type: error, component: node-tuning, resource: runtimeclasses, times: 3}
  - delete: runtimeclass/performance-small
  - {include: steps/is-degraded.yaml, values: {reason: ComponentCreationFailed, message: "^creating RuntimeClass performance-small: "}}
  - expect: {resource: pods, namespace: $(own), selector: $(operator), log: "creating RuntimeClass performance-small: .*InternalError"}
  - expect: {resource: performanceprofile/small, conditions: {Available: "True"}, within: 1m}

  - name: after six failures, with 1 s to 32 s between them, the seventh try repairs the Tuned
    fault: {type: error, component: node-tuning, resource: tuneds, times: 6}
  - patch: &spoil {resource: tuned/default, namespace: $(own), with: [{op: replace, path: /spec/recommend/1/priority, value: 41}]}
  - expect: {resource: tuned/default, namespace: $(own), matches: {spec: {recommend: [{priority: 41}]}}, for: 30s}
  - expect: &repaired {resource: tuned/default, namespace: $(own), matches: {spec: {recommend: [{priority: 40}]}}, within: 1m}
  - expect: {resource: pods, namespace: $(own), selector: $(operator), log: "updating Tuned default: .*InternalError"}

  - name: a Profile without a node is deleted at the second try
    fault: {type: error, component: node-tuning, resource: profiles.tuned.openshift.io}
  - create: &stray {apiVersion: tuned.openshift.io/v1, kind: Profile, metadata: {name: stray, namespace: $(own)}, spec: {}}
  - expect: {resource: profiles.tuned.openshift.io/stray, namespace: $(own), absent: true}
  - expect: {resource: pods, namespace: $(own), selector: $(operator), log: "deleting Profile stray: .*InternalError"}
  - name: it is no failure if somebody else was quicker
    fault: {type: latency, component: node-tuning, resource: profiles.tuned.openshift.io, by: 10s}
  - create: *stray
  - sleep: 5s
  - delete: {resource: profiles.tuned.openshift.io/stray, namespace: $(own)}
  - sleep: 10s

  - name: a change that a broken watch never delivered is found by the next list
    fault: {type: expireWatch, component: node-tuning, resource: tuneds, for: 30s}
  - patch: *spoil
  - expect: *repaired

  - name: the agent reports only once it has annotated its Node
    fault: {type: error, component: node-tuning, resource: nodes, times: 4}
  - patch: {resource: mcp/master, with: {spec: {paused: true}}}
  - patch: {resource: performanceprofile/small, with: {spec: {additionalKernelArgs: [quiet]}}}
  - expect: {resource: co/node-tuning, conditions: {Progressing: {status: "True", reason: ProfileProgressing}}, for: 5s}
  - expect: {resource: mc/50-nto-master, matches: {spec: {kernelArguments: [quiet]}}, within: 1m}

  - name: a Profile's news that overtakes its Node's does not bring old arguments back
    fault: {type: delayWatch, component: node-tuning, resource: nodes, for: 1m}
  - patch: {resource: performanceprofile/small, with: {spec: {additionalKernelArgs: [audit=0]}}}
  - expect: {resource: node/master-0, matches: {metadata: {annotations: {tuned.openshift.io/bootcmdline: {regex: audit=0}}}}}
  - delete: mc/50-nto-master
  - expect: {resource: mc/50-nto-master}
  - expect: {resource: mc/50-nto-master, matches: {spec: {kernelArguments: [audit=0]}}, within: 0s, for: 10s}
