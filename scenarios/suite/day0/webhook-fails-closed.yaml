name: day0/webhook-fails-closed
description: >-
  On a single node, creating the profile needs the webhook's pod, the pod needs the reboot, and the reboot needs the
  profile. A webhook that fails open breaks the circle.
  See https://github.com/openshift/cluster-node-tuning-operator/pull/933
tags: [day0]
cluster:
  release: "4.15.0-rc.0"
  topology: sno
  day0: manifests/performance_profile_dpdk.yaml
  quirks: {invented-owner-uid: false, duplicate-pool-render: false, no-bootcmd-render: false}
components: [node-tuning]
values: {masters: 1}
steps:
  - install: {}
variants:
  deadlock:
    tags: [webhook-fails-closed]
    invariants:
      - never: {resource: hosts, matches: {power: Booting}}
    steps:
      - expect:
          resource: install
          log: >-
            ^"performance_profile_dpdk.yaml": failed to create performanceprofiles.v2.performance.openshift.io/dpdk -n :
            Internal error occurred: failed calling webhook "vwb.performance.openshift.io": .*
            no endpoints available for service "performance-addon-operator-service"$
          within: 10m
      - expect:
          resource: install
          matches: {phase: Failed, bootstrapComplete: false, message: {regex: ^timed out creating manifests}}
          within: 2h
  failure-policy-ignore:
    components:
      - name: node-tuning
        patches:
          - resource: validatingwebhookconfigurations/performance-addon-operator
            with: [{op: replace, path: /webhooks/0/failurePolicy, value: Ignore}]
    steps:
      - include: steps/installs.yaml
      - include: steps/masters-are-tuned.yaml
