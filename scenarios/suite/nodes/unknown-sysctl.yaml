name: nodes/unknown-sysctl
description: A sysctl that the kernel lacks is skipped at a boot, and degrades the Profile of a Tuned that sets it.
tags: [nodes]
cluster:
  topology: sno
  day0:
    apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfig
    metadata: {name: 99-site, labels: {machineconfiguration.openshift.io/role: master}}
    spec:
      config:
        ignition: {version: 3.2.0}
        storage: {files: [{path: /etc/sysctl.d/site.conf, contents: {source: "data:,vm.swapiness=1%0Avm.page-cluster=0"}}]}
components: [node-tuning]
values: {own: openshift-cluster-node-tuning-operator}
steps:
  - expect:
      resource: hosts/master-0
      matches: {sysctls: {vm.page-cluster: "0"}}
      cel: "!('vm.swapiness' in object.sysctls)"
      log: Couldn't write '1' to 'vm/swapiness', ignoring
  - apply:
      apiVersion: tuned.openshift.io/v1
      kind: Tuned
      metadata: {name: site, namespace: $(own)}
      spec:
        profile: [{name: site, data: "[sysctl]\nkernel.sched_migration_cost_ns=5000000\nkernel.shmmni=8192"}]
        recommend: [{profile: site, priority: 10}]
  - expect: {resource: hosts/master-0, matches: {sysctls: {kernel.shmmni: "8192"}}}
  - expect:
      resource: profiles.tuned.openshift.io/master-0
      namespace: $(own)
      conditions: {Applied: "True", Degraded: $(degraded)}
      for: 1m
variants:
  rhel-8: {cluster: {release: "4.12"}, values: {degraded: "False"}}
  rhel-9: {values: {degraded: {status: "True", message: {regex: sched_migration_cost_ns}}}}
