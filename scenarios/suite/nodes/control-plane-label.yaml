name: nodes/control-plane-label
description: >-
  A kubelet labels its node only when it registers it, so masters from before 4.12 never got the role control-plane, and
  pods that select it could not run. https://issues.redhat.com/browse/OCPBUGS-58180
tags: [machine-config]
cluster: {topology: sno}
steps:
  - name: the master is as an install of 4.11 left it
    label: {resource: node/master-0, with: {node-role.kubernetes.io/control-plane: null}}
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: agent}
      spec: {nodeSelector: {node-role.kubernetes.io/control-plane: ""}, containers: [{name: main, image: agent}]}
variants:
  bug:
    tags: [no-control-plane-label]
    cluster: {release: "4.19.0"}
    steps:
      - expect: {resource: pod/agent, conditions: {PodScheduled: {status: "False", reason: Unschedulable}}, for: 10m}
      - name: an update to a release with the fix mends the master
        upgrade: 4.19.4
      - expect: {resource: pod/agent, conditions: {PodScheduled: "True"}, within: 30m}
  fixed:
    steps:
      - expect: {resource: pod/agent, conditions: {Ready: "True"}}
