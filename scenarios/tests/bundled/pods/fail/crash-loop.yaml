description: (?s)container main of pod default/mine keeps crashing.*exit code 2.*errors:.*mine. no such flag
cluster: {topology: sno}
components:
  - name: mine
    manifests:
      apiVersion: v1
      kind: Pod
      metadata: {name: mine, namespace: default}
      spec: {containers: [{name: main, image: shell, args: [-c, "sleep 2; echo no such flag; exit 2"]}]}
images:
  shell: {program: sh}
steps:
  - expect: {resource: ns/default}
