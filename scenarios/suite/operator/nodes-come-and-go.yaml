name: operator/nodes-come-and-go
description: Each Linux node has a Profile for as long as it exists, and the ClusterOperator counts those that are not applied.
tags: [operator]
cluster: {release: "4.16", topology: sno, day0: manifests/master-profile.yaml}
components: [node-tuning]
values: {own: openshift-cluster-node-tuning-operator, profile: profiles.tuned.openshift.io/extra}
invariants:
  - never: {resource: profiles.tuned.openshift.io, namespace: $(own), matches: {metadata: {name: windows}}}
  # The profile does not select the node `extra`.
  - always: {resource: performanceprofile/small, conditions: {Available: "True"}}
steps:
  - expect: &settled
      resource: co/node-tuning
      conditions:
        Available: {status: "True", reason: AsExpected}
        Progressing: {status: "False", message: Cluster version is "4.16.0"}
        Degraded: "False"
        Upgradeable: "True"
      matches:
        status:
          versions: [{name: operator, version: 4.16.0}, {name: openshift-tuned, version: 4.16.0}]
          relatedObjects: [{resource: namespaces, name: $(own)}, {group: performance.openshift.io, resource: performanceprofiles}]
      for: 10s
  - name: these nodes have no machines, so no agent answers for them
    create:
      - {apiVersion: v1, kind: Node, metadata: {name: extra, labels: {kubernetes.io/os: linux}}}
      - {apiVersion: v1, kind: Node, metadata: {name: windows, labels: {kubernetes.io/os: windows}}}
  - expect:
      resource: $(profile)
      namespace: $(own)
      matches: {metadata: {ownerReferences: [{kind: Tuned, name: default}]}, spec: {config: {tunedProfile: openshift-node}}}
  - expect: &waiting
      resource: co/node-tuning
      conditions: {Progressing: {status: "True", reason: ProfileProgressing, message: Waiting for 1/2 Profiles to be applied}}
      for: 10s

  - name: OpenShift's own agent does not say which generation it has seen
    include: steps/reports.yaml
    values: {status: {tunedProfile: openshift-node, conditions: [{type: Applied, status: "True"}]}}
  - expect: *settled
  - {include: steps/reports.yaml, values: {status: {observedGeneration: 7}}}
  - expect: *waiting
  - {include: steps/reports.yaml, values: {status: {observedGeneration: 1, tunedProfile: another}}}
  - expect: *waiting
  - include: steps/reports.yaml
    values: {status: {tunedProfile: openshift-node, conditions: [{type: Applied, status: "False"}, {type: Degraded, status: "True"}]}}
  - expect:
      resource: co/node-tuning
      conditions: {Available: {status: "True", reason: ProfileDegraded, message: 1/2 Profiles failed to be applied}, Degraded: "False"}
      for: 10s

  - name: the first try to delete the Profile fails
    fault: {type: error, component: node-tuning, resource: profiles.tuned.openshift.io}
  - delete: node/extra
  - expect: {resource: $(profile), namespace: $(own), absent: true}
  - expect: *settled

  - name: a Profile that is deleted comes back, and its agent annotates the Node anew
    patch: {resource: node/master-0, with: {metadata: {annotations: {tuned.openshift.io/bootcmdline: null}}}}
  - delete: {resource: profiles.tuned.openshift.io/master-0, namespace: $(own)}
  - expect: {resource: node/master-0, matches: {metadata: {annotations: {tuned.openshift.io/bootcmdline: {regex: nohz_full=1-3}}}}}

  - name: a profile that is applied in part does not degrade its PerformanceProfile
    apply:
      apiVersion: tuned.openshift.io/v1
      kind: Tuned
      metadata: {name: child, namespace: $(own)}
      spec:
        profile: [{name: child, data: "[main]\ninclude=openshift-node-performance-small\n[sysctl]\nnet.core.rps_default_mask=f"}]
        recommend: [{profile: child, priority: 19, machineConfigLabels: {machineconfiguration.openshift.io/role: master}}]
  - expect:
      resource: profiles.tuned.openshift.io/master-0
      namespace: $(own)
      conditions: {Applied: "True", Degraded: {status: "True", reason: TunedSysctlOverride}}
      for: 1m

  - label: {resource: node/master-0, with: {kubernetes.io/os: other}}
  - expect: {resource: profiles.tuned.openshift.io, namespace: $(own), absent: true}
  - expect: {resource: co/node-tuning, conditions: {Available: {status: "False", reason: TunedUnavailable}}, for: 10s}
  - label: {resource: node/master-0, with: {kubernetes.io/os: linux}}
  - expect: {resource: co/node-tuning, conditions: {Available: "True"}}
