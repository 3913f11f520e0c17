# The update to $(version) is asked for, and a precondition refuses it with a message that matches $(why).
- upgrade: $(version)
- expect:
    resource: clusterversion/version
    conditions:
      ReleaseAccepted: {status: "False", reason: PreconditionChecks, message: {regex: $(why)}}
    for: 5m
