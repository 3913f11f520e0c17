# Right: ContainerRuntimeConfigs at Day 0. The values were recorded from `machine-config-controller bootstrap`,
# openshift/machine-config-operator release-4.20, commit afed09939d80d86cafd38e9f733cc49ed16af092, with the default feature gates.
name: machine-config/recorded/runtime
tags: [machine-config, recorded]
cluster: {release: '4.20'}
steps:
  - install: {}
variants:
  log-level-and-pids:
    cluster:
      day0:
        - file: 01-tuned.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: ContainerRuntimeConfig
              metadata: {name: tuned}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, containerRuntimeConfig: {
                  logLevel: debug, pidsLimit: 2048}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 99-master-generated-containerruntime}]}}},
          within: 1h}
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/crio/crio.conf.d/01-ctrcfg-logLevel'].contents.matches(r'(?m)\blog_level\s*=\s*"debug"\s')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/crio/crio.conf.d/01-ctrcfg-pidsLimit'].contents.matches(r'(?m)\bpids_limit\s*=\s*2048\s')
          within: 1h
  sizes:
    cluster:
      day0:
        - file: 01-sizes.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: ContainerRuntimeConfig
              metadata: {name: sizes}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, containerRuntimeConfig: {
                  logSizeMax: 50Mi, overlaySize: 8G}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, matches: {spec: {configuration: {source: [{name: 99-master-generated-containerruntime}]}}},
          within: 1h}
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/storage.conf'].contents.matches(r'(?m)\bsize\s*=\s*"8G"\s')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/crio/crio.conf.d/01-ctrcfg-logSizeMax'].contents.matches(r'(?m)\blog_size_max\s*=\s*52428800\s')
          within: 1h
  few-pids:
    description: 'Refused: invalid PidsLimit 10'
    cluster:
      day0:
        - file: 01-few.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: ContainerRuntimeConfig
              metadata: {name: few}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, containerRuntimeConfig: {
                  pidsLimit: 10}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: invalid PidsLimit 10}}}
  two-for-one-pool:
    description: 'Refused: could not marshal container runtime ignition: Error found multiple ContainerConfig targeting MachineConfigPool master.
      Please apply only one ContainerConfig manifest for each pool during installation'
    cluster:
      day0:
        - file: 01-first.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: ContainerRuntimeConfig
              metadata: {name: first}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, containerRuntimeConfig: {
                  logLevel: info}}
        - file: 02-second.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: ContainerRuntimeConfig
              metadata: {name: second}
              spec: {machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, containerRuntimeConfig: {
                  pidsLimit: 4096}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: multiple ContainerConfig targeting MachineConfigPool master}}}
