# The masters booted on a config that the cluster never renders, so none can be moved off it.
- expect:
    resource: nodes
    count: $(masters)
    matches:
      metadata:
        annotations:
          machineconfiguration.openshift.io/state: Degraded
          machineconfiguration.openshift.io/reason: {regex: '"rendered-master-[0-9a-f]{32}" not found$'}
    within: 1h
- expect:
    resource: nodes/master-0
  save: master
- name: the cluster rendered another hash
  expect:
    resource: mcp/master
    cel: >-
      object.spec.configuration.name.startsWith("rendered-master-") &&
      object.spec.configuration.name != "$(master.metadata.annotations['machineconfiguration.openshift.io/currentConfig'])"
- expect:
    resource: pods
    namespace: openshift-machine-config-operator
    where: {log: No nodes available for updates}
- expect: {resource: install, matches: {phase: Failed, message: {regex: machine-config}}, within: 2h}
- expect:
    resource: mcp/master
    conditions: {Degraded: "True", Updated: "False"}
    matches: {status: {updatedMachineCount: 0, degradedMachineCount: $(masters)}}
- expect: {resource: hosts, count: $(masters), matches: {reboots: 0}}
