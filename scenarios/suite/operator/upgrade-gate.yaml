name: operator/upgrade-gate
description: >-
  During an update, the operator reports its new version only when every agent has it, and leaves PerformanceProfiles
  alone until then, so that no new TuneD profile reaches an old agent.
tags: [operator]
cluster: {release: "4.15.2", day0: ../tuning/manifests/cgroup-v1.yaml}
components: [node-tuning]
values: {own: openshift-cluster-node-tuning-operator}
invariants:
  - always: {resource: co/node-tuning, conditions: {Available: "True", Degraded: "False"}}
steps:
  - patch: {resource: mcp, with: {spec: {paused: true}}}
variants:
  single-node:
    cluster: {topology: sno}
    steps:
      - name: an operator that stands back holds up no update, but its agents stay old
        patch: {resource: tuned/default, namespace: $(own), with: {spec: {managementState: Unmanaged}}}
      - upgrade: 4.16.0
      - expect:
          resource: co/node-tuning
          matches: {status: {versions: [{name: operator, version: 4.16.0}, {name: openshift-tuned, version: 4.15.2}]}}
          within: 1h
      - apply: manifests/master-profile.yaml
      - expect: {resource: performanceprofile/small, matches: {metadata: {finalizers: []}, status: {conditions: []}}, within: 0s, for: 5m}

      - fault: {type: error, component: node-tuning, resource: daemonsets, times: 3}
      - patch: {resource: tuned/default, namespace: $(own), with: {spec: {managementState: Managed}}}
      - expect: &working
          resource: co/node-tuning
          conditions: {Progressing: {status: "True", reason: Reconciling, message: Working towards "4.16.0"}}
          matches: {status: {versions: [{name: openshift-tuned, version: 4.15.2}]}}
      - expect: &done
          resource: co/node-tuning
          conditions: {Progressing: "False"}
          matches: {status: {versions: [{name: operator, version: 4.16.0}, {name: openshift-tuned, version: 4.16.0}]}}
          within: 30m
      - expect: &agents
          resource: pods
          namespace: $(own)
          selector: openshift-app=tuned
          matches: {spec: {containers: [{env: [{name: RELEASE_VERSION, value: 4.16.0}]}]}}
          within: 1s
      - expect: {resource: performanceprofile/small, conditions: {Available: "True"}}
  node-down:
    cluster: {nodes: [{role: master}, {role: worker, count: 2}]}
    needs: [virtual-time]
    steps:
      - name: the old agent of a node without power cannot be replaced
        fault: {type: powerLoss, node: worker-1, for: 30m}
      - upgrade: 4.16.0
      - expect: {<<: *working, within: 15m}
      - expect: {resource: co/node-tuning, matches: {status: {versions: [{name: operator, version: 4.15.2}]}}, within: 0s, for: 10m}
      - expect: *done
      - expect: *agents
