name: upgrade/overrides
description: An unmanaged object blocks even a z-stream update. From 4.11 a refusal leaves the cluster's own status alone.
tags: [upgrade]
cluster: {release: "4.15.0", topology: sno}
components: [node-tuning]
values: {version: 4.15.2}
invariants:
  - never: {resource: clusterversion/version, conditions: {Failing: "True"}}
  # The old and the new operator overlap. Without their Lease they would roll the agent back and forth, and the old one
  # would call itself unavailable, which fails the update under some seeds only.
  - always: {resource: daemonset/tuned, namespace: openshift-cluster-node-tuning-operator, cel: object.metadata.generation <= 2}
steps:
  - patch:
      resource: clusterversion/version
      with:
        spec:
          overrides:
            - {group: "", kind: Service, namespace: openshift-cluster-node-tuning-operator, name: performance-addon-operator-service, unmanaged: true}
  - expect: {resource: clusterversion/version, conditions: {Upgradeable: {status: "False", reason: ClusterVersionOverridesSet}}}
  - upgrade: $(version)
  - expect:
      resource: clusterversion/version
      conditions: {ReleaseAccepted: {status: "False", reason: PreconditionChecks}, Progressing: "False"}
      matches: {status: {desired: {version: 4.15.0}}}
      for: 10m
  # Deleting the Service would take its certificate along, without which the operator's next pod is never ready.
  - patch:
      resource: service/performance-addon-operator-service
      namespace: openshift-cluster-node-tuning-operator
      with: {spec: {selector: {name: another-operator}}}
  - upgrade: {to: $(version), force: true}
  - include: steps/completes.yaml
  - expect:
      resource: clusterversion/version
      matches: {status: {history: [{version: 4.15.2, verified: true, acceptedRisks: {regex: ClusterVersionOverridesSet}}]}}
  - name: the update left the unmanaged object alone
    expect:
      resource: service/performance-addon-operator-service
      namespace: openshift-cluster-node-tuning-operator
      matches: {spec: {selector: {name: another-operator}}}
      for: 1m
