# Some copy of the operator is at work: it undoes a change to its own Tuned.
- patch:
    resource: tuned/default
    namespace: openshift-cluster-node-tuning-operator
    with: [{op: replace, path: /spec/recommend/1/priority, value: 41}]
- expect:
    resource: tuned/default
    namespace: openshift-cluster-node-tuning-operator
    matches: {spec: {recommend: [{profile: openshift-node, priority: 40}]}}
    within: 10m
