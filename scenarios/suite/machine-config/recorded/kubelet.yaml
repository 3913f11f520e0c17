# Right: KubeletConfigs and the latency profile at Day 0. The values were recorded from `machine-config-controller bootstrap`,
# openshift/machine-config-operator release-4.20, commit afed09939d80d86cafd38e9f733cc49ed16af092, with the default feature gates.
# The patterns take kubelet.conf as YAML, which the real program writes, or as JSON. No machine boots from the bootstrap render of a
# worker or custom pool: that the cluster gives the same files was read in kubelet_config_nodes.go, not recorded.
name: machine-config/recorded/kubelet
tags: [machine-config, recorded]
cluster: {release: '4.20'}
steps:
  - install: {}
variants:
  fields:
    cluster:
      day0:
        - file: 01-dense.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: dense}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, kubeletConfig: {
                  maxPods: 500, podPidsLimit: 8192, evictionHard: {memory.available: 500Mi}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 99-master-generated-kubelet}]}}},
          within: 1h}
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bmemory\.available"?:\s*"?500Mi"?\s*(,|\}|$)')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bmaxPods"?:\s*"?500"?\s*(,|\}|$)')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bpodPidsLimit"?:\s*"?8192"?\s*(,|\}|$)')
          within: 1h
  system-reserved:
    cluster:
      day0:
        - file: 01-reserve.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: reserve}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, kubeletConfig: {
                  systemReserved: {cpu: '1', memory: 3Gi}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 99-master-generated-kubelet}]}}},
          within: 1h}
      - expect:
          resource: hosts/master-0
          cel: '!object.files[''/etc/kubernetes/kubelet.conf''].contents.matches(r''(?m)\bcpu"?:\s*"?1"?\s*(,|$)'')'
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: '!object.files[''/etc/kubernetes/kubelet.conf''].contents.matches(r''(?m)\bmemory"?:\s*"?3Gi"?\s*(,|$)'')'
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/node-sizing-enabled.env'].contents.matches(r'(?m)^SYSTEM_RESERVED_MEMORY=3Gi$')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/node-sizing-enabled.env'].contents.matches(r'(?m)^SYSTEM_RESERVED_CPU=1$')
          within: 1h
  log-level-alone:
    cluster:
      day0:
        - file: 01-verbose.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: verbose}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, logLevel: 4}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 99-master-generated-kubelet}]}}},
          within: 1h}
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/systemd/system/kubelet.service.d/20-logging.conf'].contents.matches(r'(?m)KUBELET_LOG_LEVEL=4\b')
          within: 1h
  log-level-alone-replaces-the-file:
    cluster:
      day0:
        - file: 01-98-zz-own.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 98-zz-own, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/kubernetes/kubelet.conf, mode: 420, contents: {source: 'data:,%7B%22apiVersion%22%3A%20%22kubelet.config.k8s.io/v1beta1%22%2C%20%22kind%22%3A%20%22KubeletConfiguration%22%2C%20%22maxPods%22%3A%20111%7D'}}]}}}
        - file: 02-verbose.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: verbose}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, logLevel: 4}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 99-master-generated-kubelet}]}}},
          within: 1h}
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bmaxPods"?:\s*"?250"?\s*(,|\}|$)')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/systemd/system/kubelet.service.d/20-logging.conf'].contents.matches(r'(?m)KUBELET_LOG_LEVEL=4\b')
          within: 1h
  zero-values:
    cluster:
      day0:
        - file: 01-zeros.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: zeros}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, kubeletConfig: {
                  maxPods: 0, podPidsLimit: 0, protectKernelDefaults: false, kubeAPIQPS: 80}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 99-master-generated-kubelet}]}}},
          within: 1h}
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bkubeAPIQPS"?:\s*"?80"?\s*(,|\}|$)')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bmaxPods"?:\s*"?250"?\s*(,|\}|$)')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bpodPidsLimit"?:\s*"?4096"?\s*(,|\}|$)')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: '!object.files[''/etc/kubernetes/kubelet.conf''].contents.matches(r''(?m)\bprotectKernelDefaults"?:\s*"?true"?\s*(,|\}|$)'')'
          within: 1h
  two-for-one-pool:
    description: 'Refused: Error found multiple KubeletConfigs targeting MachineConfigPool master. Please apply only one KubeletConfig manifest
      for each pool during installation'
    cluster:
      day0:
        - file: 01-first.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: first}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, kubeletConfig: {
                  maxPods: 300}}
        - file: 02-second.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: second}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, logLevel: 3}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: multiple KubeletConfigs targeting MachineConfigPool master}}}
  one-for-each-pool:
    cluster:
      day0:
        - file: 01-masters.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: masters}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, kubeletConfig: {
                  maxPods: 120}}
        - file: 02-workers.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: workers}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ''}}, kubeletConfig: {
                  maxPods: 400}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 99-master-generated-kubelet}]}}},
          within: 1h}
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bmaxPods"?:\s*"?120"?\s*(,|\}|$)')
          within: 1h
      - expect: {resource: mcp/worker, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 99-worker-generated-kubelet}]}}},
          within: 1h}
      - expect:
          resource: hosts/worker-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bmaxPods"?:\s*"?400"?\s*(,|\}|$)')
          within: 1h
  owned-field:
    description: 'Refused: KubeletConfiguration: clusterDomain is not allowed to be set, but contains: example.test'
    cluster:
      day0:
        - file: 01-dns.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: dns}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, kubeletConfig: {
                  clusterDomain: example.test}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: clusterDomain is not allowed to be set}}}
  invalid-and-selects-nothing:
    description: 'Refused: KubeletConfiguration: cgroupDriver is not allowed to be set, but contains: cgroupfs'
    cluster:
      day0:
        - file: 01-stray.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: stray}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/nowhere: ''}}, kubeletConfig: {
                  cgroupDriver: cgroupfs}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: cgroupDriver is not allowed to be set}}}
  worker-config-and-custom-pool:
    cluster:
      nodes:
        - {role: master, count: 3}
        - {role: worker}
        - {role: worker, labels: {node-role.kubernetes.io/infra: ''}}
      day0:
        - file: 01-infra.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfigPool
              metadata: {name: infra, labels: {pools.operator.machineconfiguration.openshift.io/infra: ''}}
              spec: {machineConfigSelector: {matchExpressions: [{key: machineconfiguration.openshift.io/role, operator: In, values: [worker, infra]}]},
                nodeSelector: {matchLabels: {node-role.kubernetes.io/infra: ''}}}
        - file: 02-workers.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: KubeletConfig
              metadata: {name: workers}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ''}}, kubeletConfig: {
                  maxPods: 400}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/worker, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 99-worker-generated-kubelet}]}}},
          within: 1h}
      - expect:
          resource: hosts/worker-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bmaxPods"?:\s*"?400"?\s*(,|\}|$)')
          within: 1h
      - expect: {resource: mcp/infra, conditions: {Updated: 'True'}, matches: {status: {updatedMachineCount: 1}}, within: 1h}
      - expect:
          resource: hosts/worker-1
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bmaxPods"?:\s*"?250"?\s*(,|\}|$)')
          within: 1h
  latency-profile:
    cluster:
      day0:
        - file: 01-cluster.yaml
          objects:
            - apiVersion: config.openshift.io/v1
              kind: Node
              metadata: {name: cluster}
              spec: {workerLatencyProfile: MediumUpdateAverageReaction}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          cel: '!object.files[''/etc/kubernetes/kubelet.conf''].contents.matches(r''(?m)\bnodeStatusUpdateFrequency"?:\s*"?20s"?\s*(,|\}|$)'')'
          within: 1h
      - expect: {resource: mcp/worker, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/worker-0
          cel: object.files['/etc/kubernetes/kubelet.conf'].contents.matches(r'(?m)\bnodeStatusUpdateFrequency"?:\s*"?20s"?\s*(,|\}|$)')
          within: 1h
