description: A privileged pod tunes its emulated node. A reboot kills it, keeps the disk, and resets the kernel.
cluster:
  nodes: [{role: master, hardware: {cpus: 8}}]
images:
  shell: {program: sh}
steps:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: agent}
      spec:
        volumes: [{name: host, hostPath: {path: /}}]
        containers:
          - name: main
            image: shell
            securityContext: {privileged: true}
            volumeMounts: [{name: host, mountPath: /host}]
            args:
              - -ec
              - |
                echo "cpus `cat /sys/devices/system/cpu/online`, swappiness `cat /proc/sys/vm/swappiness`"
                grep -q root=LABEL=root /proc/cmdline
                if [ -e /host/etc/agent/state ]; then echo again; rm -r /host/etc/agent; exec sleep 9999; fi
                echo 7 >/proc/sys/vm/swappiness
                mkdir /host/etc/agent; printf tuned >/host/etc/agent/state
                exec sleep 9999
  - expect: {resource: hosts, matches: {sysctls: {vm.swappiness: "7"}, files: {/etc/agent/state: {contents: tuned}}}}
  - reboot: master-0
  - expect: {resource: pod/agent, log: "^cpus 0-7, swappiness 60\nagain$", within: 15m}
  - expect: {resource: hosts, matches: {reboots: 1, files: {/etc/agent/state: null}}}
