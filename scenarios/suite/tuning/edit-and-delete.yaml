name: tuning/edit-and-delete
description: An edit and a deletion each cost one reboot, and the deletion brings back the pool's first config.
tags: [tuning]
cluster: {release: "4.15.2", day0: manifests/cgroup-v1.yaml}
components: [node-tuning]
values: {pool: worker}
invariants:
  - always: {resource: mcp/worker, cel: "object.status.unavailableMachineCount <= 1"}
  - always: {resource: hosts, selector: node-role.kubernetes.io/master, matches: {reboots: 0}}
steps:
  - expect: {resource: mcp/worker}
    save: untuned
  - apply: manifests/worker-profile.yaml
  - include: steps/workers-are-tuned.yaml

  - patch: {resource: performanceprofile/performance, with: {spec: {cpu: {reserved: "0", isolated: 1-3}}}}
  - include: steps/pool-updates.yaml
  - expect: {resource: hosts, selector: node-role.kubernetes.io/worker, count: 3, matches: {reboots: 2, isolatedCpus: 1-3}}
  - expect: {resource: nodes, selector: node-role.kubernetes.io/worker, count: 3, matches: {status: {allocatable: {cpu: "3"}}}}

  - delete: performanceprofile/performance
  - expect: {resource: mc/50-nto-worker, absent: true}
  - expect: {resource: runtimeclass/performance-performance, absent: true}
  - include: steps/pool-updates.yaml
  - expect: {resource: mcp/worker, matches: {status: {configuration: {name: $(untuned.spec.configuration.name)}}}}
  - expect:
      resource: hosts
      selector: node-role.kubernetes.io/worker
      count: 3
      matches: {reboots: 3, isolatedCpus: "", cgroupMode: v1}
      for: 10m
