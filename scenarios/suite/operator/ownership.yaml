name: operator/ownership
description: A profile's objects are repaired while it exists, and it goes only when they have gone.
tags: [operator]
cluster: {release: "4.15.2", topology: sno, quirks: {webhook-fails-closed: false, no-bootcmd-render: false}}
components: [node-tuning]
values:
  own: openshift-cluster-node-tuning-operator
  tuned: tuned/openshift-node-performance-small
steps:
  - patch: {resource: mcp/master, with: {spec: {paused: true}}}
variants:
  created:
    steps:
      - apply: manifests/master-profile.yaml
      - expect:
          resource: performanceprofile/small
          conditions: {Available: {status: "True", message: cgroup=v1;}, Upgradeable: "True", Progressing: "False", Degraded: "False"}
          matches:
            metadata: {finalizers: [foreground-deletion], managedFields: [{manager: node-tuning, subresource: null}]}
            status: {runtimeClass: performance-small, tuned: $(own)/openshift-node-performance-small}
        save: profile
      - expect:
          resource: mc/50-performance-small
          matches: &owned
            metadata:
              managedFields: [{manager: node-tuning}]
              ownerReferences:
                - {kind: PerformanceProfile, name: small, uid: $(profile.metadata.uid), controller: true, blockOwnerDeletion: true}
      - expect: {resource: kubeletconfig/performance-small, matches: *owned}
      - expect: {resource: $(tuned), namespace: $(own), matches: *owned}
      - expect: {resource: runtimeclass/performance-small, matches: *owned}
      - expect:
          resource: mc/50-nto-master
          matches:
            metadata: &stamped
              ownerReferences: []
              annotations: {tuned.openshift.io/generated-by-controller-version: 4.15.2}
            spec: {config: {ignition: {version: 3.2.0}}}

      - name: a repair keeps the labels of others
        patch: {resource: mc/50-performance-small, with: {metadata: {labels: {machineconfiguration.openshift.io/role: null, team: radio}}}}
      - expect:
          resource: mc/50-performance-small
          matches: {metadata: {labels: {machineconfiguration.openshift.io/role: master, team: radio}}}
      - patch: {resource: kubeletconfig/performance-small, with: {spec: {kubeletConfig: {reservedSystemCPUs: "3"}}}}
      - expect: {resource: kubeletconfig/performance-small, matches: {spec: {kubeletConfig: {reservedSystemCPUs: "0"}}}}
      - patch: {resource: $(tuned), namespace: $(own), with: [{op: replace, path: /spec/recommend/0/priority, value: 21}]}
      - expect: {resource: $(tuned), namespace: $(own), matches: {spec: {recommend: [{priority: 20}]}}}
      - patch: {resource: runtimeclass/performance-small, with: {scheduling: null, overhead: {podFixed: {cpu: "1"}}}}
      - expect:
          resource: runtimeclass/performance-small
          matches: {handler: high-performance, overhead: null, scheduling: {nodeSelector: {node-role.kubernetes.io/master: ""}}}
      - patch: {resource: mc/50-nto-master, with: {metadata: {annotations: null}, spec: {kernelArguments: [quiet]}}}
      - expect: {resource: mc/50-nto-master, matches: {metadata: *stamped, spec: {kernelArguments: [nohz_full=1-3]}}}
      - delete: nodes.config/cluster
      - expect: {resource: nodes.config/cluster, matches: {metadata: {generation: 1}, spec: {cgroupMode: v1}}}
      - patch: {resource: performanceprofile/small, with: {metadata: {finalizers: [example.com/other]}}}
      - expect: {resource: performanceprofile/small, matches: {metadata: {finalizers: [example.com/other, foreground-deletion]}}}
      - patch: {resource: performanceprofile/small, with: {metadata: {finalizers: [foreground-deletion]}}}

      - delete: performanceprofile/small
      - include: steps/objects-are-gone.yaml
      - expect: {resource: nodes.config/cluster, matches: {spec: {cgroupMode: v1}}, for: 1m}
  rendered:
    # These objects have no owner, so the garbage collector cannot do the operator's work.
    cluster: {day0: manifests/master-profile.yaml}
    steps:
      - expect: {resource: kubeletconfig/performance-small, matches: {metadata: {ownerReferences: []}}, for: 1m}
      - name: the KubeletConfig is slow to go, and the RuntimeClass refuses to at first
        fault: {type: latency, component: machine-config, resource: kubeletconfigs, by: 20s}
      - fault: {type: error, component: node-tuning, resource: runtimeclasses}
      - delete: performanceprofile/small
      - include: steps/objects-are-gone.yaml
