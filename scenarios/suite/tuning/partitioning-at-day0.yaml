name: tuning/partitioning-at-day0
description: >-
  With workload partitioning and crun, the operator arrives at what was rendered offline for the workers. Shared CPUs
  can be added later.
tags: [tuning]
cluster:
  release: "4.16"
  nodes: [{role: master, count: 3}, {role: worker}]
  day0:
    - {apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster}, status: {cpuPartitioning: AllNodes}}
    - {apiVersion: config.openshift.io/v1, kind: FeatureGate, metadata: {name: cluster}, spec: {featureSet: TechPreviewNoUpgrade}}
    - apiVersion: machineconfiguration.openshift.io/v1
      kind: ContainerRuntimeConfig
      metadata: {name: crun}
      spec:
        machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}}
        containerRuntimeConfig: {defaultRuntime: crun}
    - apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: du}
      spec:
        cpu: {reserved: 0-1, isolated: 2-3}
        realTimeKernel: {enabled: true}
        nodeSelector: {node-role.kubernetes.io/worker: ""}
components: [node-tuning]
invariants:
  - always: {resource: hosts, where: {matches: {metadata: {name: {regex: ^master-}}}}, matches: {reboots: 0}}
  - never: {resource: mcp, conditions: {Degraded: "True"}}
steps:
  - install: {}
  - expect: {resource: install, matches: {phase: Complete}, within: 1h}
  - expect: {resource: performanceprofile/du, conditions: {Available: "True"}}
  - name: the operator has nothing to change in what was rendered
    expect: {resource: mc/50-performance-du, matches: {metadata: {generation: 1}}, for: 1m}
  - expect: {resource: mc/99-worker-generated-kubelet, matches: {metadata: {generation: 1}}}
  - expect:
      resource: hosts/worker-0
      matches:
        power: Running
        kernelType: realtime
        isolatedCpus: 2-3
        files:
          /etc/kubernetes/openshift-workload-pinning: {contents: {regex: '"cpuset": "0-1"'}}
          /etc/crio/crio.conf.d/01-ctrcfg-defaultRuntime: {contents: {regex: crun}}
          /etc/crio/crio.conf.d/99-runtimes.conf: {contents: {regex: /usr/bin/crun}}
      within: 1h
      for: 5m

  - patch: {resource: performanceprofile/du, with: {spec: {cpu: {reserved: "0", shared: "1"}, workloadHints: {mixedCpus: true}}}}
  - expect:
      resource: hosts/worker-0
      matches:
        power: Running
        files:
          /etc/kubernetes/openshift-workload-pinning: {contents: {regex: '"cpuset": "0"'}}
          /etc/crio/crio.conf.d/99-runtimes.conf: {contents: {regex: '(?s)shared_cpuset = "1".*/usr/bin/crun'}}
      within: 1h
  - expect: {resource: mcp/worker, conditions: {Updated: "True"}, within: 1h}
  - expect: {resource: nodes/worker-0, matches: {status: {allocatable: {cpu: "2"}}}, for: 1m}
