name: nodes/single-node-reboot
description: While the only master reboots, no controller reaches the API server. With three masters they all do.
tags: [nodes]
needs: [virtual-time, emulated-controllers]
images: {web: {}}
steps:
  - reboot: master-0
  - apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: web}}
        template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
variants:
  alone:
    cluster: {topology: sno}
    steps:
      - expect: {resource: replicasets, absent: true, for: 45s, within: 1s}
        waive: [already-held]
      - expect: {resource: deployment/web, conditions: {Available: "True"}, within: 2m}
  one-of-three:
    cluster: {topology: compact}
    steps:
      - expect: {resource: replicasets, count: 1, within: 1s}
