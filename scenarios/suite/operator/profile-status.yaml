name: operator/profile-status
description: A profile's status says which of its surroundings is in the way, until none is.
tags: [operator]
cluster: {release: "4.15.2", topology: sno}
components: [node-tuning]
values: {it: performanceprofile/small}
invariants:
  - always: {resource: hosts, matches: {reboots: 0, cgroupMode: v2}}
steps:
  - apply: &pool
      apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfigPool
      metadata: {name: radio}
      spec: {nodeSelector: {matchLabels: {example.com/radio: ""}}}
  - apply:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: small, annotations: {performance.openshift.io/ignore-cgroups-version: "true"}}
      spec: {cpu: {reserved: "0", isolated: 1-3}, nodeSelector: {example.com/radio: ""}}
  - {include: steps/is-degraded.yaml, values: {reason: BadMachineConfigLabels, message: pool radio has no machineConfigSelector}}
  - patch:
      resource: mcp/radio
      with:
        spec:
          machineConfigSelector:
            matchExpressions: [{key: machineconfiguration.openshift.io/role, operator: In, values: [worker, radio]}]
  - {include: steps/is-degraded.yaml, values: {reason: BadMachineConfigLabels, message: pool radio has no labels}}
  - label: {resource: mcp/radio, with: {team: radio}}
  - name: with its annotation, the profile leaves the cluster on cgroup v2
    expect: &available
      resource: $(it)
      conditions: {Available: {status: "True", message: cgroup=v2;}, Degraded: "False"}
      for: 1m
  - expect: {resource: mc/50-performance-small, matches: {metadata: {labels: {machineconfiguration.openshift.io/role: radio}}}}

  - apply: {<<: *pool, metadata: {name: twin}}
  - include: steps/is-degraded.yaml
    values:
      reason: GettingMachineConfigPoolFailed
      message: ^more than one MCP found with the node selector that matches labels "example.com/radio="$
  - delete: mcp/twin
  - expect: *available

  - name: only the runtime configs of the profile's pool count, and only those that pick a runtime
    apply:
      - &runtime
        apiVersion: machineconfiguration.openshift.io/v1
        kind: ContainerRuntimeConfig
        metadata: {name: first}
        spec: {machineConfigPoolSelector: {matchLabels: {team: radio}}, containerRuntimeConfig: {defaultRuntime: runc}}
      - <<: *runtime
        metadata: {name: second}
        spec: {machineConfigPoolSelector: {matchLabels: {team: radio}}, containerRuntimeConfig: {logLevel: debug}}
      - <<: *runtime
        metadata: {name: elsewhere}
        spec: {machineConfigPoolSelector: {matchLabels: {team: other}}, containerRuntimeConfig: {defaultRuntime: crun}}
  - expect: {resource: mc/50-performance-small, matches: {metadata: {generation: 1}}, for: 1m}
  - expect: {<<: *available, within: 0s}
  - patch: {resource: containerruntimeconfig/second, with: {spec: {containerRuntimeConfig: {defaultRuntime: crun}}}}
  - {include: steps/is-degraded.yaml, values: {reason: ComponentCreationFailed, message: more than one ContainerRuntimeConfig}}
  - delete: containerruntimeconfig/second

  - patch: {resource: $(it), with: {spec: {additionalKernelArgs: ["#quiet"]}}}
  - {include: steps/is-degraded.yaml, values: {reason: ComponentCreationFailed, message: ^spec.additionalKernelArgs}}
  - name: a line break in an argument cannot start a section of the TuneD profile
    patch: {resource: $(it), with: {spec: {additionalKernelArgs: ["quiet\n[sysctl]"]}}}
  - expect:
      resource: tuned/openshift-node-performance-small
      namespace: openshift-cluster-node-tuning-operator
      matches: {spec: {profile: [{data: {regex: '=\+quiet \[sysctl\]\n'}}]}}
  - expect: *available

  - name: a feature gate that is switched on by name brings the shared CPUs into force
    patch: {resource: $(it), with: {spec: {cpu: {isolated: 2-3, shared: "1"}, workloadHints: {mixedCpus: true}}}}
  - expect: {resource: kubeletconfig/performance-small, matches: {spec: {kubeletConfig: {reservedSystemCPUs: "0"}}}, for: 1m}
  # The gates are in every kubelet.conf, so the master would reboot.
  - patch: {resource: mcp/master, with: {spec: {paused: true}}}
  - patch: {resource: featuregate/cluster, with: {spec: {featureSet: CustomNoUpgrade, customNoUpgrade: {enabled: [MixedCPUsAllocation]}}}}
  - expect: {resource: kubeletconfig/performance-small, matches: {spec: {kubeletConfig: {reservedSystemCPUs: 0-1}}}}
  - expect:
      resource: mc/50-performance-small
      matches: {spec: {config: {storage: {files: [{path: /etc/kubernetes/openshift-workload-mixed-cpus}]}}}}

  - apply:
      apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfig
      metadata: {name: 60-bad, labels: {machineconfiguration.openshift.io/role: radio}}
      spec: {kernelType: fastest}
  - include: steps/is-degraded.yaml
    values: {reason: MCPDegraded, message: '^Machine config pool radio Degraded Message: .*kernelType=fastest is invalid\.$'}
