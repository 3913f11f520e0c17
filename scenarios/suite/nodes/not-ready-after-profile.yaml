name: nodes/not-ready-after-profile
description: >-
  A profile holds PID 1 to the CPUs that are not isolated. A runtime that makes cgroups beneath PID 1 then cannot give
  the network's pod all CPUs, so the node never becomes ready.
  That was seen on a 4.15 nightly. The cause is inferred to be https://github.com/opencontainers/runc/pull/3811
tags: [nodes, tuning]
cluster:
  nodes: [{role: master, count: 3}, {role: worker, hardware: {memory: 16092968Ki}}]
components: [node-tuning]
invariants:
  - never: {resource: mcp/worker, conditions: {Degraded: "True"}}
steps:
  - apply:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: performance}
      spec:
        cpu: {isolated: "2", reserved: 0-1}
        nodeSelector: {node-role.kubernetes.io/worker: ""}
variants:
  nightly:
    tags: [runtime-nests-cgroups]
    cluster: {release: 4.15.0-0.nightly-2023-10-27-135451}
    steps:
      - expect:
          resource: pods
          namespace: openshift-multus
          where:
            matches:
              status:
                containerStatuses:
                  - state:
                      waiting:
                        reason: CreateContainerError
                        message:
                          regex: >-
                            failed to write \\"0-3\\": write /sys/fs/cgroup/cpuset/system.slice/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod\w+.slice/crio-\w{64}.scope/cpuset.cpus: permission denied"$
          count: 1
          within: 1h
        save: multus
      - expect:
          resource: node/$(multus.spec.nodeName)
          conditions:
            Ready: {status: "False", reason: KubeletNotReady, message: {regex: No CNI configuration file in /etc/kubernetes/cni/net.d/}}
          matches:
            spec:
              unschedulable: true
              taints:
                - {key: node.kubernetes.io/not-ready, effect: NoExecute}
                - {key: node.kubernetes.io/not-ready, effect: NoSchedule}
                - {key: node.kubernetes.io/unschedulable, effect: NoSchedule}
            status: {capacity: {cpu: "4", memory: 16092968Ki}, allocatable: {cpu: "2", memory: 14966568Ki}}
          for: 20m
      - expect: {resource: mcp/worker, conditions: {Updated: "False", Updating: "True", Degraded: "False"}, for: 1m}
      - expect: {resource: performanceprofile/performance, conditions: {Available: "True", Degraded: "False"}, for: 1m}
      - expect:
          resource: events
          namespace: openshift-multus
          where: {matches: {reason: Failed, message: {regex: '^\(combined from similar events\): Error: container create failed'}}}
          count: 1
  "4.14":
    cluster: {release: "4.14"}
    steps:
      - include: steps/profile-rolls-out.yaml
  fixed-4.15:
    cluster: {release: "4.15"}
    steps:
      - include: steps/profile-rolls-out.yaml
