# The operator arrived at just the objects that were rendered offline for `dpdk`: it created none, and changed none.
- expect: {resource: performanceprofile/dpdk, conditions: {Available: "True"}, for: 10s}
- expect:
    resource: mc/50-performance-dpdk
    matches: &as-rendered
      metadata:
        generation: 1
        ownerReferences: []
        labels: {performance.openshift.io/weak-owner-reference-name: dpdk}
- expect: {resource: kubeletconfig/performance-dpdk, matches: *as-rendered}
- expect: {resource: tuned/openshift-node-performance-dpdk, namespace: openshift-cluster-node-tuning-operator, matches: *as-rendered}
- name: only a profile that forces cgroup v1 renders the node settings
  expect:
    resource: nodes.config/cluster
    matches: {metadata: {generation: 1, ownerReferences: []}}
    cel: "has(object.metadata.labels) == (has(object.spec) && has(object.spec.cgroupMode))"
- name: a RuntimeClass has no generation
  expect:
    resource: writes/performance-dpdk
    where: {matches: {kind: RuntimeClass}}
    count: 1
    matches: {object: {metadata: {labels: {performance.openshift.io/weak-owner-reference-name: dpdk}}}}
