# Writes the status of the ClusterOperator $(operator), as its operator would.
- expect: {resource: co/$(operator), within: 30m}
  waive: [already-held]
- patch:
    resource: co/$(operator)
    subresource: status
    with:
      status:
        versions: [{name: operator, version: $(at)}]
        conditions: [{type: Available, status: $(available)}, {type: Degraded, status: $(degraded)}]
