# Right: a pool or a MachineConfig that is given twice at Day 0. The values were recorded from `machine-config-controller bootstrap`,
# openshift/machine-config-operator release-4.20, commit afed09939d80d86cafd38e9f733cc49ed16af092, with the default feature gates.
# The installer copies the user's files over the stock master.machineconfigpool.yaml and worker.machineconfigpool.yaml in one folder
# (openshift/installer, bootkube.sh.template). Whether two hashes differ was recorded; what the masters then report follows
# https://issues.redhat.com/browse/OCPBUGS-18640
name: machine-config/recorded/duplicate-pool
tags: [machine-config, recorded]
cluster: {release: '4.20'}
steps:
  - install: {}
variants:
  other-file-name:
    description: The masters boot with these arguments. The same inputs with each name once give another hash, so the cluster never renders their
      config.
    cluster:
      day0:
        - file: master_pool.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfigPool
              metadata: {name: master}
              spec: {machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: master}}, nodeSelector: {matchLabels: {node-role.kubernetes.io/master: ''}}}
    steps:
      - expect:
          resource: hosts/master-0
          cel: object.kernelArguments.filter(a, a in ["cgroup_no_v1=\"all\"", "psi=0", "systemd.unified_cgroup_hierarchy=1"]) == ["systemd.unified_cgroup_hierarchy=1",
            "cgroup_no_v1=\"all\"", "psi=0", "systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\"", "psi=0"]
          within: 1h
      - expect: {resource: node/master-0, matches: {metadata: {annotations: {machineconfiguration.openshift.io/state: Degraded, machineconfiguration.openshift.io/reason: {
                  regex: '"rendered-master-[0-9a-f]{32}" not found'}}}}, within: 1h}
  stock-file-name:
    description: The hash of the masters is that of the same inputs without the copy.
    cluster:
      day0:
        - file: master.machineconfigpool.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfigPool
              metadata: {name: master, labels: {machineconfiguration.openshift.io/mco-built-in: '', pools.operator.machineconfiguration.openshift.io/master: '',
                  operator.machineconfiguration.openshift.io/required-for-upgrade: ''}}
              spec: {machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: master}}, nodeSelector: {matchLabels: {node-role.kubernetes.io/master: ''}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
        save: master
      - expect:
          resource: mc/$(master.spec.configuration.name)
          cel: object.spec.kernelArguments == ["systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\"", "psi=0"]
  unlabelled-with-kubelet-config:
    description: The masters boot with these arguments. The same inputs with each name once give another hash, so the cluster never renders their
      config.
    cluster:
      day0:
        - file: master_pool.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfigPool
              metadata: {name: master}
              spec: {machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: master}}, nodeSelector: {matchLabels: {node-role.kubernetes.io/master: ''}}}
        - file: 02-dense.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: dense}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, kubeletConfig: {
                  maxPods: 500}}
    steps:
      - expect:
          resource: hosts/master-0
          cel: object.kernelArguments.filter(a, a in ["cgroup_no_v1=\"all\"", "psi=0", "systemd.unified_cgroup_hierarchy=1"]) == ["systemd.unified_cgroup_hierarchy=1",
            "cgroup_no_v1=\"all\"", "psi=0", "systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\"", "psi=0"]
          within: 1h
      - expect: {resource: node/master-0, matches: {metadata: {annotations: {machineconfiguration.openshift.io/state: Degraded, machineconfiguration.openshift.io/reason: {
                  regex: '"rendered-master-[0-9a-f]{32}" not found'}}}}, within: 1h}
  labelled-with-kubelet-config:
    description: 'Refused: Error found multiple KubeletConfigs targeting MachineConfigPool master. Please apply only one KubeletConfig manifest
      for each pool during installation'
    cluster:
      day0:
        - file: master_pool.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfigPool
              metadata: {name: master, labels: {machineconfiguration.openshift.io/mco-built-in: '', pools.operator.machineconfiguration.openshift.io/master: '',
                  operator.machineconfiguration.openshift.io/required-for-upgrade: ''}}
              spec: {machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: master}}, nodeSelector: {matchLabels: {node-role.kubernetes.io/master: ''}}}
        - file: 02-dense.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: dense}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, kubeletConfig: {
                  maxPods: 500}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: multiple KubeletConfigs targeting MachineConfigPool master}}}
  stock-file-name-with-kubelet-config:
    description: The hash of the masters is that of the same inputs without the copy.
    cluster:
      day0:
        - file: master.machineconfigpool.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfigPool
              metadata: {name: master, labels: {machineconfiguration.openshift.io/mco-built-in: '', pools.operator.machineconfiguration.openshift.io/master: '',
                  operator.machineconfiguration.openshift.io/required-for-upgrade: ''}}
              spec: {machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: master}}, nodeSelector: {matchLabels: {node-role.kubernetes.io/master: ''}}}
        - file: 02-dense.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: dense}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, kubeletConfig: {
                  maxPods: 500}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 99-master-generated-kubelet}]}}},
          within: 1h}
        save: master
      - expect:
          resource: mc/$(master.spec.configuration.name)
          cel: object.spec.kernelArguments == ["systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\"", "psi=0"]
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bmaxPods"?:\s*"?500"?\s*(,|\}|$)')
          within: 1h
  stock-file-name-with-profile:
    description: The hash of the masters is that of the same inputs without the copy.
    cluster:
      day0:
        - file: master.machineconfigpool.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfigPool
              metadata: {name: master, labels: {machineconfiguration.openshift.io/mco-built-in: '', pools.operator.machineconfiguration.openshift.io/master: '',
                  operator.machineconfiguration.openshift.io/required-for-upgrade: ''}}
              spec: {machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: master}}, nodeSelector: {matchLabels: {node-role.kubernetes.io/master: ''}}}
        - file: 02-du.yaml
          objects:
            - apiVersion: performance.openshift.io/v2
              kind: PerformanceProfile
              metadata: {name: du}
              spec: {cpu: {reserved: 0-1, isolated: 2-3}, nodeSelector: {node-role.kubernetes.io/master: ''}}
    components: [node-tuning]
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, matches: {spec: {configuration: {source: [{name: 50-performance-du}, {name: 99-master-generated-kubelet}]}}}}
  labelled-with-profile:
    description: 'Refused: Error found multiple KubeletConfigs targeting MachineConfigPool master. Please apply only one KubeletConfig manifest
      for each pool during installation'
    cluster:
      day0:
        - file: master_pool.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfigPool
              metadata: {name: master, labels: {machineconfiguration.openshift.io/mco-built-in: '', pools.operator.machineconfiguration.openshift.io/master: '',
                  operator.machineconfiguration.openshift.io/required-for-upgrade: ''}}
              spec: {machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: master}}, nodeSelector: {matchLabels: {node-role.kubernetes.io/master: ''}}}
        - file: 02-du.yaml
          objects:
            - apiVersion: performance.openshift.io/v2
              kind: PerformanceProfile
              metadata: {name: du}
              spec: {cpu: {reserved: 0-1, isolated: 2-3}, nodeSelector: {node-role.kubernetes.io/master: ''}}
    components: [node-tuning]
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: multiple KubeletConfigs targeting MachineConfigPool master}}}
  unlabelled-with-profile:
    description: The masters boot with these arguments. The same inputs with each name once give another hash, so the cluster never renders their
      config.
    cluster:
      day0:
        - file: master_pool.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfigPool
              metadata: {name: master}
              spec: {machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: master}}, nodeSelector: {matchLabels: {node-role.kubernetes.io/master: ''}}}
        - file: 02-du.yaml
          objects:
            - apiVersion: performance.openshift.io/v2
              kind: PerformanceProfile
              metadata: {name: du}
              spec: {cpu: {reserved: 0-1, isolated: 2-3}, nodeSelector: {node-role.kubernetes.io/master: ''}, machineConfigPoolSelector: {pools.operator.machineconfiguration.openshift.io/master: ''}}
    components: [node-tuning]
    steps:
      - expect:
          resource: hosts/master-0
          cel: object.kernelArguments.filter(a, a in ["cgroup_no_v1=\"all\"", "psi=0", "systemd.unified_cgroup_hierarchy=1"]) == ["systemd.unified_cgroup_hierarchy=1",
            "cgroup_no_v1=\"all\"", "psi=0", "systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\"", "psi=0"]
          within: 1h
      - expect: {resource: node/master-0, matches: {metadata: {annotations: {machineconfiguration.openshift.io/state: Degraded, machineconfiguration.openshift.io/reason: {
                  regex: '"rendered-master-[0-9a-f]{32}" not found'}}}}, within: 1h}
  stock-file-name-unlabelled-with-kubelet-config:
    description: The copy replaces the stock pool and lacks its labels, so the KubeletConfig selects nothing. In the cluster the pool has them,
      which gives another hash.
    cluster:
      day0:
        - file: master.machineconfigpool.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfigPool
              metadata: {name: master}
              spec: {machineConfigSelector: {matchLabels: {machineconfiguration.openshift.io/role: master}}, nodeSelector: {matchLabels: {node-role.kubernetes.io/master: ''}}}
        - file: 02-dense.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: dense}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, kubeletConfig: {
                  maxPods: 500}}
    steps:
      - expect:
          resource: hosts/master-0
          cel: object.kernelArguments.filter(a, a in ["cgroup_no_v1=\"all\"", "psi=0", "systemd.unified_cgroup_hierarchy=1"]) == ["systemd.unified_cgroup_hierarchy=1",
            "cgroup_no_v1=\"all\"", "psi=0"]
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bmaxPods"?:\s*"?250"?\s*(,|\}|$)')
      - expect: {resource: node/master-0, matches: {metadata: {annotations: {machineconfiguration.openshift.io/state: Degraded, machineconfiguration.openshift.io/reason: {
                  regex: '"rendered-master-[0-9a-f]{32}" not found'}}}}, within: 1h}
  config-name-twice:
    description: The masters boot with these arguments. The same inputs with each name once give another hash, so the cluster never renders their
      config.
    cluster:
      day0:
        - file: a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 50-site, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {kernelArguments: [site=a]}
        - file: b.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 50-site, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {kernelArguments: [site=b]}
    steps:
      - expect:
          resource: hosts/master-0
          cel: object.kernelArguments.filter(a, a in ["cgroup_no_v1=\"all\"", "psi=0", "site=a", "site=b", "systemd.unified_cgroup_hierarchy=1"])
            == ["site=a", "site=b", "systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\"", "psi=0"]
          within: 1h
      - expect: {resource: node/master-0, matches: {metadata: {annotations: {machineconfiguration.openshift.io/state: Degraded, machineconfiguration.openshift.io/reason: {
                  regex: '"rendered-master-[0-9a-f]{32}" not found'}}}}, within: 1h}
