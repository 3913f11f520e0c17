# A new copy of the operator waits for its late list of $(kind), and then finds nothing to write.
- fault: {type: latency, component: node-tuning, resource: $(kind), verb: list, by: 10s}
- delete: {resource: pods, namespace: $(own), selector: $(operator)}
- expect: {resource: pods, namespace: $(own), selector: $(operator), count: 1, log: leading$}
- expect:
    resource: pods
    namespace: $(own)
    selector: $(operator)
    where: {log: "creating|updating|patching|deleting"}
    count: 0
    within: 0s
    for: 1m
