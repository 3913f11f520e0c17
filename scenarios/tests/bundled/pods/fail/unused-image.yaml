description: nothing ran `shel`
cluster: {topology: none}
images:
  shel: {program: sh}
steps:
  - expect: {resource: ns/default}
