name: operator/sysctls
description: The agent sets a profile's sysctls, yields to the machine's own files, and puts back what it found.
tags: [operator]
cluster:
  release: "4.16"
  topology: sno
  day0:
    apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfig
    metadata: {name: 60-sysctls, labels: {machineconfiguration.openshift.io/role: master}}
    spec:
      config:
        ignition: {version: 3.2.0}
        storage:
          files:
            - path: /etc/sysctl.d/50-local.conf
              contents:
                source: "data:,\
                  kernel.sysrq%20=%2016%0A%23kernel.panic%20=%209%0A-kernel.msgmni%20=%20500%0Akernel.shmmni%20=%20500%0A\
                  kernel.msgmax%20=%20500%0Akernel.msgmnb%20=%20500%0Anet.ipv4.tcp_rmem%20=%201%202%203%0A"
            - {path: /etc/sysctl.d/60-old.conf.bak, contents: {source: "data:,kernel.panic%20=%209"}}
            - {path: /etc/sysctl.d/70-later.conf, contents: {source: "data:,kernel.watchdog_thresh%20=%2030"}}
            - {path: /etc/sysctl.conf, contents: {source: "data:,kernel.watchdog_thresh%20=%2040"}}
components: [node-tuning]
values:
  own: openshift-cluster-node-tuning-operator
  profile: profiles.tuned.openshift.io/master-0
steps:
  - name: the default profile of a master
    expect:
      resource: hosts/master-0
      matches:
        sysctls:
          fs.aio-max-nr: "1048576"
          net.ipv4.conf.all.arp_announce: "2"
          net.ipv4.neigh.default.gc_thresh1: "8192"
          net.ipv4.neigh.default.gc_thresh2: "32768"
          net.ipv4.neigh.default.gc_thresh3: "65536"
          net.netfilter.nf_conntrack_max: "1048576"
          vm.max_map_count: "262144"
          vm.dirty_ratio: "40"
          vm.swappiness: "10"
          fs.inotify.max_user_watches: null
        files: {/var/lib/ocp-tuned/image.env: {contents: "NTO_IMAGE=node-tuning\n"}}
      # These two are the kernel's defaults, which an agent need not write.
      cel: >-
        object.sysctls[?'kernel.pid_max'].orValue('4194304') == '4194304' &&
        object.sysctls[?'vm.dirty_background_ratio'].orValue('10') == '10'
  - expect: {resource: $(profile), namespace: $(own), conditions: &fine {Applied: "True", Degraded: {status: "False", reason: AsExpected}}}

  - apply: &tuned
      apiVersion: tuned.openshift.io/v1
      kind: Tuned
      metadata: {name: local, namespace: $(own)}
      spec:
        profile:
          - name: local
            data: |
              [main]
              include=openshift-node,virtual-guest
              [sysctl]
              kernel.sysrq=1
              kernel.panic="5"
              net.ipv4.tcp_rmem=1   2   3
              kernel.msgmni=>100
              kernel.shmmni=>900
              kernel.msgmax=<100
              kernel.msgmnb=<900
              kernel.watchdog_thresh=20
          - {name: spare, data: "[main]"}
          - {name: .hidden, data: "[main]"}
          - {name: a/b, data: "[main]"}
        recommend: [{profile: local, priority: 10}]
  - expect:
      resource: $(profile)
      namespace: $(own)
      conditions:
        Applied: "True"
        Degraded:
          status: "True"
          reason: TunedSysctlOverride
          message: >-
            /etc/sysctl.d/50-local.conf overrides kernel.sysrq=1 with 16;
            /etc/sysctl.d/50-local.conf overrides kernel.shmmni=900 with 500;
            /etc/sysctl.d/50-local.conf overrides kernel.msgmax=100 with 500;
            /etc/sysctl.conf overrides kernel.watchdog_thresh=20 with 40
  - expect:
      resource: hosts/master-0
      matches:
        sysctls:
          kernel.sysrq: "16"
          kernel.panic: "5"
          kernel.watchdog_thresh: "40"
          fs.inotify.max_user_instances: "8192"
          net.ipv4.tcp_fastopen: "3"
          vm.dirty_ratio: "30"
          vm.swappiness: "30"
        files:
          /var/lib/ocp-tuned/profiles/spare/tuned.conf: {contents: "[main]"}
          /var/lib/ocp-tuned/profiles/.hidden/tuned.conf: null
          /var/lib/ocp-tuned/profiles/a/b/tuned.conf: null

  - name: told not to yield, the profile wins, and `>` and `<` move a value one way only
    patch:
      resource: tuned/local
      namespace: $(own)
      with:
        - {op: add, path: /spec/recommend/0/operand, value: {debug: true, tunedConfig: {reapply_sysctl: false}}}
        - {op: remove, path: /spec/profile/1}
  - expect:
      resource: hosts/master-0
      matches:
        sysctls: {kernel.sysrq: "1", kernel.msgmni: "500", kernel.shmmni: "900", kernel.msgmax: "100", kernel.msgmnb: "500"}
        files:
          /var/lib/ocp-tuned/profiles/spare/tuned.conf: null
          /var/lib/ocp-tuned/profiles/local/tuned.conf: {contents: {regex: kernel.sysrq=1}}
  - expect: {resource: $(profile), namespace: $(own), conditions: *fine}
  - expect: {resource: pods, namespace: $(own), selector: openshift-app=tuned, log: setting kernel.sysrq=1$}

  - name: even a new agent knows what the values were before the profile
    delete: {resource: pods, namespace: $(own), selector: openshift-app=tuned}
  - expect: {resource: pods, namespace: $(own), selector: openshift-app=tuned, log: applying profile local}
  - patch: {resource: tuned/local, namespace: $(own), with: {spec: {profile: [{name: local, data: "[sysctl]\nkernel.panic=7"}]}}}
  - expect: {resource: hosts/master-0, matches: {sysctls: {kernel.sysrq: "16", kernel.shmmni: "500", kernel.msgmax: "500", kernel.panic: "7"}}}

  - name: with no agent after a reboot, the command of ocp-tuned-one-shot.service applies the saved profile
    patch: {resource: tuned/default, namespace: $(own), with: {spec: {managementState: Removed}}}
  - expect: {resource: pods, namespace: $(own), selector: openshift-app=tuned, absent: true}
  - reboot: master-0
  - expect: {resource: hosts/master-0, matches: {reboots: 1, power: Running, sysctls: {kernel.panic: null}}, within: 15m}
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: one-shot, namespace: $(own)}
      spec:
        nodeName: master-0
        restartPolicy: Never
        hostNetwork: true
        volumes: [{name: host, hostPath: {path: /}}]
        containers:
          - name: main
            image: node-tuning
            args: [apply-saved, --root=/host]
            securityContext: {privileged: true}
            volumeMounts: [{name: host, mountPath: /host}]
  - expect: {resource: hosts/master-0, matches: {sysctls: {kernel.panic: "7"}}, within: 15m}
  - expect: {resource: pod/one-shot, namespace: $(own), matches: {status: {phase: Succeeded}}}
