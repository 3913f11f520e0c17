name: explore/first-render
description: >-
  The cluster must render the very config that its masters were installed with, however late one of the controllers is.
tags: [explore]
cluster:
  release: "4.16"
  topology: compact
  day0: ../day0/manifests/performance_profile_dpdk.yaml
components: [node-tuning]
steps:
  - install: {}
variants:
  late-kubelet-config:
    invariants:
      - never: {resource: mcp/master, conditions: {Degraded: "True"}}
    steps:
      - fault: {type: latency, component: machine-config, resource: kubeletconfigs, by: 30s}
      - expect: {resource: install, matches: {phase: Complete}, within: 2h}
  crash-between-pools:
    needs: [virtual-time]
    invariants:
      - never: {resource: mcp/master, conditions: {Degraded: "True"}}
    steps:
      - name: one pool has been rendered, and the other not
        fault: {type: crashBeforeWrite, component: machine-config, resource: machineconfigs, nth: 15}
      - expect: {resource: install, matches: {phase: Complete}, within: 2h}
  stale-pools:
    needs: [virtual-time]
    invariants:
      - never: {resource: mcp/master, conditions: {Degraded: "True"}}
    steps:
      - fault: {type: staleList, component: machine-config-controller, resource: machineconfigpools}
      - fault: {type: latency, component: machine-config-controller, resource: machineconfigpools, verb: watch, by: 30s}
      - expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - name: it was never refused for lack of a pool
        expect: {resource: kubeletconfig/performance-dpdk, cel: 'object.status.conditions.map(it, it.type) == ["Success"]'}
  late-daemons:
    steps:
      - fault: {type: latency, component: machine-config, resource: nodes, by: 30s, times: 6}
      - expect: {resource: mc/50-nto-master, within: 1h}
      - name: the kernel arguments waited until every master had said what it runs
        expect:
          resource: nodes
          count: 3
          cel: '"machineconfiguration.openshift.io/currentConfig" in object.metadata.annotations'
          within: 0s
