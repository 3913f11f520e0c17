# The workers have all that worker-profile.yaml asks for.
- expect:
    resource: hosts
    selector: node-role.kubernetes.io/worker
    count: 3
    matches: {power: Running, cgroupMode: v1, isolatedCpus: 2-3, kernelArguments: [nohz_full=2-3, "systemd.cpu_affinity=0,1"]}
    within: 2h
- expect: {resource: mcp/worker, conditions: {Updated: "True", Degraded: "False"}, within: 30m}
- expect:
    resource: nodes
    selector: node-role.kubernetes.io/worker
    count: 3
    matches: {status: {allocatable: {cpu: "2"}}}
