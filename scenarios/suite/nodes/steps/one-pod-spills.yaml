# Two pods are admitted before either starts. CPUs 0-3 are NUMA node 0, and CPU 0 is reserved.
- create: ../manifests/two-cpus.yaml
  copies: 2
- expect: {resource: pods, count: 2, conditions: {Ready: "True"}}
- name: the pod that started second spans both NUMA nodes, and nothing says so
  expect:
    resource: podresources
    where: {matches: {containers: [{cpus: 3-4, numaNodes: [0, 1]}]}}
    count: 1
    for: 1m
  save: victim
- expect: {resource: events, where: {matches: {type: Warning, involvedObject: {kind: Pod}}}, count: 0, for: 1s}
- name: deleting and recreating it is the workaround
  delete: pod/$(victim.name)
- create: ../manifests/two-cpus.yaml
- expect: {resource: podresources/pinned, matches: {containers: [{cpus: 4-5}]}}
