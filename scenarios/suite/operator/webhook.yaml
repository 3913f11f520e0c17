name: operator/webhook
description: The webhook names each fault of a profile, admits what is right, and lets a bad profile that got in be deleted.
tags: [operator]
cluster: {release: "4.16", topology: sno, day0: ../tuning/manifests/cgroup-v1.yaml}
components: [node-tuning]
values: {it: performanceprofile/performance}
steps:
  # No pool takes this profile, so no change to it reaches a node.
  - apply: ../tuning/manifests/cnf-profile.yaml
  - expect: {resource: $(it), matches: {metadata: {finalizers: [foreground-deletion]}}}

  - patch: {resource: $(it), with: {spec: {cpu: {reserved: ""}}}}
    rejected:
      code: 422
      message: 'PerformanceProfile.performance.openshift.io "performance" is invalid: spec.cpu.reserved: Invalid value: ""'
  - patch: {resource: $(it), with: {spec: {cpu: {isolated: ""}}}}
    rejected: {code: 422, message: "spec.cpu.isolated: Invalid value"}
  - patch: {resource: $(it), with: {spec: {cpu: {isolated: 3-1}}}}
    rejected: {code: 422, message: spec.cpu.isolated is not a cpuset}
  - patch: {resource: $(it), with: {spec: {cpu: {reserved: a, offlined: b, shared: c}}}}
    rejected: {code: 422, message: {regex: reserved is not a cpuset.*offlined is not a cpuset.*shared is not a cpuset}}
  - patch: {resource: $(it), with: {spec: {cpu: {offlined: 2-3}}}}
    rejected: {code: 422, message: "isolated CPUs must not also be offlined: 2"}
  - patch: {resource: $(it), with: {spec: {cpu: {shared: "1"}}}}
    rejected: {code: 422, message: "reserved CPUs must not also be shared: 1"}

  - patch: {resource: $(it), with: {spec: {nodeSelector: {example.com/second: ""}}}}
    rejected: {code: 422, message: {regex: "spec.nodeSelector: .* one label at most"}}
  - patch: {resource: $(it), with: {spec: {machineConfigLabel: {a: "", b: "", c: ""}}}}
    rejected: {code: 422, message: {regex: "spec.machineConfigLabel: .* one label at most"}}
  - patch: {resource: $(it), with: {spec: {machineConfigPoolSelector: {second: ""}}}}
    rejected: {code: 422, message: {regex: "spec.machineConfigPoolSelector: .* one label at most"}}
  - patch: {resource: $(it), with: {spec: {nodeSelector: {node-role.kubernetes.io/worker-cnf: null, radio: ""}}}}
    rejected: {code: 422, message: must be domain/role}
  - patch: {resource: $(it), with: {spec: {nodeSelector: {node-role.kubernetes.io/worker-cnf: null, a/b/c: ""}}}}
    rejected: {code: 422, message: must be domain/role}

  - patch: {resource: $(it), with: {spec: {hugepages: {defaultHugepagesSize: 4M}}}}
    rejected: {code: 422, message: spec.hugepages.defaultHugepagesSize}
  - patch: {resource: $(it), with: {spec: {hugepages: {pages: [{size: 1G, count: 1}, {size: 1G, count: 2}]}}}}
    rejected: {code: 422, message: more than once without a NUMA node}
  - patch: {resource: $(it), with: {spec: {hugepages: {pages: [{size: 2M, count: 1, node: 1}, {size: 2M, count: 2, node: 1}]}}}}
    rejected: {code: 422, message: more than once for NUMA node 1}
  - patch: {resource: $(it), with: {spec: {numa: {topologyPolicy: strict}}}}
    rejected: {code: 422, message: spec.numa.topologyPolicy}

  - patch: {resource: $(it), with: {spec: {net: {devices: [{interfaceName: ""}]}}}}
    rejected: {code: 422, message: interfaceName must not be empty}
  - name: all faults come in one answer
    patch: {resource: $(it), with: {spec: {net: {devices: [{vendorID: "8086"}, {vendorID: "0x12345"}, {vendorID: "0x1", deviceID: "0xg"}]}}}}
    rejected: {code: 422, message: {regex: '"8086": vendorID must be .*"0x12345": vendorID must be .*"0xg": deviceID must be'}}
  - patch: {resource: $(it), with: {spec: {net: {devices: [{deviceID: "0x1592"}]}}}}
    rejected: {code: 422, message: a deviceID needs its vendorID}

  - patch: {resource: $(it), with: {spec: {realTimeKernel: {enabled: true}, workloadHints: {realTime: false}}}}
    rejected: {code: 422, message: spec.workloadHints.realTime}
  - patch: {resource: $(it), with: {spec: {workloadHints: {highPowerConsumption: true, perPodPowerManagement: true}}}}
    rejected: {code: 422, message: spec.workloadHints.HighPowerConsumption}
  - patch: {resource: $(it), with: {spec: {workloadHints: {mixedCpus: true}}}}
    rejected: {code: 422, message: spec.workloadHints.MixedCpus}
  - patch: {resource: $(it), with: {spec: {cpu: {shared: ""}, workloadHints: {mixedCpus: true}}}}
    rejected: {code: 422, message: spec.workloadHints.MixedCpus}

  - name: what comes close to those faults is admitted
    patch:
      resource: $(it)
      with:
        spec:
          cpu: {offlined: "", shared: "3"}
          nodeSelector: {node-role.kubernetes.io/worker-cnf: null, radio: ""}
          machineConfigLabel: {team: radio}
          hugepages: {defaultHugepagesSize: 2M, pages: [{size: 2M, count: 1}, {size: 2M, count: 1, node: 0}, {size: 2M, count: 1, node: 1}]}
          numa: {topologyPolicy: none}
          net: {devices: [{interfaceName: eno1}, {vendorID: "0x1"}, {vendorID: "0x15B3", deviceID: "0x101d"}]}
          realTimeKernel: {enabled: true}
          workloadHints: {realTime: true, highPowerConsumption: true, perPodPowerManagement: false, mixedCpus: true}
  - patch: {resource: $(it), with: {spec: {numa: {topologyPolicy: best-effort}}}}

  - name: a webhook that cannot see the other profiles admits none
    fault: {type: error, component: node-tuning, resource: performanceprofiles, verb: list}
  - patch: {resource: $(it), with: {spec: {numa: null}}}
    rejected: {code: 500, message: listing the other profiles}

  - name: the operator has written its last status, which cannot meet the next fault
    expect: {resource: $(it), conditions: {Degraded: {message: {regex: '"radio="$'}}}, for: 10s}
  - fault: {type: webhookTimeout, times: 1}
  - create:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: garbage}
      spec: {cpu: {reserved: garbage, isolated: "1"}, nodeSelector: {node-role.kubernetes.io/master: ""}}
  - expect:
      resource: performanceprofile/garbage
      conditions: {Degraded: {status: "True", reason: ComponentCreationFailed, message: {regex: ^spec.cpu.reserved}}}
  - delete: performanceprofile/garbage
