name: tuning/kubelet-config-names
description: >-
  A Day-0 KubeletConfig keeps its MachineConfig's name through restarts and newcomers, and the highest name wins whole.
  https://bugzilla.redhat.com/show_bug.cgi?id=2076355
tags: [tuning, machine-config]
cluster: {topology: sno, day0: manifests/max-pods.yaml}
invariants:
  - always: {resource: mc/99-master-generated-kubelet, matches: {metadata: {ownerReferences: [{name: max-pods}]}}}
  - always: {resource: mc, where: {matches: {metadata: {ownerReferences: [{name: max-pods}]}}}, count: 1}
steps:
  - fault: {type: crash, component: machine-config}
  - expect: {resource: hosts/master-0, matches: {reboots: 0, power: Running}, for: 10m}
  - expect: {resource: nodes/master-0, matches: {status: {capacity: {pods: "500"}}}, for: 1s}

  - apply:
      apiVersion: machineconfiguration.openshift.io/v1
      kind: KubeletConfig
      metadata: {name: a-newcomer}
      spec:
        machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ""}}
        kubeletConfig: {clusterDomain: example.com}
  - expect:
      resource: kubeletconfig/a-newcomer
      conditions: {Failure: {status: "False", message: {regex: clusterDomain is not allowed to be set}}}
  - patch: {resource: kubeletconfig/a-newcomer, with: {spec: {kubeletConfig: {clusterDomain: null, podPidsLimit: 8192}}}}
  - expect: {resource: mc/99-master-generated-kubelet-1, matches: {metadata: {ownerReferences: [{name: a-newcomer}]}}}
  - expect: {resource: nodes/master-0, matches: {status: {capacity: {pods: "250"}}}, within: 30m}

  - delete: kubeletconfig/a-newcomer
  - expect: {resource: mc/99-master-generated-kubelet-1, absent: true}
  - expect: {resource: nodes/master-0, matches: {status: {capacity: {pods: "500"}}}, within: 30m}
