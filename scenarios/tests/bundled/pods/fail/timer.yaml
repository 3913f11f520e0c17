description: the check held for 4m5\S+, and not for 20m
cluster: {topology: sno}
images:
  shell: {program: sh}
steps:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: timer}
      spec: {restartPolicy: Never, containers: [{name: main, image: shell, args: [-c, "sleep 295"]}]}
  - expect: {resource: pod/timer, matches: {status: {phase: Running}}, for: 20m}
