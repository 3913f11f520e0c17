name: day0/as-reported
description: >-
  With a hand-written master pool and a profile, 4.15.0-rc.0 finishes installing on neither topology.
  The manifests are those of a public report that follows on from https://issues.redhat.com/browse/OCPBUGS-18640
tags: [day0]
cluster:
  release: "4.15.0-rc.0"
  day0: [manifests/master_pool.yaml, manifests/performance_profile_dpdk.yaml]
components: [node-tuning]
invariants:
  - never: {resource: install, matches: {phase: Complete}}
steps:
  - install: {}
variants:
  sno:
    cluster: {topology: sno}
    steps:
      - expect:
          resource: install
          matches: {phase: Failed, message: {regex: no endpoints available for service}}
          within: 2h
  compact:
    cluster: {topology: compact}
    values: {masters: 3}
    steps:
      - expect: {resource: kubeletconfig/performance-dpdk, within: 10m}
      - expect: {resource: kubeletconfig/performance-dpdk, absent: true, within: 10m}
      - include: steps/masters-stay-degraded.yaml
