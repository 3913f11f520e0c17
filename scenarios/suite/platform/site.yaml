name: platform/site
description: >
  A site's own files describe the cluster, and its folder of Day-2 files goes in with one step, though an operator's
  object stands there before its namespace and its Subscription.
tags: [platform]
cluster: {release: "4.20", day0: site/install}
steps:
  - expect: {resource: nodes, count: 1, matches: {metadata: {name: cell-17}}}
  - expect: {resource: infrastructure/cluster, matches: {status: {cpuPartitioning: AllNodes}}}
  - expect:
      resource: hosts/cell-17
      matches:
        reboots: 0
        files:
          /etc/containers/registries.conf: {contents: {regex: mirror.example.com/release}}
          /home/core/.ssh/authorized_keys.d/ignition: {contents: "ssh-ed25519 AAAA admin\n"}
  - apply: site/day2
  - expect: {resource: ptpconfig/follower, namespace: openshift-ptp, matches: {metadata: {labels: {site: cell-17}}}}
  - apply: {apiVersion: ptp.openshift.io/v1, kind: PtpConfig, metadata: {name: slip}, spec: {profiles: []}}
    namespace: openshift-ptp
    rejected: {message: profiles}
