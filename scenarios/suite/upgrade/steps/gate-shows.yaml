- expect:
    resource: clusterversion/version
    conditions:
      Upgradeable:
        status: "False"
        reason: Policy_PolicyFieldSpecified
        message: >-
          Cluster operator kube-scheduler should not be upgraded between minor versions: PolicyUpgradeable: deprecated
          scheduler.policy field is set, and it is to be removed in the next release
    within: 10m
