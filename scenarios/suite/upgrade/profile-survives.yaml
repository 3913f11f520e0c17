name: upgrade/profile-survives
description: A profile survives an update from 4.14 to 4.15, which reboots each node once, and one of a pool at a time.
tags: [upgrade]
cluster: {release: "4.14"}
components: [node-tuning]
values: {version: 4.15.2}
invariants:
  - always: {resource: mcp, cel: "object.status.unavailableMachineCount <= 1"}
  - never: {resource: mcp, conditions: {Degraded: "True"}}
steps:
  - name: pausing makes the profile cost exactly one reboot
    patch: {resource: mcp/worker, with: {spec: {paused: true}}}
  - apply: ../tuning/manifests/worker-profile.yaml
  - expect: {resource: mcp/worker, matches: {spec: {configuration: {source: [{name: 50-nto-worker}]}}}}
  - patch: {resource: mcp/worker, with: {spec: {paused: false}}}
  - expect: {resource: hosts, count: 6, matches: {reboots: 1, power: Running}, within: 1h}
  - expect: {resource: mcp, conditions: {Updated: "True"}}

  - upgrade: $(version)
  - include: steps/completes.yaml
  - expect: {resource: hosts, count: 6, matches: {reboots: 2, cgroupMode: v1}, for: 15m}
  - expect: {resource: hosts, selector: node-role.kubernetes.io/worker, count: 3, matches: {isolatedCpus: 2-3}, for: 1m}
  - expect:
      resource: nodes
      selector: node-role.kubernetes.io/worker
      matches: {status: {allocatable: {cpu: "2"}, nodeInfo: {kubeletVersion: v1.28.7}}}
  - expect: {resource: performanceprofile/performance, conditions: {Available: "True"}, for: 1m}
