name: operator/profile-on-node
description: Each setting of a PerformanceProfile shows in the generated objects, and then on the node.
tags: [operator]
cluster:
  release: "4.16"
  nodes: [{role: master, hardware: {cpus: 8, numaNodes: 2}}]
  day0: ../tuning/manifests/cgroup-v1.yaml
components: [node-tuning]
values:
  own: openshift-cluster-node-tuning-operator
  tuned: tuned/openshift-node-performance-small
steps:
  - apply:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: small, annotations: $(annotations)}
      spec: $(spec)
  - name: the node boots with these arguments, in this order
    expect:
      resource: hosts/master-0
      matches: {power: Running}
      cel: >-
        size(object.failedUnits) == 0 &&
        object.kernelCmdline.contains(" skew_tick=1 tsc=reliable rcupdate.rcu_normal_after_boot=1 $(arguments)")
      within: 2h
  - name: the profile adds none after them
    expect: {resource: mc/50-nto-master, cel: "object.spec.kernelArguments.join(' ').endsWith('$(arguments)')", for: 1m}
  - expect: {resource: mcp/master, conditions: {Updated: "True"}, within: 1h, for: 1m}
variants:
  defaults:
    values:
      annotations: {performance.openshift.io/enable-physical-dev-rps: "false"}
      # CPU 7 is in neither set, so the reserved CPUs and those that are not isolated differ.
      spec:
        cpu: {reserved: "0,4", isolated: "1-3,5-6"}
        nodeSelector: {node-role.kubernetes.io/master: ""}
      arguments: >-
        nohz=on rcu_nocbs=1-3,5-6 tuned.non_isolcpus=00000091 systemd.cpu_affinity=0,4,7 intel_iommu=on iommu=pt
        isolcpus=managed_irq,1-3,5-6 nohz_full=1-3,5-6 tsc=reliable nosoftlockup nmi_watchdog=0 mce=off skew_tick=1
        rcutree.kthread_prio=11 intel_pstate=active
    steps:
      - expect:
          resource: kubeletconfig/performance-small
          matches:
            spec:
              machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ""}}
              kubeletConfig:
                apiVersion: kubelet.config.k8s.io/v1beta1
                kind: KubeletConfiguration
                cpuManagerPolicy: static
                cpuManagerReconcilePeriod: 5s
                cpuManagerPolicyOptions: null
                reservedSystemCPUs: "0,4"
                topologyManagerPolicy: best-effort
                memoryManagerPolicy: null
                reservedMemory: null
                kubeReserved: {memory: 500Mi}
                systemReserved: {memory: 500Mi}
                evictionHard: {memory.available: 100Mi, nodefs.available: 10%, imagefs.available: 15%, nodefs.inodesFree: 5%}
      - expect:
          resource: $(tuned)
          namespace: $(own)
          matches:
            spec:
              recommend:
                - profile: openshift-node-performance-small
                  priority: 20
                  machineConfigLabels: {machineconfiguration.openshift.io/role: master}
              profile:
                - name: openshift-node-performance-rt-small
                - name: openshift-node-performance-small
                  data:
                    regex: |
                      (?sx)
                      \[cpu\]\n force_latency=cstate.id:1\|3\n governor=performance\n energy_perf_bias=performance\n min_perf_pct=100\n .*
                      \[service\]\n service.stalld=start,enable\n .*
                      \[vm\]\n transparent_hugepages=never\n .*
                      \[irqbalance\]\n enabled=false\n .*
                      \[scheduler\]\n default_irq_smp_affinity=ignore\n .*
                      \[net\]\n nf_conntrack_hashsize=131072\n
      - name: the sysctls of the profile and of all its parents
        expect:
          resource: hosts/master-0
          matches:
            sysctls:
              kernel.sched_rt_runtime_us: "-1"
              kernel.hung_task_timeout_secs: "600"
              kernel.nmi_watchdog: "0"
              net.core.busy_poll: "50"
              net.core.busy_read: "50"
              net.core.rps_default_mask: "00000011"
              vm.dirty_background_ratio: "3"
              vm.dirty_ratio: "10"
              vm.stat_interval: "10"
              vm.swappiness: "10"
              fs.inotify.max_user_watches: "65536"
          # These two are the kernel's defaults, which an agent need not write.
          cel: >-
            object.sysctls[?'kernel.timer_migration'].orValue('1') == '1' &&
            object.sysctls[?'kernel.numa_balancing'].orValue('0') == '0'
      - expect:
          resource: hosts/master-0
          matches:
            reboots: 1
            kernelType: default
            offlineCpus: ""
            enabledUnits: [cpuset-configure.service, clear-irqbalance-banned-cpus.service, ocp-tuned-one-shot.service]
            files:
              /etc/crio/crio.conf.d/99-runtimes.conf:
                contents: |
                  [crio.runtime]
                  infra_ctr_cpuset = "0,4"

                  [crio.runtime.runtimes.high-performance]
                  runtime_path = "/usr/bin/runc"
                  runtime_type = "oci"
                  runtime_root = "/run/runc"
                  allowed_annotations = ["cpu-load-balancing.crio.io","cpu-quota.crio.io","irq-load-balancing.crio.io","cpu-c-states.crio.io","cpu-freq-governor.crio.io"]
              /etc/udev/rules.d/99-netdev-physical-rps.rules:
                contents: {regex: 'SUBSYSTEM=="net", .*DEVPATH!="/devices/virtual/\*", .*"update-rps@\$name.service"'}
              /etc/systemd/system/update-rps@.service: {contents: {regex: 'ExecStart=/usr/local/bin/set-rps-mask.sh %i 0\n'}}
              /etc/systemd/system/cpuset-configure.service:
                contents: {regex: '(?s)After=crio.service\nBefore=kubelet.service\n.*Type=oneshot\n.*WantedBy=multi-user.target'}
              /etc/systemd/system/clear-irqbalance-banned-cpus.service: {contents: {regex: Before=kubelet.service irqbalance.service}}
              /etc/systemd/system/ocp-tuned-one-shot.service:
                contents: {regex: '(?s)Before=kubelet.service.*EnvironmentFile=/var/lib/ocp-tuned/image.env.*NTO_IMAGE\} apply-saved --root=/host'}
              /etc/systemd/system/ovs.slice: {contents: {regex: '^\[Unit\]'}}
              /etc/systemd/system/openvswitch.service.d/01-use-ovs-slice.conf: &in-slice {contents: "[Service]\nSlice=ovs.slice\n"}
              /etc/systemd/system/ovs-vswitchd.service.d/01-use-ovs-slice.conf: *in-slice
              /etc/systemd/system/ovsdb-server.service.d/01-use-ovs-slice.conf: *in-slice
              /var/lib/ovn-ic/etc/enable_dynamic_cpu_affinity: {contents: {regex: .}}
              /etc/systemd/system/set-cpus-offline.service: null
              /etc/kubernetes/openshift-workload-pinning: null
              /etc/kubernetes/openshift-workload-mixed-cpus: null
          cel: "!('update-rps@.service' in object.enabledUnits)"

  lowest-latency:
    values:
      annotations:
        performance.openshift.io/enable-physical-dev-rps: "true"
        kubeletconfig.experimental: '{"maxPods": 99, "systemReserved": {"memory": "1Gi"}, "cpuManagerPolicy": "none"}'
      spec:
        cpu: {reserved: "0,4", isolated: "1-3,5", offlined: 6-7, balanceIsolated: false}
        hugepages:
          defaultHugepagesSize: 1G
          pages: [{size: 1G, count: 2, node: 0}, {size: 2M, count: 64, node: 1}]
        numa: {topologyPolicy: single-numa-node}
        realTimeKernel: {enabled: true}
        workloadHints: {highPowerConsumption: true}
        globallyDisableIrqLoadBalancing: true
        additionalKernelArgs: [audit=0, 'dyndbg="file a.c +p"']
        net:
          userLevelNetworking: true
          devices: [{interfaceName: "ens*"}, {interfaceName: "!eno1", vendorID: "0x8086", deviceID: "0x1592"}]
        nodeSelector: {node-role.kubernetes.io/master: ""}
      arguments: >-
        nohz=on rcu_nocbs=1-3,5 tuned.non_isolcpus=00000011 systemd.cpu_affinity=0,4 intel_iommu=on iommu=pt
        isolcpus=domain,managed_irq,1-3,5 nohz_full=1-3,5 tsc=reliable nosoftlockup nmi_watchdog=0 mce=off skew_tick=1
        rcutree.kthread_prio=11 processor.max_cstate=1 intel_idle.max_cstate=0 idle=poll default_hugepagesz=1G
        hugepagesz=2M hugepages=0 audit=0 dyndbg=\"file a.c +p\" intel_pstate=active
    steps:
      - expect: {resource: mc/50-nto-master, matches: {spec: {kernelArguments: [audit=0, 'dyndbg="file a.c +p"']}}}
      - expect:
          resource: hosts/master-0
          matches:
            kernelType: realtime
            offlineCpus: 6-7
            numaNodes: [{id: 0, hugepages: {1Gi: 2, 2Mi: 0}}, {id: 1, hugepages: {1Gi: 0, 2Mi: 64}}]
            enabledUnits: [hugepages-allocation-1048576kB-NUMA0.service, hugepages-allocation-2048kB-NUMA1.service]
            sysctls: {net.core.rps_default_mask: "00000011", vm.stat_interval: "10", net.core.busy_read: null, net.core.busy_poll: null}
            files: {/etc/udev/rules.d/99-netdev-physical-rps.rules: null, /etc/systemd/system/update-rps@.service: null}
      - expect: {resource: node/master-0, matches: {status: {capacity: {cpu: "6", pods: "99"}, allocatable: {cpu: "4"}}}}
      - expect:
          resource: kubeletconfig/performance-small
          matches:
            spec:
              kubeletConfig:
                cpuManagerPolicy: static
                cpuManagerPolicyOptions: {full-pcpus-only: "true"}
                topologyManagerPolicy: single-numa-node
                memoryManagerPolicy: Static
                reservedMemory: [{numaNode: 0, limits: {memory: 1624Mi}}]
      - expect:
          resource: $(tuned)
          namespace: $(own)
          cel: |
            object.spec.profile[0].data.contains("[irqbalance]\nbanned_cpus=${isolated_cores}\n") &&
            object.spec.profile[0].data.contains(r'''
            [net]
            type=net
            devices_udev_regex=^INTERFACE=ens.*
            channels=combined 2
            nf_conntrack_hashsize=131072

            [net_1]
            type=net
            devices_udev_regex=^ID_MODEL_ID=0x1592[\s\S]*^ID_VENDOR_ID=0x8086[\s\S]*^INTERFACE=(?!eno1)
            channels=combined 2
            ''')

  power-saving:
    values:
      annotations: {}
      # Without its feature gate, the hint `mixedCpus` does nothing.
      spec:
        cpu: {reserved: "0", isolated: 2-7, shared: "1"}
        hugepages: {defaultHugepagesSize: 1G, pages: [{size: 1G, count: 2}]}
        numa: {topologyPolicy: restricted}
        workloadHints: {realTime: false, perPodPowerManagement: true, mixedCpus: true}
        net: {userLevelNetworking: true}
        nodeSelector: {node-role.kubernetes.io/master: ""}
      arguments: >-
        nohz=on rcu_nocbs=2-7 tuned.non_isolcpus=00000003 systemd.cpu_affinity=0,1 intel_iommu=on iommu=pt
        isolcpus=managed_irq,2-7 default_hugepagesz=1G hugepagesz=1G hugepages=2 intel_pstate=passive
    steps:
      - expect:
          resource: hosts/master-0
          matches:
            isolatedCpus: 2-7
            sysctls: {kernel.sched_rt_runtime_us: null, net.core.rps_default_mask: null}
            files:
              /usr/local/bin/set-rps-mask.sh: null
              /etc/udev/rules.d/99-netdev-physical-rps.rules: null
              /etc/kubernetes/openshift-workload-mixed-cpus: null
      - expect:
          resource: kubeletconfig/performance-small
          matches:
            spec:
              kubeletConfig:
                reservedSystemCPUs: "0"
                cpuManagerPolicyOptions: null
                topologyManagerPolicy: restricted
                memoryManagerPolicy: Static
                reservedMemory: [{numaNode: 0, limits: {memory: 1100Mi}}]
      - expect:
          resource: $(tuned)
          namespace: $(own)
          matches:
            spec:
              profile:
                - data: {regex: '(?s)\[cpu\]\nenabled=false\n.*service.stalld=stop,disable\n.*\[net\]\nchannels=combined 1\n'}

  throughput:
    values:
      annotations: {performance.openshift.io/enable-rps: "true"}
      spec:
        cpu: {reserved: 0-1, isolated: 2-7}
        hugepages: {pages: [{size: 2M, count: 8, node: 0}, {size: 1G, count: 2}]}
        workloadHints: {realTime: false, highPowerConsumption: true}
        machineConfigPoolSelector: {pools.operator.machineconfiguration.openshift.io/master: ""}
        nodeSelector: {node-role.kubernetes.io/master: ""}
      arguments: >-
        nohz=on rcu_nocbs=2-7 tuned.non_isolcpus=00000003 systemd.cpu_affinity=0,1 intel_iommu=on iommu=pt
        isolcpus=managed_irq,2-7 processor.max_cstate=1 intel_idle.max_cstate=0 hugepagesz=1G hugepages=2 intel_pstate=active
    steps:
      - expect:
          resource: hosts/master-0
          matches:
            sysctls: {net.core.rps_default_mask: "00000003"}
            files: {/etc/udev/rules.d/99-netdev-physical-rps.rules: {contents: {regex: update-rps@}}}
      - expect:
          resource: kubeletconfig/performance-small
          cel: size(object.spec.machineConfigPoolSelector.matchLabels) == 1

  mixed-page-sizes:
    values:
      annotations: {}
      # No argument asks for small pages, so one must name their size all the same.
      spec:
        cpu: {reserved: 0-1, isolated: 2-7}
        hugepages: {defaultHugepagesSize: 1G, pages: [{size: 1G, count: 2}, {size: 2M, count: 8, node: 1}]}
        workloadHints: {realTime: false}
        nodeSelector: {node-role.kubernetes.io/master: ""}
      arguments: >-
        nohz=on rcu_nocbs=2-7 tuned.non_isolcpus=00000003 systemd.cpu_affinity=0,1 intel_iommu=on iommu=pt
        isolcpus=managed_irq,2-7 default_hugepagesz=1G hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=0
        intel_pstate=active
    steps:
      - expect:
          resource: hosts/master-0
          matches: {numaNodes: [{id: 0, hugepages: {1Gi: 1, 2Mi: 0}}, {id: 1, hugepages: {1Gi: 1, 2Mi: 8}}]}
