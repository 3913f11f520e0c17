name: day0/no-bootcmd-render
description: >-
  Unless the installer works out a profile's kernel arguments, a single node boots without them, and gets them only
  with a reboot after the install.
  See https://github.com/openshift/installer/pull/8099
tags: [day0]
cluster:
  release: "4.15.0-rc.0"
  topology: sno
  day0: manifests/performance_profile_dpdk.yaml
  quirks: {webhook-fails-closed: false, invented-owner-uid: false, duplicate-pool-render: false}
components: [node-tuning]
values: {masters: 1}
steps:
  - install: {}
variants:
  extra-reboot:
    tags: [no-bootcmd-render]
    steps:
      - name: the first boot has no tuning arguments
        expect:
          resource: hosts/master-0
          matches: {power: Running, reboots: 0, isolatedCpus: ""}
          within: 30m
      - expect: {resource: install, matches: {phase: Complete}, within: 1h}
      - include: steps/masters-are-tuned.yaml
      - expect: {resource: hosts/master-0, matches: {reboots: 1}, for: 10m}
  rendered:
    cluster: {quirks: {no-bootcmd-render: false}}
    steps:
      - include: steps/installs.yaml
      - include: steps/masters-are-tuned.yaml
      - expect: {resource: hosts/master-0, matches: {reboots: 0}, for: 10m}
