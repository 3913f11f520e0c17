name: day0/duplicate-pool-with-profile
description: >-
  With a hand-written master pool and a profile, bootstrap renders the pool's cgroup arguments twice and the cluster
  once, so the hashes differ.
  See https://issues.redhat.com/browse/OCPBUGS-18640
tags: [day0]
cluster:
  release: "4.15.0-rc.0"
  day0: [manifests/master_pool.yaml, manifests/performance_profile_dpdk.yaml]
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
      - include: steps/masters-are-tuned.yaml
  compact-deduplicated:
    cluster: {topology: compact, quirks: {duplicate-pool-render: false}}
    values: {masters: 3}
    steps: *installed
