name: tuning/disruption-policy
description: A node disruption policy says what a change needs in place of a reboot.
tags: [tuning, machine-config]
cluster:
  release: "4.17"
  nodes: [{role: master, count: 3}, {role: worker}]
values:
  pool: worker
  config: {storage: {files: [{path: /etc/site/time.conf, contents: {source: "data:,a"}}]}}
variants:
  restart:
    values:
      policy: {files: [{path: /etc/site, actions: [{type: Restart, restart: {serviceName: chronyd.service}}]}]}
    invariants:
      - always: {resource: hosts, matches: {reboots: 0}}
      - never: {resource: nodes, matches: {spec: {unschedulable: true}}}
    steps:
      - include: steps/change-under-policy.yaml
      - include: steps/pool-updates.yaml
      - expect: {resource: events, where: {matches: {reason: ServiceRestart, message: {regex: chronyd.service was restarted}}}}
  drain-for-a-unit:
    values:
      config: {storage: {files: []}, systemd: {units: [{name: site.service, contents: "[Service]\nExecStart=/bin/true\n"}]}}
      policy: {units: [{name: site.service, actions: [{type: Drain}, {type: DaemonReload}]}]}
    invariants:
      - always: {resource: hosts, matches: {reboots: 0}}
    steps:
      - include: steps/change-under-policy.yaml
      - expect: {resource: node/worker-0, matches: {spec: {unschedulable: true}}}
      - expect: {resource: mcp/worker, conditions: {Updated: "True", Degraded: "False"}}
  another-path:
    values:
      policy: {files: [{path: /etc/site/time, actions: [{type: None}]}]}
    steps:
      - include: steps/change-under-policy.yaml
      - expect: {resource: hosts/worker-0, matches: {reboots: 1, rebootCause: {regex: /etc/site/time.conf}}, within: 30m}
  no-such-service:
    values:
      policy: {files: [{path: /etc/site, actions: [{type: Reload, reload: {serviceName: clock.service}}]}]}
    steps:
      - include: steps/change-under-policy.yaml
      - expect: {resource: mcp/worker, conditions: {NodeDegraded: {status: "True", message: {regex: reloading clock.service}}}}
      - expect: {resource: events, where: {matches: {reason: FailedServiceReload}}}
      - expect: {resource: hosts/worker-0, matches: {files: {/etc/site/time.conf: null}}, for: 1m}
  invalid:
    steps:
      - patch:
          resource: machineconfiguration/cluster
          with: {spec: {nodeDisruptionPolicy: {sshkey: {actions: [{type: None}, {type: Drain}]}}}}
        rejected: {code: 422, message: None action can only be specified standalone}
      - patch:
          resource: machineconfiguration/cluster
          with: {spec: {nodeDisruptionPolicy: {sshkey: {actions: [{type: Restart}]}}}}
        rejected: {code: 422, message: restart is required when type is Restart}
      - patch:
          resource: machineconfiguration/cluster
          with: {spec: {nodeDisruptionPolicy: {units: [{name: chronyd, actions: [{type: None}]}]}}}
        rejected: {code: 422, message: in service name}
      - patch:
          resource: machineconfiguration/cluster
          with: {spec: {nodeDisruptionPolicy: {sshkey: {actions: [{type: Special}]}}}}
        rejected: {code: 422, message: Unsupported value}
