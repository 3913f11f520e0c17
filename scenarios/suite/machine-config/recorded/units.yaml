# Right: units and drop-ins that clash or are invalid at Day 0. The values were recorded from `machine-config-controller bootstrap`,
# openshift/machine-config-operator release-4.20, commit afed09939d80d86cafd38e9f733cc49ed16af092, with the default feature gates.
name: machine-config/recorded/units
tags: [machine-config, recorded]
cluster: {release: '4.20'}
steps:
  - install: {}
variants:
  drop-ins-join:
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, systemd: {units: [{name: site.service, enabled: true, dropins: [{name: 10-env.conf,
                            contents: "[Service]\nEnvironment=A=1\n"}, {name: 20-env.conf, contents: "[Service]\nEnvironment=B=1\n"}], contents: "[Service]\n\
                          ExecStart=/usr/bin/true\n[Install]\nWantedBy=multi-user.target\n"}]}}}
        - file: 02-20-b.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 20-b, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, systemd: {units: [{name: site.service, dropins: [{name: 20-env.conf, contents: "[Service]\n\
                              Environment=B=2\n"}, {name: 30-env.conf, contents: "[Service]\nEnvironment=C=3\n"}]}]}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
        save: master
      - expect:
          resource: mc/$(master.spec.configuration.name)
          matches: {spec: {config: {systemd: {units: [{contents: "[Service]\nExecStart=/usr/bin/true\n[Install]\nWantedBy=multi-user.target\n",
                      dropins: [{contents: "[Service]\nEnvironment=A=1\n", name: 10-env.conf}, {contents: "[Service]\nEnvironment=B=2\n", name: 20-env.conf},
                        {contents: "[Service]\nEnvironment=C=3\n", name: 30-env.conf}], enabled: true, name: site.service}]}}}}
          cel: object.spec.config.systemd.units.filter(u, u.name == 'site.service').map(u, u.dropins.map(d, d.name)) == [["10-env.conf", "20-env.conf",
            "30-env.conf"]]
  later-disables:
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, systemd: {units: [{name: site.service, enabled: true, contents: "[Service]\nExecStart=/usr/bin/true\n\
                          [Install]\nWantedBy=multi-user.target\n"}]}}}
        - file: 02-20-b.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 20-b, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, systemd: {units: [{name: site.service, enabled: false}]}}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
        save: master
      - expect:
          resource: mc/$(master.spec.configuration.name)
          matches: {spec: {config: {systemd: {units: [{contents: "[Service]\nExecStart=/usr/bin/true\n[Install]\nWantedBy=multi-user.target\n",
                      enabled: false, name: site.service}]}}}}
  name-without-suffix:
    description: 'Refused: parsing Ignition config spec v3 failed with error: config is not valid Report: error at $.systemd.units.0.name: invalid
      systemd unit extension'
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, systemd: {units: [{name: site, enabled: true, contents: "[Service]\nExecStart=/usr/bin/true\n\
                          [Install]\nWantedBy=multi-user.target\n"}]}}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: invalid systemd unit extension}}}
  unparsable-text:
    description: 'Refused: parsing Ignition config spec v3 failed with error: config is not valid Report: error at $.systemd.units.0.contents:
      invalid unit content: unable to find end of section'
    cluster:
      day0:
        - file: 01-10-a.yaml
          objects:
            - apiVersion: machineconfiguration.openshift.io/v1
              kind: MachineConfig
              metadata: {name: 10-a, labels: {machineconfiguration.openshift.io/role: master}}
              spec: {config: {ignition: {version: 3.2.0}, systemd: {units: [{name: site.service, contents: "[Service\nExecStart=/usr/bin/true\n"}]}}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: invalid unit content}}}
