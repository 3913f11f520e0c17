name: upgrade/two-operators-block
description: Any ClusterOperator can hold up a minor update, which starts only when the last one lets go.
tags: [upgrade]
cluster: {release: "4.9.19", topology: compact}
components: [node-tuning]
values: {next: 4.10.0, version: 4.10.0}
steps:
  - include: steps/set-policy.yaml
  - create: {apiVersion: config.openshift.io/v1, kind: ClusterOperator, metadata: {name: storage}, spec: {}}
  - patch:
      resource: co/storage
      subresource: status
      with: {status: {conditions: [{type: Upgradeable, status: "False", reason: OldDriver, message: the driver is too old}]}}
  - expect:
      resource: clusterversion/version
      conditions:
        Upgradeable:
          status: "False"
          reason: ClusterOperatorsNotUpgradeable
          message: |-
            Multiple cluster operators should not be upgraded between minor versions:
            * Cluster operator kube-scheduler should not be upgraded between minor versions: Policy_PolicyFieldSpecified: PolicyUpgradeable: deprecated scheduler.policy field is set, and it is to be removed in the next release
            * Cluster operator storage should not be upgraded between minor versions: OldDriver: the driver is too old
      within: 10m
  - upgrade: $(next)
  - include: steps/is-refused.yaml
  - patch: {resource: scheduler/cluster, with: {spec: {policy: {name: ""}}}}
  - expect:
      resource: clusterversion/version
      conditions: {Failing: {status: "True", message: {regex: 'failed because of "OldDriver"'}}}
      within: 10m
      for: 10m
  - delete: co/storage
  - include: steps/completes.yaml
