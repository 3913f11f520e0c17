name: operator/processors
description: >-
  Each kind of processor gets its own kernel arguments and its own parent profile, at Day 0 too, so a single node
  needs no reboot.
tags: [operator]
cluster:
  release: "4.20"
  day0:
    - apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: radio}
      spec:
        cpu: {reserved: "0", isolated: 1-3}
        nodeSelector: {node-role.kubernetes.io/master: ""}
        numa: {topologyPolicy: restricted}
        kernelPageSize: $(kernel)
        hugepages: {defaultHugepagesSize: $(size), pages: [{size: $(size), count: 2, node: 0}]}
    - apiVersion: tuned.openshift.io/v1
      kind: Tuned
      metadata: {name: site, namespace: openshift-cluster-node-tuning-operator}
      spec:
        profile:
          - name: site
            data: |
              [main]
              include=openshift-node-performance-radio
              [bootloader]
              cmdline_site=site=${f:lscpu_check:Vendor ID\:\s*AuthenticAMD:red:Architecture\:\s*x86_64:blue:other}
        recommend: [{profile: site, priority: 18, machineConfigLabels: {machineconfiguration.openshift.io/role: master}}]
components: [node-tuning]
values: {kernel: 4k, size: 1G, resource: hugepages-1Gi, amount: 2Gi}
invariants:
  - always: {resource: hosts, matches: {reboots: 0, failedUnits: {}}}
steps:
  - expect:
      resource: hosts/master-0
      matches: {power: Running, isolatedCpus: 1-3, kernelArguments: $(arguments)}
      cel: "!object.kernelCmdline.contains('$(foreign)')"
      for: 10m
  - expect: {resource: mcp/master, conditions: {Updated: "True"}}
  - expect: {resource: node/master-0, cel: "object.status.allocatable['$(resource)'] == '$(amount)'"}
variants:
  intel:
    cluster: {nodes: [{role: master}]}
    values: {arguments: [intel_iommu=on, iommu=pt, intel_pstate=active, site=blue], foreign: amd}
  amd:
    cluster: {nodes: [{role: master, hardware: {cpuVendor: amd}}]}
    values: {arguments: [iommu=pt, amd_pstate=guided, site=red], foreign: intel}
  arm:
    cluster: {nodes: [{role: master, hardware: {architecture: arm64}}]}
    values: {kernel: 64k, size: 512M, resource: hugepages-512Mi, amount: 1Gi, arguments: [site=other], foreign: pstate}
    steps:
      - expect: {resource: hosts/master-0, matches: {kernelType: 64k-pages, kernelRelease: {regex: 'aarch64\+64k$'}}}
      - apply:
          apiVersion: v1
          kind: Pod
          metadata: {name: radio}
          spec: {containers: [{name: main, image: radio, resources: {limits: {cpu: "1", memory: 1Gi, hugepages-512Mi: 1Gi}}}]}
      - expect: {resource: podresources/radio, matches: {containers: [{exclusive: true, memoryNumaNodes: [0]}]}}
