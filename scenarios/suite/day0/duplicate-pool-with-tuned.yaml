name: day0/duplicate-pool-with-tuned
description: >-
  With a hand-written master pool and a Tuned alone, bootstrap renders the pool's cgroup arguments twice and the cluster
  once, so the hashes differ.
  See https://issues.redhat.com/browse/OCPBUGS-18640
tags: [day0]
cluster:
  release: "4.15.0-rc.0"
  day0: [manifests/master_pool.yaml, manifests/tuned_hugepages.yaml]
  quirks: {webhook-fails-closed: false, invented-owner-uid: false, no-bootcmd-render: false}
components: [node-tuning]
steps:
  - install: {}
variants:
  sno:
    tags: [duplicate-pool-render]
    cluster: {topology: sno}
    values: {masters: 1}
    steps: &degraded
      - include: steps/masters-stay-degraded.yaml
  compact:
    tags: [duplicate-pool-render]
    cluster: {topology: compact}
    values: {masters: 3}
    steps: *degraded
  sno-deduplicated:
    cluster: {topology: sno, quirks: {duplicate-pool-render: false}}
    values: {masters: 1}
    steps: &installed
      - include: steps/installs.yaml
      - expect: {resource: nodes, count: $(masters), matches: {status: {allocatable: {hugepages-2Mi: 64Mi}}}, within: 1h}
  compact-deduplicated:
    cluster: {topology: compact, quirks: {duplicate-pool-render: false}}
    values: {masters: 3}
    steps: *installed
