# The cluster reaches $(version): its history, its operators and its hosts.
- expect:
    resource: clusterversion/version
    conditions: {Progressing: {status: "False", message: Cluster version is $(version)}, Failing: "False"}
    cel: object.status.history[0].state == "Completed"
    within: 2h
- expect: {resource: co, matches: {status: {versions: [{name: operator, version: $(version)}]}}}
- expect: {resource: hosts, matches: {release: $(version), power: Running}, within: 1h}
- expect: {resource: mcp, conditions: {Updated: "True"}}
