# Right: kernel arguments, the kernel type and the cgroup mode at Day 0. The values were recorded from `machine-config-controller bootstrap`,
# openshift/machine-config-operator release-4.20, commit afed09939d80d86cafd38e9f733cc49ed16af092, with the default feature gates.
name: machine-config/recorded/kernel
tags: [machine-config, recorded]
cluster: {release: '4.20'}
steps:
  - install: {}
variants:
  repeats-and-spaces:
    cluster:
      day0:
        - file: 01-05-early.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 05-early, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {kernelArguments: [audit=1, console=tty0 console=ttyS0]}
        - file: 02-99-late.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 99-late, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {kernelArguments: [audit=1, quiet]}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
        save: master
      - expect:
          resource: mc/$(master.spec.configuration.name)
          cel: object.spec.kernelArguments == ["audit=1", "console=tty0 console=ttyS0", "systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\"",
            "psi=0", "audit=1", "quiet"]
  realtime-beats-later-default:
    cluster:
      day0:
        - file: 01-10-rt.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-rt, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {kernelType: realtime}
        - file: 02-90-plain.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 90-plain, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {kernelType: default}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
        save: master
      - expect:
          resource: mc/$(master.spec.configuration.name)
          matches: {spec: {kernelType: realtime}}
  unknown-type:
    description: 'Refused: kernelType=lowlatency is invalid'
    cluster:
      day0:
        - file: 01-10-kernel.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-kernel, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {kernelType: lowlatency}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: kernelType=lowlatency is invalid}}}
  cgroup-v1:
    description: 'Refused: unknown cgroup mode found v1, failed to update the machine config resource'
    cluster:
      day0:
        - file: 01-cluster.yaml
          objects:
            - apiVersion: config.openshift.io/v1
              kind: Node
              metadata: {name: cluster}
              spec: {cgroupMode: v1}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: unknown cgroup mode}}}
