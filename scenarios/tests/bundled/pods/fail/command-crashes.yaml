description: (?s)`mine` keeps crashing.*mine. panic
cluster: {topology: none}
components: [{name: mine, command: [sh, -c, "echo panic >&2; exit 2"]}]
steps:
  - expect: {resource: ns/default}
