description: (?s)the render of mine failed. it exited with 4.*no profile
cluster: {topology: sno}
components: [{name: mine, render: [sh, -c, "echo no profile; exit 4"]}]
steps:
  - expect: {resource: ns/default}
