name: upgrade/eus
description: >-
  With its workers paused, a cluster goes from one even minor to the next, and each worker then reboots only once.
  The skew of their kubelets allows no further step, and only one step from an odd minor.
tags: [upgrade]
cluster: {nodes: [{role: master}, {role: worker, count: 2}]}
invariants:
  - always: {resource: mcp/worker, cel: object.status.unavailableMachineCount <= 1}
  - never: {resource: co/machine-config, conditions: {Degraded: "True"}}
steps:
  - patch: {resource: mcp/worker, with: {spec: {paused: true}}}
variants:
  4.18-to-4.20:
    cluster: {release: "4.18.20"}
    steps:
      - include: steps/acknowledge.yaml
        values: {gate: ack-4.18-kube-1.32-api-removals-in-4.19}
      - include: steps/reaches.yaml
        values: {version: 4.19.20}
      - expect:
          resource: co/kube-apiserver
          conditions: {Upgradeable: {status: "True", message: {regex: they will continue to be supported}}}
      - include: steps/acknowledge.yaml
        values: {gate: ack-4.19-admissionregistration-v1beta1-api-removals-in-4.20}
      - include: steps/reaches.yaml
        values: {version: 4.20.0}
      - expect: {resource: hosts/master-0, matches: {release: 4.20.0, reboots: 2}}
      - expect: {resource: hosts, where: {matches: {release: 4.18.20, reboots: 0}}, count: 2, for: 1m}
      - include: steps/is-blocked.yaml
        values:
          version: 4.21.0
          why: 'KubeletMinorVersion_KubeletMinorVersionUnsupportedNextUpgrade.* on nodes worker-0 and worker-1 will not be supported'
      - patch: {resource: clusterversion/version, with: {spec: {desiredUpdate: null}}}
      - patch: {resource: mcp/worker, with: {spec: {paused: false}}}
      - expect: {resource: hosts, where: {matches: {release: 4.20.0, reboots: 1, power: Running}}, count: 2, within: 1h, for: 10m}
      - expect: {resource: clusterversion/version, cel: "object.status.conditions.all(it, it.type != 'Upgradeable')"}
  from-an-odd-minor:
    cluster: {release: "4.17"}
    steps:
      - include: steps/reaches.yaml
        values: {version: 4.18.0}
      - include: steps/is-blocked.yaml
        values: {version: 4.19.0, why: KubeletMinorVersionUnsupportedNextUpgrade}
  machine-config-only-remarks:
    cluster: {release: "4.14"}
    steps:
      - include: steps/reaches.yaml
        values: {version: 4.15.0}
      - include: steps/reaches.yaml
        values: {version: 4.16.0}
      - expect: {resource: co/machine-config, conditions: {Upgradeable: {status: "True", reason: KubeletSkewPresent}}}
