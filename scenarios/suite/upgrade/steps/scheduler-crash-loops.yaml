# The first master gets the new scheduler with the old configuration. The others never do, and the update stalls.
- expect:
    resource: pods
    namespace: openshift-kube-scheduler
    where:
      matches: {status: {containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}, {ready: true}, {ready: true}]}}
    count: 1
    log: no kind "KubeSchedulerConfiguration" is registered for version "kubescheduler.config.k8s.io/v1beta1"
    within: 15m
- expect:
    resource: clusterversion/version
    conditions:
      Progressing:
        status: "True"
        message: {regex: '^Working towards $(next): \d+ of \d+ done \(\d+% complete\), waiting up to 40 minutes on kube-scheduler$'}
- expect:
    resource: pods
    namespace: openshift-kube-scheduler
    selector: app=openshift-kube-scheduler
    where: {conditions: {Ready: "True"}}
    count: 2
    for: 30m
- expect:
    resource: co/kube-scheduler
    conditions:
      Available: "True"
      Degraded: {status: "True", reason: "StaticPods_Error::TargetConfigController_SynchronizationError"}
- expect:
    resource: clusterversion/version
    conditions: {Failing: {status: "True", reason: ClusterOperatorDegraded}}
    within: 10m
- name: later run levels have not started
  expect: {resource: co, cel: "object.status.versions.all(operand, operand.version.startsWith('4.9.'))", for: 1m}
