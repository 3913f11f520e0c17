name: upgrade/refusal-withdrawn
description: On 4.9 a refused update enters the history, and withdrawing it returns the cluster to rest.
tags: [upgrade]
cluster: {release: "4.9.19", topology: sno}
invariants:
  - always: {resource: hosts, matches: {reboots: 0}}
steps:
  - include: steps/set-policy.yaml
  - include: steps/gate-shows.yaml
  - upgrade: "4.10"
  - expect: {resource: clusterversion/version, conditions: {Failing: "True"}, matches: {status: {desired: {version: 4.10.0}}}}
  - patch: {resource: clusterversion/version, with: {spec: {desiredUpdate: null}}}
  - expect:
      resource: clusterversion/version
      conditions: {Failing: "False", Progressing: "False"}
      cel: >-
        object.status.history.map(entry, entry.version + " " + entry.state) ==
        ["4.9.19 Completed", "4.10.0 Partial", "4.9.19 Completed"]
