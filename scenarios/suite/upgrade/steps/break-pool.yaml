- apply:
    apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfig
    metadata: {name: 60-bad, labels: {machineconfiguration.openshift.io/role: $(pool)}}
    spec: {kernelType: fastest}
- expect: {resource: mcp/$(pool), conditions: {Degraded: "True"}}
