# The update to $(next) is refused the way 4.9 does it, and nothing of it is applied.
- expect:
    resource: clusterversion/version
    conditions:
      Available: "True"
      Failing: {status: "True", reason: UpgradePreconditionCheckFailed, message: {regex: Policy_PolicyFieldSpecified}}
      Progressing: {status: "True", message: "Unable to apply $(next): it may not be safe to apply this update"}
    for: 20m
- expect:
    resource: pods
    namespace: openshift-kube-scheduler
    selector: app=openshift-kube-scheduler
    count: 3
    cel: object.spec.containers[0].image.contains(":4.9.")
    for: 1m
