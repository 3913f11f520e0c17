# Right: files that clash or are invalid at Day 0. The values were recorded from `machine-config-controller bootstrap`,
# openshift/machine-config-operator release-4.20, commit afed09939d80d86cafd38e9f733cc49ed16af092, with the default feature gates.
name: machine-config/recorded/files
tags: [machine-config, recorded]
cluster: {release: '4.20'}
steps:
  - install: {}
variants:
  later-entry-inherits-mode:
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/token, mode: 384, contents: {source: 'data:,old'}}]}}}
        - file: 02-20-b.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 20-b, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/token, contents: {source: 'data:,new'}}]}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          matches:
            files:
              /etc/token: {mode: '0600', contents: new}
          within: 1h
  plain-over-gzip:
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/banner, mode: 420, contents: {compression: gzip, source: 'data:;base64,H4sIAAAAAAACAytITM5OTeECAEPgQS8HAAAA'}}]}}}
        - file: 02-20-b.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 20-b, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/banner, mode: 420, contents: {source: 'data:,plain%0A'}}]}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          matches:
            files:
              /etc/banner: {mode: '0644', contents: "plain\n"}
          within: 1h
  path-twice-in-one-config:
    description: 'Refused: parsing Ignition config spec v3 failed with error: config is not valid Report: error at $.storage.files.1: duplicate
      entry defined'
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/twice, mode: 420, contents: {source: 'data:,a'}}, {path: /etc/twice,
                        mode: 420, contents: {source: 'data:,b'}}]}}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: duplicate entry defined}}}
  decimal-mode-v3.2:
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/motd.d/site, mode: 644, contents: {source: 'data:,hello'}}]}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          matches:
            files:
              /etc/motd.d/site: {mode: '0204', contents: hello}
          within: 1h
  decimal-mode-v3.4:
    description: 'Refused: invalid mode 01204 for /etc/motd.d/site, cannot exceed 0777'
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.4.0}, storage: {files: [{path: /etc/motd.d/site, mode: 644, contents: {source: 'data:,hello'}}]}}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: 'invalid mode 01204 for /etc/motd\.d/site, cannot exceed 0777'}}}
  decimal-mode-v3.5:
    description: 'Refused: invalid mode 01204 for /etc/motd.d/site, cannot exceed 0777'
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.5.0}, storage: {files: [{path: /etc/motd.d/site, mode: 644, contents: {source: 'data:,hello'}}]}}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: 'invalid mode 01204 for /etc/motd\.d/site, cannot exceed 0777'}}}
  relative-path:
    description: 'Refused: parsing Ignition config spec v3 failed with error: config is not valid Report: error at $.storage.files.0.path: path
      not absolute'
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: etc/site.conf, mode: 420, contents: {source: 'data:,x'}}]}}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: path not absolute}}}
  overwrite-without-contents:
    description: 'Refused: parsing Ignition config spec v3 failed with error: config is not valid Report: error at $.storage.files.0.overwrite:
      overwrite must be false if source is unspecified'
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/flag, mode: 420, overwrite: true}]}}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: overwrite must be false if source is unspecified}}}
