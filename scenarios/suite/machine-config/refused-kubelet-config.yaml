name: machine-config/refused-kubelet-config
description: A KubeletConfig in Failure silently holds back every change to its own pool, and to no other.
tags: [machine-config]
cluster: {nodes: [{role: master}, {role: worker}]}
invariants:
  - never: {resource: mcp, conditions: {RenderDegraded: "True"}}
steps:
  - apply:
      apiVersion: machineconfiguration.openshift.io/v1
      kind: KubeletConfig
      metadata: {name: swap}
      spec:
        machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}}
        kubeletConfig: {failSwapOn: false}
  - expect: {resource: kubeletconfig/swap, conditions: {Failure: {status: "False", message: {regex: failSwapOn is not allowed}}}}
  - name: two configs, with the nulls that Go writes
    apply:
      - apiVersion: machineconfiguration.openshift.io/v1
        kind: MachineConfig
        metadata: {name: 60-worker, labels: {machineconfiguration.openshift.io/role: worker}}
        spec: {kernelArguments: [audit=1], extensions: null, config: null}
      - apiVersion: machineconfiguration.openshift.io/v1
        kind: MachineConfig
        metadata: {name: 60-master, labels: {machineconfiguration.openshift.io/role: master}, creationTimestamp: null}
        spec: {kernelArguments: null}
  - expect: {resource: mcp/master, matches: {spec: {configuration: {source: [{name: 60-master}]}}}}
  - expect: {resource: mcp/worker, cel: 'object.spec.configuration.source.all(it, it.name != "60-worker")', for: 10m}
  - delete: kubeletconfig/swap
  - expect: {resource: hosts/worker-0, cel: '"audit=1" in object.kernelArguments', within: 30m}
