name: upgrade/machine-config-waits
description: The ClusterOperator machine-config waits for the masters and for every degraded pool, and degrades only when that wait times out.
tags: [upgrade, machine-config]
needs: [virtual-time]
cluster: {topology: sno}
variants:
  ten-minutes-for-each-master:
    cluster: {topology: compact}
    steps:
      - {include: steps/break-pool.yaml, values: {pool: worker}}
      - expect: {resource: co/machine-config, conditions: {Degraded: "False"}, for: 29m}
      - expect:
          resource: co/machine-config
          conditions:
            Degraded:
              reason: RequiredPoolsFailed
              message: {regex: '^Failed to resync 4.21.0 because: .*error MachineConfigPool worker is not ready, retrying'}
          within: 2m
      - delete: mc/60-bad
      - expect: {resource: co/machine-config, conditions: {Degraded: "False"}}
  ten-minutes-in-all:
    cluster: {release: "4.13", topology: compact}
    steps:
      - {include: steps/break-pool.yaml, values: {pool: master}}
      - expect: {resource: co/machine-config, conditions: {Degraded: {message: {regex: error pool master is not ready}}}, within: 11m}
  degraded-workers-hold-a-z-stream:
    steps:
      - {include: steps/break-pool.yaml, values: {pool: worker}}
      - upgrade: 4.21.1
      - expect: {resource: hosts, matches: {release: 4.21.1}, within: 30m}
      - expect: {resource: co/machine-config, conditions: {Degraded: {message: {regex: '^Unable to apply 4.21.1: '}}}, within: 30m}
      - expect: {resource: clusterversion/version, conditions: {Progressing: {status: "True", message: {regex: 40 minutes on machine-config$}}}}
      - delete: mc/60-bad
      - {include: steps/completes.yaml, values: {version: 4.21.1}}
  paused-masters:
    steps:
      - patch: {resource: mcp/master, with: {spec: {paused: true}}}
      - expect: {resource: co/machine-config, conditions: {Degraded: "False"}, for: 20m}
      - apply:
          apiVersion: machineconfiguration.openshift.io/v1
          kind: MachineConfig
          metadata: {name: 60-quiet, labels: {machineconfiguration.openshift.io/role: master}}
          spec: {kernelArguments: [quiet]}
      - expect: {resource: co/machine-config, conditions: {Degraded: {message: {regex: master is paused and cannot sync}}}, within: 1m}
  paused-masters-in-an-update:
    steps:
      - patch: {resource: mcp/master, with: {spec: {paused: true}}}
      - upgrade: 4.21.1
      - expect: {resource: co/machine-config, conditions: {Progressing: "True", Degraded: "False"}, within: 10m, for: 9m}
      - expect: {resource: co/machine-config, conditions: {Degraded: {message: {regex: has not progressed to latest configuration}}}}
