name: nodes/broken-kubelet-unit
description: A MachineConfig that keeps the kubelet from starting takes one node down, and holds its pool there.
tags: [nodes]
cluster: {nodes: [{role: master}, {role: worker, count: 2}]}
steps:
  - apply:
      apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfig
      metadata: {name: 99-site, labels: {machineconfiguration.openshift.io/role: worker}}
      spec: {config: {ignition: {version: 3.2.0}, systemd: {units: [$(unit)]}}}
  - expect:
      resource: hosts
      where: {matches: {power: Running, failedUnits: {kubelet.service: {regex: $(cause)}}}}
      count: 1
      within: 30m
  - expect: {resource: nodes, where: {conditions: {Ready: Unknown}}, count: 1, for: 20m}
  - expect: {resource: mcp/worker, matches: {status: {updatedMachineCount: 0, unavailableMachineCount: 1}}}
variants:
  masked:
    values: {unit: {name: kubelet.service, mask: true}, cause: kubelet.service is masked}
  disabled:
    values: {unit: {name: kubelet.service, enabled: false}, cause: disabled}
  missing-script:
    values:
      unit:
        name: site.service
        enabled: true
        contents: "[Unit]\nBefore=kubelet.service\n[Service]\nExecStart=/usr/local/bin/site.sh\n[Install]\nRequiredBy=kubelet.service\n"
      cause: "Dependency failed: site.service"
