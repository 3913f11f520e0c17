name: nodes/concurrent-numa
description: >-
  The kubelet of 4.4 picks a pod's NUMA node at admission but takes its CPUs only when it starts, so pods created
  together are promised the same CPUs. See https://bugzilla.redhat.com/show_bug.cgi?id=1834979.
tags: [nodes, numa]
cluster:
  release: "4.4"
  nodes:
    - {role: master}
    - {role: worker, hardware: {cpus: 8, numaNodes: 2, devices: [{name: example.com/nic, count: 2, numaNode: 0}]}}
  day0: manifests/single-numa-node.yaml
values:
  with-nic:
    apiVersion: v1
    kind: Pod
    metadata: {name: nic}
    spec:
      containers:
        - {name: main, image: "example.com/dpdk:1", resources: {limits: {cpu: "2", memory: 256Mi, example.com/nic: "1"}}}
variants:
  together:
    tags: [late-cpu-allocation, headline]
    # This expects the race, so a fault that holds one pod back would count as a failure.
    explore: {components: [kubelet], faults: [error, lostAnswer]}
    steps:
      - include: steps/one-pod-spills.yaml
  one-after-another:
    invariants:
      - always: {resource: podresources, cel: "size(object.numaNodes) == 1"}
    steps:
      - create: manifests/two-cpus.yaml
      - expect: {resource: podresources/pinned, matches: {containers: [{cpus: 1-2}]}}
      - create: manifests/three-cpus.yaml
      - expect: {resource: podresources/wide, matches: {containers: [{cpus: 4-6}]}}
  together-with-devices:
    tags: [late-cpu-allocation]
    steps:
      - create: $(with-nic)
        copies: 2
      - name: the device is on the hinted node, and a CPU is not
        expect:
          resource: podresources
          where: {matches: {containers: [{cpus: 3-4, devices: [{numaNode: 0}]}]}}
          count: 1
  fixed:
    cluster: {release: "4.5"}
    invariants:
      - always: {resource: podresources, cel: "size(object.numaNodes) == 1"}
    steps:
      - create: manifests/two-cpus.yaml
        copies: 2
      - expect: {resource: podresources, count: 2, for: 1m}
      - name: three CPUs are left, but not on one node
        create: manifests/three-cpus.yaml
      - expect:
          resource: pod/wide
          matches:
            status:
              phase: Failed
              reason: TopologyAffinityError
              message: Pod Resources cannot be allocated with Topology locality
  fixed-with-devices:
    cluster: {release: "4.5"}
    invariants:
      - always: {resource: podresources, matches: {containers: [{cpus: 1-2, devices: [{numaNode: 0}]}]}}
    steps:
      - create: $(with-nic)
        copies: 2
      - expect: {resource: pods, where: {matches: {status: {reason: TopologyAffinityError}}}, count: 1}
      - expect: {resource: pods, where: {conditions: {Ready: "True"}}, count: 1}
