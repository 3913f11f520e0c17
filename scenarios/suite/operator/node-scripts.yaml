name: operator/node-scripts
description: >-
  The scripts that a profile puts on a node do their jobs. An emulated host runs no script, so they are copied from its
  disk and run, each as its unit says, on a folder that stands for a machine.
tags: [operator]
cluster:
  release: "4.16"
  nodes: [{role: master, hardware: {cpus: 8, numaNodes: 2}}]
  day0:
    apiVersion: performance.openshift.io/v2
    kind: PerformanceProfile
    metadata: {name: small}
    spec:
      cpu: {reserved: 0-1, isolated: 2-5, offlined: 6-7}
      hugepages: {pages: [{size: 2M, count: 64, node: 1}]}
      nodeSelector: {node-role.kubernetes.io/master: ""}
components: [node-tuning]
steps:
  - expect:
      resource: hosts/master-0
      matches:
        files:
          /usr/local/bin/hugepages-allocation.sh: &executable {mode: "0700", contents: {regex: "^#!/usr/bin/env bash\n"}}
          /usr/local/bin/set-cpus-offline.sh: *executable
          /usr/local/bin/set-rps-mask.sh: *executable
          /usr/local/bin/clear-irqbalance-banned-cpus.sh: *executable
          /usr/local/bin/cpuset-configure.sh: *executable
    save: host
  - include: steps/runs-on-a-folder.yaml
    values:
      unit: $(host.files['/etc/systemd/system/hugepages-allocation-2048kB-NUMA1.service'].contents)
      script: $(host.files['/usr/local/bin/hugepages-allocation.sh'].contents)
      test: |
        pool=sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages
        if start; then exit 1; fi
        put $pool 0
        start
        holds $pool 64
  - include: steps/runs-on-a-folder.yaml
    values:
      unit: $(host.files['/etc/systemd/system/set-cpus-offline.service'].contents)
      script: $(host.files['/usr/local/bin/set-cpus-offline.sh'].contents)
      test: |
        cpus=sys/devices/system/cpu
        put $cpus/cpu5/online 1
        put $cpus/cpu7/online 1
        if start; then exit 1; fi
        holds $cpus/cpu7/online 0
        put $cpus/cpu6/online 1
        start
        holds $cpus/cpu5/online 1
        holds $cpus/cpu6/online 0
  - include: steps/runs-on-a-folder.yaml
    values:
      unit: $(host.files['/etc/systemd/system/update-rps@.service'].contents)
      script: $(host.files['/usr/local/bin/set-rps-mask.sh'].contents)
      test: |
        for queue in eno1/queues/rx-0 eno1/queues/rx-1 veth0/queues/rx-0; do put sys/class/net/$queue/rps_cpus 3; done
        start eno1
        holds sys/class/net/eno1/queues/rx-0/rps_cpus 0
        holds sys/class/net/eno1/queues/rx-1/rps_cpus 0
        holds sys/class/net/veth0/queues/rx-0/rps_cpus 3
        start renamed
  - include: steps/runs-on-a-folder.yaml
    values:
      unit: $(host.files['/etc/systemd/system/clear-irqbalance-banned-cpus.service'].contents)
      script: $(host.files['/usr/local/bin/clear-irqbalance-banned-cpus.sh'].contents)
      test: |
        start
        put etc/sysconfig/irqbalance 'IRQBALANCE_BANNED_CPUS=fc\nOTHER=1'
        put etc/sysconfig/orig_irq_banned_cpus fc
        start
        holds etc/sysconfig/irqbalance 'OTHER=1 IRQBALANCE_BANNED_CPUS=0'
        holds etc/sysconfig/orig_irq_banned_cpus 0
  - include: steps/runs-on-a-folder.yaml
    values:
      unit: $(host.files['/etc/systemd/system/cpuset-configure.service'].contents)
      script: $(host.files['/usr/local/bin/cpuset-configure.sh'].contents)
      test: |
        start
        top=sys/fs/cgroup/cpuset
        put proc/1/status 'Name:\tsystemd\nCpus_allowed_list:\t0-1\n'
        put $top/cpuset.cpus 0-5
        put $top/cpuset.mems 0-1
        put $top/cgroup.procs '1\n20\n'
        put sys/fs/cgroup/systemd/ovs.slice/ovsdb-server.service/cgroup.procs 30
        start
        holds $top/cpuset.sched_load_balance 0
        for slice in system machine; do
          holds $top/$slice.slice/cpuset.cpus 0-1
          holds $top/$slice.slice/cpuset.mems 0-1
          holds $top/$slice.slice/cpuset.sched_load_balance 1
        done
        holds $top/system.slice/cgroup.procs '1 20'
        holds $top/ovs.slice/cpuset.cpus 0-5
        holds $top/ovs.slice/cpuset.sched_load_balance 0
        holds $top/ovs.slice/cgroup.procs 30
