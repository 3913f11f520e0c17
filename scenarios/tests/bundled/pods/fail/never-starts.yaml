description: (?s)`shell` never started.*secret "missing" not found
cluster: {topology: sno}
images:
  shell: {program: sh}
steps:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: mine}
      spec: {containers: [{name: main, image: shell}], volumes: [{name: tls, secret: {secretName: missing}}]}
  - expect: {resource: pod/mine}
