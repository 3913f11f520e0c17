# CPUs 0-3 are NUMA node 0, and CPU 0 is reserved.
- create: ../manifests/two-cpus.yaml
  copies: 2
- expect: {resource: podresources, count: 2, cel: "size(object.numaNodes) == 1", for: 1m}
- name: three CPUs are left, but not on one node
  create: ../manifests/three-cpus.yaml
- expect:
    resource: pod/wide
    matches:
      status:
        phase: Failed
        reason: TopologyAffinityError
        message: {regex: "Resources cannot be allocated with Topology locality$"}
