name: nodes/install-names-its-cause
description: A failed install says what went wrong, and not only what it was waiting for.
tags: [nodes, day0]
cluster: {release: "4.16", topology: sno}
values: {cause: ""}
steps:
  - install: {}
  - expect: {resource: install, matches: {phase: Failed, message: {regex: $(cause)}}, within: 3h}
variants:
  render:
    cluster:
      day0:
        - apiVersion: machineconfiguration.openshift.io/v1
          kind: MachineConfig
          metadata: {name: 99-kernel, labels: {machineconfiguration.openshift.io/role: master}}
          spec: {kernelType: fast}
    values: {cause: "Failed to render configuration for pool master: .*fast"}
  refused-manifest:
    needs: [virtual-time]
    cluster:
      day0: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: nowhere}}]
    values: {cause: 'settings.*namespaces "nowhere" not found'}
  kubelet:
    needs: [virtual-time]
    cluster:
      topology: compact
      day0:
        - apiVersion: machineconfiguration.openshift.io/v1
          kind: KubeletConfig
          metadata: {name: reserved}
          spec:
            machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ""}}
            kubeletConfig: {reservedSystemCPUs: "60-63"}
    values: {cause: "node master-0 is not ready: failed to run Kubelet: .*60-63"}
  image:
    needs: [virtual-time]
    images:
      kubestage.invalid/machine-config-operator: {pullError: manifest unknown}
    values: {cause: "machine-config-operator.* is not ready: .*Pull.*; operator machine-config has not reported"}
  degraded-pool:
    needs: [virtual-time]
    cluster:
      day0: ../day0/manifests/master_pool.yaml
    values: {cause: 'pool master is degraded: .*rendered-master-\w+.* not found.*; operator machine-config is degraded'}
    steps:
      - name: the config that the cluster lacks can be read
        expect:
          resource: install
          cel: >-
            object.bootstrapConfigs.exists(config, config.pool == "master" && size(config.spec.kernelArguments) > 0 &&
            object.message.contains(config.name))
