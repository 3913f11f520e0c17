# Every master has all that performance_profile_dpdk.yaml asks for.
- expect:
    resource: hosts
    count: $(masters)
    matches: {power: Running, isolatedCpus: 1-3}
    cel: >-
      object.kernelCmdline.contains(
        "skew_tick=1 tsc=reliable rcupdate.rcu_normal_after_boot=1 nohz=on rcu_nocbs=1-3 tuned.non_isolcpus=00000001 " +
        "systemd.cpu_affinity=0 intel_iommu=on iommu=pt isolcpus=managed_irq,1-3 nohz_full=1-3 tsc=reliable " +
        "nosoftlockup nmi_watchdog=0 mce=off skew_tick=1 rcutree.kthread_prio=11 default_hugepagesz=2M hugepagesz=2M " +
        "hugepages=32 intel_pstate=")
    within: 1h
- name: before 4.16 a profile forces cgroup v1, and turns the frequency driver off
  expect:
    resource: hosts
    cel: >-
      object.release.matches('^4[.]1[45][.]')
        ? object.cgroupMode == 'v1' && 'intel_pstate=disable' in object.kernelArguments
        : object.cgroupMode == 'v2' && 'intel_pstate=active' in object.kernelArguments
- expect:
    resource: nodes
    count: $(masters)
    conditions: {Ready: "True"}
    matches: {status: {allocatable: {cpu: "3", hugepages-2Mi: 64Mi}}}
- expect: {resource: mcp/master, conditions: {Updated: "True", Degraded: "False"}, within: 30m}
- expect: {resource: performanceprofile/dpdk, conditions: {Available: "True", Degraded: "False"}}
