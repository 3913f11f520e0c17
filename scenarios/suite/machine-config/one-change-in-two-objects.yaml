name: machine-config/one-change-in-two-objects
description: >-
  A MachineConfig and a KubeletConfig are created together, as a profile does it. If the render controller does not wait for
  a slow kubelet controller, the node reboots for each. https://issues.redhat.com/browse/OCPBUGS-42636
tags: [machine-config]
cluster: {nodes: [{role: master}, {role: worker}]}
steps:
  - fault: {type: latency, component: machine-config-controller, resource: kubeletconfigs, verb: write, by: 30s, times: 1}
  - apply:
      - apiVersion: machineconfiguration.openshift.io/v1
        kind: KubeletConfig
        metadata: {name: dense}
        spec:
          machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}}
          kubeletConfig: {maxPods: 400}
      - apiVersion: machineconfiguration.openshift.io/v1
        kind: MachineConfig
        metadata: {name: 60-audit, labels: {machineconfiguration.openshift.io/role: worker}}
        spec: {kernelArguments: [audit=1]}
  - expect: {resource: nodes/worker-0, matches: {status: {capacity: {pods: "400"}}}, within: 1h}
  - expect:
      resource: hosts/worker-0
      matches: {reboots: $(reboots)}
      cel: '"audit=1" in object.kernelArguments'
      for: 15m
variants:
  "4.16.0":
    tags: [render-does-not-wait]
    cluster: {release: 4.16.0}
    values: {reboots: 2}
  "4.16.40":
    cluster: {release: 4.16.40}
    values: {reboots: 1}
  "4.21":
    cluster: {release: "4.21"}
    values: {reboots: 1}
