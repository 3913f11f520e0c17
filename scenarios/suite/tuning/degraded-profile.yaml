name: tuning/degraded-profile
description: A profile is Degraded for whatever fails downstream of it, and recovers when it is put right.
tags: [tuning]
cluster: {release: "4.15.2", topology: sno, day0: manifests/cgroup-v1.yaml}
components: [node-tuning]
steps:
  - patch: {resource: mcp/master, with: {spec: {paused: true}}}
  - apply:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata:
        name: single
        annotations: {kubeletconfig.experimental: '{"cgroupDriver": "cgroupfs"}'}
      spec:
        cpu: {reserved: "0", isolated: 1-7}
        nodeSelector: {node-role.kubernetes.io/master: ""}
        machineConfigLabel: {machineconfiguration.openshift.io/role: elsewhere}
  - expect: {resource: performanceprofile/single, conditions: {Degraded: {status: "True", reason: BadMachineConfigLabels}}}

  - patch: {resource: performanceprofile/single, with: {spec: {machineConfigLabel: null}}}
  # The wait also matters to OpenShift's operator, which misses a recovery in the same second as the failure.
  - expect:
      resource: performanceprofile/single
      conditions: {Degraded: {reason: KubeletConfig failure, message: {regex: cgroupDriver is not allowed to be set}}}
      for: 1m

  - patch: {resource: performanceprofile/single, with: {metadata: {annotations: null}}}
  - name: the node has only four CPUs
    expect:
      resource: performanceprofile/single
      conditions: {Degraded: {reason: TunedProfileDegraded, message: {regex: isolated_cores are all online}}}

  - patch: {resource: performanceprofile/single, with: {spec: {cpu: {isolated: 1-3}}}}
  - expect: {resource: mc/50-nto-master, matches: {spec: {kernelArguments: [nohz_full=1-3]}}}
  - expect: {resource: performanceprofile/single, conditions: {Available: "True", Degraded: "False"}, for: 1m}

  - name: an operator that is told to withdraw leaves the kernel arguments that a Tuned asks for
    patch: {resource: tuned/default, namespace: openshift-cluster-node-tuning-operator, with: {spec: {managementState: Removed}}}
  - expect: {resource: daemonset/tuned, namespace: openshift-cluster-node-tuning-operator, absent: true}
  - expect: {resource: mc/50-nto-master, within: 0s, for: 10m}
