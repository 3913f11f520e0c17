name: controller-manager/hand-over
description: Of two copies of kube-controller-manager one leads and runs a CronJob, and the other carries on when it is lost.
cluster: {topology: compact}
components: [{name: cron, manifests: manifests.yaml}]
images:
  kube-controller-manager: {program: ../bin/kube-controller-manager}
values: {lease: lease/kube-controller-manager}
steps:
  - name: both copies answer their HTTPS probes
    expect:
      resource: pods
      namespace: cron
      count: 2
      conditions: {Ready: "True"}
      matches: {status: {containerStatuses: [{restartCount: 0}]}}
      for: 1m
  - apply:
      apiVersion: batch/v1
      kind: CronJob
      metadata: {name: tick}
      spec:
        schedule: "* * * * *"
        successfulJobsHistoryLimit: 10
        jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: tick, image: tick}]}}}}
  - expect: {resource: jobs, count: 1, conditions: {Complete: "True"}, within: 90s}
  - expect: {resource: $(lease), namespace: cron, matches: {spec: {leaseTransitions: 0}}}
    save: before
  - expect:
      resource: pods
      namespace: cron
      where: {cel: '"$(before.spec.holderIdentity)".startsWith(object.metadata.name)'}
      count: 1
    save: leader
variants:
  power-loss:
    steps:
      - fault: {type: powerLoss, node: $(leader.spec.nodeName)}
      - include: succession.yaml
      - name: the new leader is the other copy
        expect:
          resource: $(lease)
          namespace: cron
          cel: '!object.spec.holderIdentity.startsWith("$(leader.metadata.name)")'
          for: 1m
  # Both copies are killed. Each comes back under a new identity, so either may lead.
  crash:
    steps:
      - fault: {type: crash, component: cron}
      - include: succession.yaml
      - expect:
          resource: pods
          namespace: cron
          count: 2
          conditions: {Ready: "True"}
          matches: {status: {containerStatuses: [{restartCount: 1, lastState: {terminated: {exitCode: 137}}}]}}
          for: 1m
