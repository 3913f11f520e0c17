name: tuning/overlapping-pools
description: >-
  When a second pool comes to select a Tuned's labels, the MachineConfig with its kernel arguments keeps its name and no
  node reboots. https://issues.redhat.com/browse/OCPBUGS-24792
tags: [tuning]
cluster: {release: "4.15.2", day0: manifests/worker-profile.yaml}
components: [node-tuning]
invariants:
  - never: {resource: hosts, matches: {power: Booting}}
  - always: {resource: mc, where: {cel: "object.metadata.name.startsWith('50-nto-')"}, count: 1}
steps:
  - expect: {resource: mc/50-nto-worker}
    save: before
  - apply: manifests/cnf-pool.yaml
  - label: {resource: nodes/worker-0, with: {node-role.kubernetes.io/worker-cnf: ""}}
  - expect: {resource: mcp/worker-cnf, conditions: {Updated: "True"}, matches: {status: {readyMachineCount: 1}}}
  # The first wording is our operator's, and the second OpenShift's.
  - expect:
      resource: pods
      namespace: openshift-cluster-node-tuning-operator
      where: {log: several pools select|match across multiple MCPs}
  - fault: {type: crash, component: node-tuning}
  - expect: {resource: mc/50-nto-worker, matches: {metadata: {resourceVersion: $(before.metadata.resourceVersion)}}, for: 30m}
