# The pool $(pool) takes up a new config, and all its nodes get there.
- expect: {resource: mcp/$(pool), conditions: {Updating: "True"}}
- expect: {resource: mcp/$(pool), conditions: {Updated: "True", Degraded: "False"}, within: 2h}
