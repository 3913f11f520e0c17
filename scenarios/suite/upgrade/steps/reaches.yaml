# The update to $(version) is asked for, and the CVO completes it. Workers may still be behind.
- upgrade: $(version)
- expect:
    resource: clusterversion/version
    conditions: {Progressing: {status: "False", message: Cluster version is $(version)}}
    within: 2h
