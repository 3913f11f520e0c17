name: day0/stock-pool-copy
description: >-
  The release notes of 4.15 tell those who install with a profile to add a copy of the stock master pool. That works if the
  copy has the stock labels, and its file the name of the installer's own. https://issues.redhat.com/browse/OCPBUGS-27948
  The bug that needs such a copy is https://issues.redhat.com/browse/OCPBUGS-18640
tags: [day0]
cluster:
  topology: compact
  day0:
    - manifests/performance_profile_dpdk.yaml
    - file: $(file)
      objects:
        - apiVersion: machineconfiguration.openshift.io/v1
          kind: MachineConfigPool
          metadata: {name: master, labels: $(labels)}
          spec:
            machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: master}}
            nodeSelector: {matchLabels: {node-role.kubernetes.io/master: ""}}
components: [node-tuning]
values:
  masters: 3
  file: master.machineconfigpool.yaml
  labels:
    machineconfiguration.openshift.io/mco-built-in: ""
    operator.machineconfiguration.openshift.io/required-for-upgrade: ""
    pools.operator.machineconfiguration.openshift.io/master: ""
steps:
  - install: {}
variants:
  as-documented:
    cluster: {release: 4.15.11}
    steps: &installed
      - include: steps/installs.yaml
      - name: the masters booted with the profile
        expect: {resource: mcp/master, matches: {status: {configuration: {source: [{name: 50-performance-dpdk}]}}}}
  as-documented-4.21:
    cluster: {release: "4.21"}
    steps: *installed
  another-file-name:
    description: The profile's KubeletConfig selects both the copy and the stock pool.
    tags: [duplicate-pool-render]
    cluster: {release: "4.21"}
    values: {file: pool.yaml}
    steps:
      - expect:
          resource: install
          matches: {phase: Failed, message: {regex: multiple KubeletConfigs targeting MachineConfigPool master}}
          within: 10m
  another-file-name-4.22:
    description: From 4.22 the copy stands in for the stock pool under any name.
    cluster: {release: "4.22"}
    values: {file: pool.yaml}
    steps: *installed
