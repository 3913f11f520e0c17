name: day0/partitioning-on-sno
description: With workload partitioning, crun and shared CPUs, the operator still arrives at what was rendered offline.
tags: [day0]
cluster:
  release: "4.16"
  topology: sno
  day0:
    - {apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster}, status: {cpuPartitioning: AllNodes}}
    - {apiVersion: config.openshift.io/v1, kind: FeatureGate, metadata: {name: cluster}, spec: {featureSet: TechPreviewNoUpgrade}}
    - apiVersion: machineconfiguration.openshift.io/v1
      kind: ContainerRuntimeConfig
      metadata: {name: crun}
      spec:
        machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ""}}
        containerRuntimeConfig: {defaultRuntime: crun}
    - apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: du}
      spec:
        cpu: {reserved: "0", shared: "1", isolated: 2-3}
        workloadHints: {mixedCpus: true}
        realTimeKernel: {enabled: true}
        nodeSelector: {node-role.kubernetes.io/master: ""}
components: [node-tuning]
invariants:
  - always: {resource: hosts, matches: {reboots: 0}}
  - never: {resource: mcp, conditions: {Degraded: "True"}}
steps:
  - install: {}
  - expect: {resource: install, matches: {phase: Complete}, within: 1h}
  - expect:
      resource: hosts/master-0
      matches:
        power: Running
        kernelType: realtime
        files:
          /etc/kubernetes/openshift-workload-pinning: {contents: {regex: '"cpuset": "0"'}}
          /etc/crio/crio.conf.d/01-ctrcfg-defaultRuntime: {contents: {regex: crun}}
          /etc/crio/crio.conf.d/99-runtimes.conf: {contents: {regex: '(?s)shared_cpuset = "1".*/usr/bin/crun.*"cpu-shared.crio.io"'}}
          /etc/kubernetes/openshift-workload-mixed-cpus: {contents: {regex: '"containers_limit": 256'}}
      for: 5m
  - expect: {resource: nodes/master-0, matches: {status: {allocatable: {cpu: "2"}}}}
  - expect: {resource: performanceprofile/du, conditions: {Available: "True"}}
