# The install completes, and every master runs the master pool's config.
- expect: {resource: install, matches: {phase: Complete}, within: 1h}
- expect:
    resource: mcp/master
    conditions: {Updated: "True", Degraded: "False"}
    matches: {status: {readyMachineCount: $(masters)}}
    within: 1h
