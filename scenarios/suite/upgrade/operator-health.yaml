name: upgrade/operator-health
description: What the ClusterVersion says of operators that are unavailable, degraded or slow. The steps stand for two operators.
tags: [upgrade]
needs: [virtual-time]
cluster: {release: "4.20.0", topology: sno}
components: [{name: stand-ins, manifests: manifests/two-operators.yaml}]
values: {at: 4.20.0, available: "True", degraded: "False"}
steps:
  - install: {}
  - {include: steps/operator-says.yaml, values: {operator: dns}}
variants:
  degraded-at-install:
    steps:
      - {include: steps/operator-says.yaml, values: {operator: storage, degraded: "True"}}
      - expect: {resource: install, matches: {phase: Complete}, within: 1h}
      - expect:
          resource: clusterversion/version
          conditions:
            Failing: {status: "True", reason: ClusterOperatorDegraded}
            Progressing: {status: "False", message: "Error while reconciling 4.20.0: the cluster operator storage is degraded"}
      - {include: steps/operator-says.yaml, values: {operator: storage}}
      - expect: {resource: clusterversion/version, conditions: {Failing: "False"}}
  in-an-update:
    steps:
      - {include: steps/operator-says.yaml, values: {operator: storage}}
      - expect: {resource: install, matches: {phase: Complete}, within: 1h}
      - upgrade: 4.21.0
      - expect:
          resource: clusterversion/version
          conditions: {Failing: "False", Progressing: {reason: ClusterOperatorsUpdating, message: {regex: "waiting on dns, storage$"}}}
          within: 10m
          for: 29m
      - expect:
          resource: clusterversion/version
          conditions:
            Failing: {status: Unknown, reason: SlowClusterOperator, message: "waiting on dns, storage over 30 minutes which is longer than expected"}
            Upgradeable: {status: "False", reason: UpdateInProgress}
          within: 2m

      - {include: steps/operator-says.yaml, values: {operator: dns, available: "False"}}
      - expect:
          resource: clusterversion/version
          conditions: {Failing: {status: "True", reason: ClusterOperatorNotAvailable}, Progressing: {reason: MultipleErrors}}
      - {include: steps/operator-says.yaml, values: {operator: storage, available: Unknown}}
      - expect:
          resource: clusterversion/version
          conditions:
            Failing: {reason: ClusterOperatorsNotAvailable, message: "Cluster operators dns, storage are not available"}
            Progressing: {message: "Unable to apply 4.21.0: some cluster operators are not available"}
      - {include: steps/operator-says.yaml, values: {operator: storage, degraded: Unknown}}
      - expect: {resource: clusterversion/version, conditions: {Failing: {reason: MultipleErrors}}}
      - {include: steps/operator-says.yaml, values: {operator: dns, at: 4.21.0}}
      - expect:
          resource: clusterversion/version
          conditions: {Failing: "False", Progressing: {message: {regex: waiting up to 40 minutes on storage$}}}
      - expect: {resource: clusterversion/version, conditions: {Failing: {status: "True", reason: ClusterOperatorDegraded}}, within: 10m}

      - name: no minor can be laid over the running update, but a z-stream can
        include: steps/is-blocked.yaml
        values: {version: 4.22.0, why: UpdateInProgress}
      - upgrade: 4.21.1
      - expect:
          resource: clusterversion/version
          matches: {status: {history: [{version: 4.21.1, acceptedRisks: {regex: MinorVersionClusterUpdateInProgress}}]}}
  no-versions:
    components:
      - name: stand-ins
        manifests: manifests/two-operators.yaml
        patches: [{resource: clusteroperator/storage, with: {status: null}}]
    steps:
      - expect: {resource: clusterversion/version, conditions: {Failing: {status: "True", reason: ClusterOperatorNoVersions}}}
