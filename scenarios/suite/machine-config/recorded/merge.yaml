# Right: the order in which MachineConfigs merge at Day 0. The values were recorded from `machine-config-controller bootstrap`,
# openshift/machine-config-operator release-4.20, commit afed09939d80d86cafd38e9f733cc49ed16af092, with the default feature gates.
# For a custom pool only the arguments of the inputs are compared.
name: machine-config/recorded/merge
tags: [machine-config, recorded]
cluster: {release: '4.20'}
steps:
  - install: {}
variants:
  names-sort-as-text:
    cluster:
      day0:
        - file: 01-9-site.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 9-site, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/site.conf, mode: 420, contents: {source: 'data:,nine'}}]}},
                kernelArguments: [site=9]}
        - file: 02-10-site.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-site, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/site.conf, mode: 420, contents: {source: 'data:,ten'}}]}},
                kernelArguments: [site=10]}
        - file: 03-100-site.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 100-site, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/site.conf, mode: 420, contents: {source: 'data:,hundred'}}]}},
                kernelArguments: [site=100]}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
        save: master
      - expect:
          resource: mc/$(master.spec.configuration.name)
          cel: object.spec.kernelArguments == ["site=10", "site=100", "site=9", "systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\"",
            "psi=0"]
      - expect:
          resource: hosts/master-0
          matches:
            files:
              /etc/site.conf: {mode: '0644', contents: nine}
          within: 1h
  custom-pool-after-worker:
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
        - file: 02-99-zz-worker.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 99-zz-worker, labels: {machineconfiguration.openshift.io/role: worker}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/role.conf, mode: 420, contents: {source: 'data:,worker'}}]}},
                kernelArguments: [from=worker]}
        - file: 03-10-infra.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-infra, labels: {machineconfiguration.openshift.io/role: infra}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/role.conf, mode: 420, contents: {source: 'data:,infra'}}]}},
                kernelArguments: [from=infra]}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/worker, conditions: {Updated: 'True'}, within: 1h}
        save: worker
      - expect:
          resource: mc/$(worker.spec.configuration.name)
          cel: object.spec.kernelArguments == ["systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\"", "psi=0", "from=worker"]
      - expect:
          resource: hosts/worker-0
          matches:
            files:
              /etc/role.conf: {mode: '0644', contents: worker}
          within: 1h
      - expect: {resource: mcp/infra, conditions: {Updated: 'True'}, matches: {status: {updatedMachineCount: 1}}, within: 1h}
        save: infra
      - expect:
          resource: mc/$(infra.spec.configuration.name)
          cel: object.spec.kernelArguments.filter(a, a in ["from=infra", "from=worker"]) == ["from=worker", "from=infra"]
      - expect:
          resource: hosts/worker-1
          matches:
            files:
              /etc/role.conf: {mode: '0644', contents: infra}
          within: 1h
  own-registries-conf:
    cluster:
      day0:
        - file: 01-50-master-mirrors.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 50-master-mirrors, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/containers/registries.conf, mode: 420, contents: {source: 'data:,unqualified-search-registries%20%3D%20%5B%22images.example.com%22%5D%0A'}}]}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          matches:
            files:
              /etc/containers/registries.conf: {mode: '0644', contents: "unqualified-search-registries = [\"images.example.com\"]\n"}
          within: 1h
  no-input:
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 00-master}, {name: 00-override-master-generated-crio-default-ulimits},
                  {name: 01-master-container-runtime}, {name: 01-master-kubelet}, {name: 50-master-auto-sizing-disabled}, {name: 97-master-generated-kubelet},
                  {name: 98-master-generated-kubelet}, {name: 99-master-generated-registries}]}}}, within: 1h}
        save: master
      - expect:
          resource: mc/$(master.spec.configuration.name)
          cel: object.spec.kernelArguments == ["systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\"", "psi=0"]
      - expect: {resource: mcp/worker, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 00-override-worker-generated-crio-default-ulimits},
                  {name: 00-worker}, {name: 01-worker-container-runtime}, {name: 01-worker-kubelet}, {name: 50-worker-auto-sizing-disabled}, {
                    name: 97-worker-generated-kubelet}, {name: 98-worker-generated-kubelet}, {name: 99-worker-generated-registries}]}}}, within: 1h}
        save: worker
      - expect:
          resource: mc/$(worker.spec.configuration.name)
          cel: object.spec.kernelArguments == ["systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\"", "psi=0"]
