name: nodes/liveness-probe
description: A linked program's liveness probe is really made, so one that points at a closed port gets it restarted.
tags: [nodes]
needs: [virtual-time]
cluster: {release: "4.16", topology: sno}
components:
  - name: node-tuning
    patches:
      - resource: deployment
        with: [{op: add, path: /spec/template/spec/containers/0/livenessProbe, value: {httpGet: {port: 1}, initialDelaySeconds: 600}}]
steps:
  - expect:
      resource: events
      namespace: openshift-cluster-node-tuning-operator
      where: {matches: {reason: Unhealthy, message: {regex: "^Liveness probe failed: .*:1: connect: connection refused$"}}}
      within: 15m
  - expect:
      resource: pods
      namespace: openshift-cluster-node-tuning-operator
      selector: name=cluster-node-tuning-operator
      matches: {status: {containerStatuses: [{restartCount: 1}]}}
