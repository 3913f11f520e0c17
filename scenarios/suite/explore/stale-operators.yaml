name: explore/stale-operators
description: A fault on a watch of one of the platform's programs holds back that one, even within its component.
tags: [explore]
cluster: {release: "4.15.0", topology: sno}
values:
  config:
    apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfig
    metadata: {name: 99-quiet, labels: {machineconfiguration.openshift.io/role: master}}
    spec: {kernelArguments: [quiet]}
steps: []
variants:
  machine-config:
    steps:
      - fault: {type: delayWatch, component: machine-config, resource: machineconfigs, for: 1m}
      - create: $(config)
      - expect: {resource: mcp/master, conditions: {Updating: "False"}, for: 50s, within: 1s}
      - expect: {resource: hosts, matches: {kernelCmdline: {regex: quiet}, reboots: 1}, within: 30m}
  daemon:
    steps:
      - fault: {type: delayWatch, component: machine-config-daemon, resource: nodes, for: 2m}
      - create: $(config)
      - expect: {resource: mcp/master, conditions: {Updating: "True"}, within: 30s}
      - expect:
          resource: nodes
          matches: {metadata: {annotations: {machineconfiguration.openshift.io/state: Done}}}
          for: 80s
          within: 1s
      - expect: {resource: hosts, matches: {kernelCmdline: {regex: quiet}, reboots: 1}, within: 30m}
  daemon-lacks-the-config:
    invariants:
      - never: {resource: mcp/master, conditions: {Degraded: "True"}}
    steps:
      - fault: {type: delayWatch, component: machine-config-daemon, resource: machineconfigs, for: 2m}
      - create: $(config)
      - expect: {resource: mcp/master, conditions: {Updating: "True"}, within: 30s}
      - expect: {resource: hosts, matches: {power: Running}, for: 80s, within: 1s}
      - expect: {resource: hosts, matches: {kernelCmdline: {regex: quiet}, reboots: 1}, within: 30m}
  cluster-version:
    steps:
      - fault: {type: delayWatch, component: cluster-version-operator, resource: clusterversions, for: 1m}
      - upgrade: 4.15.2
      - expect: {resource: clusterversion/version, cel: object.status.observedGeneration < object.metadata.generation, for: 50s, within: 1s}
      - expect: {resource: clusterversion/version, conditions: {Progressing: "True"}}
