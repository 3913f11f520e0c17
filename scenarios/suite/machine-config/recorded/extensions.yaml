# Right: extensions at Day 0. The values were recorded from `machine-config-controller bootstrap`,
# openshift/machine-config-operator release-4.20, commit afed09939d80d86cafd38e9f733cc49ed16af092, with the default feature gates.
name: machine-config/recorded/extensions
tags: [machine-config, recorded]
cluster: {release: '4.20'}
steps:
  - install: {}
variants:
  joined-with-repeats:
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}}, extensions: [usbguard, sysstat]}
        - file: 02-20-b.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 20-b, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}}, extensions: [kerberos, usbguard]}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
        save: master
      - expect:
          resource: mc/$(master.spec.configuration.name)
          cel: object.spec.extensions == ["usbguard", "sysstat", "kerberos", "usbguard"]
  unknown:
    description: 'Refused: invalid extensions found: [htop]'
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}}, extensions: [usbguard, htop]}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: 'invalid extensions found: \[htop\]'}}}
  unknown-without-config:
    cluster:
      topology: compact
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: worker}}
              spec: {extensions: [htop]}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/worker, conditions: {Updated: 'True'}, within: 1h}
        save: worker
      - expect:
          resource: mc/$(worker.spec.configuration.name)
          cel: object.spec.extensions == ["htop"]
  kernel-devel-on-realtime:
    description: 'Refused: installing kernel-devel extension is not supported with kernelType: realtime'
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {extensions: [kernel-devel]}
        - file: 02-20-b.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 20-b, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {kernelType: realtime}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: 'kernel-devel extension is not supported with kernelType: realtime'}}}
