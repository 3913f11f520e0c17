name: tuning/paused-pool
description: On a paused pool, the switch to cgroup v1, the profile and its kernel arguments share one reboot.
tags: [tuning]
cluster: {release: "4.15.2"}
components: [node-tuning]
steps:
  - patch: {resource: mcp/worker, with: {spec: {paused: true}}}
  - apply: manifests/worker-profile.yaml
  - expect:
      resource: mcp/worker
      conditions: {Updated: "False", Updating: {status: "False", message: {regex: ^Pool is paused}}}
      matches: {spec: {configuration: {source: [{name: 50-nto-worker}, {name: 50-performance-performance}]}}}
  - expect: {resource: hosts, selector: node-role.kubernetes.io/worker, count: 3, matches: {reboots: 0}, for: 30m}
  - patch: {resource: mcp/worker, with: {spec: {paused: false}}}
  - include: steps/workers-are-tuned.yaml
  - name: the masters rebooted too, for the cgroup mode
    expect: {resource: hosts, count: 6, matches: {reboots: 1, cgroupMode: v1}, for: 10m}
