name: upgrade/admin-acks
description: A gate in admin-gates keeps the cluster on its minor until admin-acks says "true" to it.
tags: [upgrade]
values: {gates: {resource: configmap/admin-gates, namespace: openshift-config-managed}}
variants:
  of-the-release:
    cluster: {release: "4.15.40", topology: none}
    steps:
      - name: a z-stream update passes the gate
        include: steps/reaches.yaml
        values: {version: 4.15.41}
      - include: steps/is-blocked.yaml
        values: {version: 4.16.0, why: 'AdminAckRequired": Kubernetes 1.29'}
      - patch: {resource: configmap/admin-acks, namespace: openshift-config, with: {data: {ack-4.15-kube-1.29-api-removals-in-4.16: "yes"}}}
      - expect: {resource: clusterversion/version, conditions: {Upgradeable: "False"}, for: 5m}
      - include: steps/acknowledge.yaml
        values: {gate: ack-4.15-kube-1.29-api-removals-in-4.16}
      - expect: {resource: clusterversion/version, cel: "object.status.conditions.all(it, it.type != 'Upgradeable')", within: 5s}
      - expect: {resource: clusterversion/version, conditions: {Progressing: {message: Cluster version is 4.16.0}}}
  of-an-operator:
    cluster: {topology: none}
    steps:
      - patch: {resource: $(gates.resource), namespace: $(gates.namespace), with: {data: {ack-4.21-b: Two., ack-4.21-c: One., ack-4.20-a: Old.}}}
      - expect: {resource: clusterversion/version, conditions: {Upgradeable: {reason: AdminAckRequired, message: One. Two.}}, within: 5s, for: 10m}
      - patch: {resource: $(gates.resource), namespace: $(gates.namespace), with: {data: {ack-4.21-b: "", ack-4.21-c: null}}}
      - expect: {resource: clusterversion/version, conditions: {Upgradeable: {reason: AdminAckConfigMapGateValueError}}, within: 5s}
      - patch: {resource: $(gates.resource), namespace: $(gates.namespace), with: {data: {ack-4.21-b: null, drivers: Ready?}}}
      - expect: {resource: clusterversion/version, conditions: {Upgradeable: {reason: AdminAckConfigMapGateNameError}}, within: 5s}
  deleted:
    cluster: {topology: none}
    steps:
      - delete: {resource: configmap/admin-acks, namespace: openshift-config}
      - expect: {resource: clusterversion/version, conditions: {Upgradeable: {reason: UnableToAccessAdminAcksConfigMap}}, within: 5s}
      - expect: {resource: configmap/admin-acks, namespace: openshift-config}
  arm-nodes:
    cluster: {release: "4.18.20", nodes: [{role: master, hardware: {architecture: arm64}}]}
    steps:
      - expect: {resource: $(gates.resource), namespace: $(gates.namespace), cel: "'ack-4.18-aarch64-bootloader-4.19' in object.data", for: 10m}
  digest-mirrors:
    cluster: {release: "4.20.15", topology: sno}
    steps:
      - create:
          apiVersion: config.openshift.io/v1
          kind: ImageDigestMirrorSet
          metadata: {name: local}
          spec: {imageDigestMirrors: [{source: example.com/shop, mirrors: [mirror.example.com/shop]}]}
      - expect: {resource: clusterversion/version, conditions: {Upgradeable: {reason: AdminAckRequired, message: {regex: Sigstore}}}}
      - delete: imagedigestmirrorset/local
      - expect: {resource: clusterversion/version, cel: "object.status.conditions.all(it, it.type != 'Upgradeable')"}
  boot-images:
    cluster: {release: "4.18.20", topology: sno}
    steps:
      - patch: {resource: infrastructure/cluster, subresource: status, with: {status: {platformStatus: {type: AWS}}}}
      - expect: {resource: $(gates.resource), namespace: $(gates.namespace), cel: "'ack-4.18-boot-image-opt-out-in-4.19' in object.data"}
      - patch: {resource: machineconfigurations/cluster, with: {spec: {managedBootImages: {machineManagers: []}}}}
      - expect: {resource: $(gates.resource), namespace: $(gates.namespace), cel: "!('ack-4.18-boot-image-opt-out-in-4.19' in object.data)"}
