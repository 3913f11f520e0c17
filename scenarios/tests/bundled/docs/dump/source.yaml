description: A cluster to make a dump of.
cluster: {topology: compact}
steps:
  - expect: {resource: mcp/master, conditions: {Updated: "True"}}
