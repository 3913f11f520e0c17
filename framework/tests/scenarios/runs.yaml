description: The examples of `Stage` in the docs play this, and their operator stays up.
cluster: {kubernetes: "1.34", topology: sno}
components: [mine]
steps:
  - expect: {resource: pods, namespace: "*", count: 1, conditions: {Ready: "True"}, for: 10m}
