# Right: Ignition versions at Day 0. The values were recorded from `machine-config-controller bootstrap`,
# openshift/machine-config-operator release-4.20, commit afed09939d80d86cafd38e9f733cc49ed16af092, with the default feature gates.
name: machine-config/recorded/ignition
tags: [machine-config, recorded]
cluster: {release: '4.20'}
steps:
  - install: {}
variants:
  v2.2:
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 2.2.0}, storage: {files: [{path: /etc/old.conf, mode: 420, contents: {source: 'data:,two'},
                        filesystem: root}]}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          matches:
            files:
              /etc/old.conf: {mode: '0644', contents: two}
          within: 1h
  written-version:
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.1.0}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
        save: master
      - expect:
          resource: mc/$(master.spec.configuration.name)
          matches: {spec: {config: {ignition: {version: 3.5.0}}}}
  v3.5:
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.5.0}, storage: {files: [{path: /etc/new.conf, mode: 420, contents: {source: 'data:,five'}}]}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          matches:
            files:
              /etc/new.conf: {mode: '0644', contents: five}
          within: 1h
  v3.6:
    description: 'Refused: parsing Ignition config failed: unknown version. Supported spec versions: 2.2,3.0,3.1,3.2,3.3,3.4,3.5'
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.6.0}, storage: {files: [{path: /etc/new.conf, mode: 420, contents: {source: 'data:,six'}}]}}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: unknown version}}}
  misspelt-key:
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.4.0}, storage: {files: [{path: /etc/kept.conf, mode: 420, contents: {source: 'data:,kept'}}]},
                  systemD: {units: []}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          matches:
            files:
              /etc/kept.conf: {mode: '0644', contents: kept}
          within: 1h
