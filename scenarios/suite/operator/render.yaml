name: operator/render
description: What the installer is given decides what is rendered for it, and the operator then agrees.
tags: [operator]
cluster: {release: "4.16", topology: sno}
components: [node-tuning]
steps:
  - install: {}
variants:
  partitioned:
    cluster:
      day0:
        - manifests/master-profile.yaml
        - {apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster}, status: {cpuPartitioning: AllNodes}}
    steps:
      - include: steps/operator-agrees.yaml
      - expect:
          resource: hosts/master-0
          matches:
            files:
              /etc/crio/crio.conf.d/01-workload-pinning-default.conf: {contents: {regex: '"cpuset" = ""'}}
              /etc/crio/crio.conf.d/99-workload-pinning.conf:
                contents: |
                  [crio.runtime.workloads.management]
                  activation_annotation = "target.workload.openshift.io/management"
                  annotation_prefix = "resources.workload.openshift.io"
                  resources = { "cpushares" = 0, "cpuset" = "0" }
      - name: a pool without a profile is partitioned too
        expect:
          resource: mc/01-worker-cpu-partitioning
          matches:
            metadata: {labels: {machineconfiguration.openshift.io/role: worker}}
            spec: {config: {storage: {files: [{path: /etc/kubernetes/openshift-workload-pinning}]}}}
  partitioned-by-file:
    # The older way to ask for it, which only single nodes have.
    cluster:
      day0: [manifests/master-profile.yaml, manifests/pinning-file.yaml]
    steps:
      - include: steps/operator-agrees.yaml
      - expect:
          resource: hosts/master-0
          matches: {files: {/etc/crio/crio.conf.d/99-workload-pinning.conf: {contents: {regex: '"cpuset" = "0"'}}}}
  file-on-several-nodes:
    cluster:
      topology: compact
      day0: [manifests/master-profile.yaml, manifests/pinning-file.yaml]
    steps:
      - expect: {resource: performanceprofile/small, conditions: {Available: "True"}, within: 1h}
      - expect: {resource: mc/50-performance-small, cel: "!object.spec.config.storage.files.exists(file, file.path.contains('pinning'))"}
  child-profile:
    # A Tuned of better priority builds on the profile's. The cluster stays on cgroup v2.
    cluster:
      day0:
        - apiVersion: performance.openshift.io/v2
          kind: PerformanceProfile
          metadata: {name: small, annotations: {performance.openshift.io/ignore-cgroups-version: "true"}}
          spec: {cpu: {reserved: "0", isolated: 1-3}, nodeSelector: {node-role.kubernetes.io/master: ""}}
        - apiVersion: tuned.openshift.io/v1
          kind: Tuned
          metadata: {name: child.1, namespace: openshift-cluster-node-tuning-operator}
          spec:
            profile:
              - {name: child, data: "[main]\ninclude=openshift-node-performance-small\n[bootloader]\ncmdline_child=quiet"}
              - {name: workers, data: "[bootloader]\ncmdline=workers"}
            recommend:
              - {profile: workers, priority: 10, machineConfigLabels: {machineconfiguration.openshift.io/role: worker}}
              - {profile: child, priority: 19, machineConfigLabels: {machineconfiguration.openshift.io/role: master}}
    steps:
      - include: steps/operator-agrees.yaml
      - expect: {resource: hosts/master-0, matches: {cgroupMode: v2, kernelArguments: [quiet, nohz_full=1-3]}}
  no-pool:
    cluster: {day0: ../tuning/manifests/cnf-profile.yaml}
    steps:
      - expect:
          resource: install
          matches:
            phase: Failed
            message: {regex: 'PerformanceProfile "performance": no MCP found that matches .* "node-role.kubernetes.io/worker-cnf="'}
