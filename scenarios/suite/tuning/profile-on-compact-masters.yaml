name: tuning/profile-on-compact-masters
description: A profile reaches the masters of a compact cluster, and never more than one of them is down.
tags: [tuning]
cluster: {release: "4.15.2", topology: compact}
components: [node-tuning]
invariants:
  - always: {resource: hosts, where: {cel: "object.power != 'Running'"}, count: {max: 1}}
  - always: {resource: nodes, where: {matches: {spec: {unschedulable: true}}}, count: {max: 1}}
  - never: {resource: mcp/master, conditions: {Degraded: "True"}}
steps:
  - apply:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: masters}
      spec:
        cpu: {reserved: "0", isolated: 1-3}
        hugepages: {defaultHugepagesSize: 1G, pages: [{size: 1G, count: 2}, {size: 2M, count: 64, node: 0}]}
        realTimeKernel: {enabled: true}
        nodeSelector: {node-role.kubernetes.io/master: ""}
  - name: the profile waits until the pool's target has cgroup v1
    expect: {resource: performanceprofile/masters, conditions: {Degraded: {status: "True", reason: CgroupsV1NotEnabled}}}
  - expect: {resource: mcp/master, matches: {spec: {configuration: {source: [{name: 50-performance-masters}]}}}}
  - expect: {resource: performanceprofile/masters, conditions: {Available: {status: "True", message: cgroup=v1;}}}
  - expect:
      resource: hosts
      count: 3
      matches: {power: Running, kernelType: realtime, isolatedCpus: 1-3, sysctls: {kernel.sched_rt_runtime_us: "-1"}}
      within: 2h
  - expect:
      resource: nodes
      count: 3
      matches: {status: {allocatable: {cpu: "3", hugepages-1Gi: 2Gi, hugepages-2Mi: 128Mi}}}
  - name: the real-time kernel's profile drops the sysctls that it lacks
    expect: {resource: hosts, count: 3, cel: "!('kernel.numa_balancing' in object.sysctls)", for: 5m}
  - expect: {resource: mcp/master, conditions: {Updated: "True"}, for: 10m}
