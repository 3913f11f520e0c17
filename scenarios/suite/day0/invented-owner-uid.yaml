name: day0/invented-owner-uid
description: >-
  The objects rendered for a profile name it as their owner by a UID that it never gets, so the garbage collector
  deletes them, and the cluster renders a config without them. With a label in place of the owner reference they stay.
  See https://github.com/openshift/cluster-node-tuning-operator/pull/907
tags: [day0]
cluster:
  release: "4.15.0-rc.0"
  topology: compact
  day0: manifests/performance_profile_dpdk.yaml
  quirks: {webhook-fails-closed: false, duplicate-pool-render: false, no-bootcmd-render: false}
components: [node-tuning]
values: {masters: 3}
steps:
  - install: {}
  - expect: {resource: kubeletconfig/performance-dpdk, within: 10m}
variants:
  collected:
    tags: [invented-owner-uid]
    # A controller manager looks for new kinds every 30 s. In real time, the masters are up sooner than that.
    needs: [virtual-time]
    steps:
      - expect:
          resource: kubeletconfig/performance-dpdk
          matches: {metadata: {ownerReferences: [{kind: PerformanceProfile, name: dpdk}]}}
        save: config
      - expect: {resource: kubeletconfig/performance-dpdk, absent: true, within: 10m}
      - name: it was the garbage collector
        expect:
          resource: writes/performance-dpdk
          # A real backend does not tell the author.
          where: {matches: {verb: delete, kind: KubeletConfig, author: {regex: garbage-collector|^$}}}
      - name: the profile has another UID
        expect:
          resource: performanceprofile/dpdk
          cel: object.metadata.uid != "$(config.metadata.ownerReferences[0].uid)"
          within: 30m
      - name: the cluster's first render lacks what the masters booted with
        expect:
          resource: mcp/master
          cel: >-
            object.spec.configuration.source.exists(config, config.name == "00-master") &&
            object.spec.configuration.source.all(config, config.name != "50-performance-dpdk")
          within: 30m
  # Without its masters, the install waits for the garbage collector however long that takes.
  collected-before-any-master-joins:
    tags: [invented-owner-uid]
    steps:
      - fault: {type: partition, node: master-0}
      - fault: {type: partition, node: master-1}
      - fault: {type: partition, node: master-2}
      - expect: {resource: kubeletconfig/performance-dpdk, absent: true, within: 10m}
      - expect: {resource: install, matches: {bootstrapComplete: false}, for: 1s}
  owned-by-label:
    cluster: {quirks: {invented-owner-uid: false}}
    invariants:
      - never: {resource: writes, matches: {verb: delete, resource: kubeletconfigs}}
    steps:
      - include: steps/installs.yaml
      - include: steps/masters-are-tuned.yaml
