name: machine-config/latency-profile
description: A latency profile reboots the workers alone, and cannot go from the slowest straight back to the default.
tags: [machine-config]
cluster: {nodes: [{role: master}, {role: worker}]}
invariants:
  - always: {resource: hosts/master-0, matches: {reboots: 0}}
steps:
  - patch: {resource: nodes.config/cluster, with: {spec: {workerLatencyProfile: MediumUpdateAverageReaction}}}
  - expect:
      resource: hosts/worker-0
      matches: {reboots: 1, files: {/etc/kubernetes/kubelet.conf: {contents: {regex: "nodeStatusUpdateFrequency: 20s"}}}}
      within: 30m
  - patch: {resource: nodes.config/cluster, with: {spec: {workerLatencyProfile: LowUpdateSlowReaction}}}
  - expect: &slow
      resource: hosts/worker-0
      matches: {reboots: 2, files: {/etc/kubernetes/kubelet.conf: {contents: {regex: "nodeStatusUpdateFrequency: 1m0s"}}}}
      within: 30m
      for: 10m
  - patch: {resource: nodes.config/cluster, with: {spec: {workerLatencyProfile: Default}}}
  - expect: {resource: events, where: {matches: {reason: ActionProhibited}}, count: 1}
  - expect: *slow
