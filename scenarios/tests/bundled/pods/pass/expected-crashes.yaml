description: A component may keep crashing if the scenario says so.
cluster: {topology: none}
components: [{name: mine, command: ["false"], mayCrash: true}]
steps:
  - expect: {resource: ns/default, for: 10m}
