name: outside
description: The operator and its webhook run as a process. No agent does, so there are no kernel arguments.
cluster: {release: 4.16.0, topology: sno}
components:
  - command:
      - ./node-tuning
      - operator
      - --webhook-address=$$(KUBESTAGE_WEBHOOK_HOST):$$(KUBESTAGE_WEBHOOK_PORT)
      - --webhook-cert-dir=$$(KUBESTAGE_WEBHOOK_CERT_DIR)
    env: {RELEASE_VERSION: 4.16.0, CLUSTER_NODE_TUNED_IMAGE: agent}
    manifests: install.yaml
steps:
  - apply:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: small}
      spec:
        cpu: {reserved: "0", isolated: "1-3"}
        nodeSelector: {node-role.kubernetes.io/master: ""}
  - patch: {resource: performanceprofile/small, with: {spec: {cpu: {reserved: "0-1"}}}}
    rejected: {code: 422, message: spec.cpu}
  - expect: {resource: nodes, matches: {status: {allocatable: {cpu: "3"}}}, within: 15m}
  - fault: {type: crash, component: node-tuning}
  - delete: runtimeclass/performance-small
  - expect: {resource: runtimeclass/performance-small, within: 1m}
