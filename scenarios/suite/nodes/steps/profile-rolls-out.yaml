- expect:
    resource: hosts/worker-0
    matches: {power: Running, cgroupMode: v1, cpusets: {/system.slice: "0-1,3"}}
    within: 2h
- expect: {resource: mcp/worker, conditions: {Updated: "True"}, within: 30m}
- expect:
    resource: node/worker-0
    conditions: {Ready: "True"}
    matches: {spec: {unschedulable: null}, status: {allocatable: {cpu: "2", memory: 14966568Ki}}}
    for: 5m
