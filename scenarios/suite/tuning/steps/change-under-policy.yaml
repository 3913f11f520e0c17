# Sets the node disruption policy $(policy), and then gives the workers the Ignition config $(config).
- patch: {resource: machineconfiguration/cluster, with: {spec: {nodeDisruptionPolicy: $(policy)}}}
- expect: {resource: machineconfiguration/cluster, matches: {status: {observedGeneration: 2}}}
- apply:
    apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfig
    metadata: {name: 60-site, labels: {machineconfiguration.openshift.io/role: worker}}
    spec: {config: {ignition: {version: 3.2.0}}}
- patch: {resource: mc/60-site, with: {spec: {config: $(config)}}}
