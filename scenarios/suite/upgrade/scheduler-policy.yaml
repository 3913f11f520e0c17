name: upgrade/scheduler-policy
description: >-
  4.10 has no scheduler policies, so 4.9 must not be upgraded while one is set. It took four builds to get that right.
  https://bugzilla.redhat.com/show_bug.cgi?id=2037665
tags: [upgrade]
components: [node-tuning]
values: {next: 4.10.0-0.nightly-2022-01-25-023600}
invariants:
  - always: {resource: clusterversion/version, conditions: {Available: "True"}}
steps:
  - include: steps/set-policy.yaml
variants:
  no-gate:
    tags: [no-policy-gate]
    cluster: {release: "4.9.0"}
    values: {next: 4.10.0-0.nightly-2022-01-05-181126, version: 4.10.0-0.nightly-2022-01-05-181126}
    steps:
      - include: steps/schedulers-restart.yaml
      - sleep: 5m
      - upgrade: $(next)
      - include: steps/scheduler-crash-loops.yaml
      - name: clearing the field frees the update
        patch: {resource: scheduler/cluster, with: {spec: {policy: {name: ""}}}}
      - include: steps/completes.yaml

  gate-sticks:
    tags: [policy-gate-sticks]
    cluster: {release: 4.9.0-0.nightly-2022-01-21-203405}
    steps:
      - include: steps/gate-shows.yaml
      - patch: {resource: scheduler/cluster, with: {spec: {policy: {name: ""}}}}
      - settle: {}
      - sleep: 15m
      - upgrade: $(next)
      - include: steps/is-refused.yaml

  gate-flickers:
    tags: [policy-gate-flickers]
    cluster: {release: 4.9.0-0.nightly-2022-01-24-212243}
    steps:
      - expect: {resource: kubescheduler/cluster, conditions: {PolicyUpgradeable: "False"}}
      - expect:
          resource: kubescheduler/cluster
          cel: object.status.conditions.all(condition, condition.type != "PolicyUpgradeable")
          within: 5s
          for: 10m
      - upgrade: $(next)
      - include: steps/scheduler-crash-loops.yaml

  fixed-nightly:
    cluster: {release: 4.9.0-0.nightly-2022-01-27-035211}
    steps: &fixed
      - include: steps/gate-shows.yaml
      - name: a z-stream update passes the gate
        upgrade: 4.9.21
      - include: steps/completes.yaml
        values: {version: 4.9.21}
      - include: steps/gate-shows.yaml
      - upgrade: $(next)
      - include: steps/is-refused.yaml
      - name: clearing the field lifts the gate, and the update starts by itself
        patch: {resource: scheduler/cluster, with: {spec: {policy: {name: ""}}}}
      - include: steps/completes.yaml
        values: {version: $(next)}
      - expect: {resource: hosts, count: 6, matches: {reboots: 2}}

  fixed:
    tags: [headline]
    cluster: {release: "4.9.19"}
    values: {next: 4.10.0}
    steps: *fixed

  forced:
    cluster: {release: "4.9.19"}
    values: {next: 4.10.0}
    steps:
      - include: steps/gate-shows.yaml
      - upgrade: {to: $(next), force: true}
      - expect: {resource: events, where: {matches: {reason: PreconditionsForced}}}
      - include: steps/scheduler-crash-loops.yaml
