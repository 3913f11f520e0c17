name: commands/outage
description: A command is struck by faults, as a pod is. A script is not.
cluster: {topology: none}
components:
  - name: writer
    command: [sh, -c, "sleep 2; until bin/kubectl create configmap made; do sleep 60; done; exec sleep infinity"]
workingDir: ..
steps:
  - fault: {type: outage, component: writer, for: 10m}
  - script: |
      sleep 590
      bin/kubectl get configmaps | grep -q kube-root-ca.crt
      if bin/kubectl get configmap made; then exit 1; fi
      bin/kubectl --as nobody get configmaps 2>&1 | grep -q 'User "nobody" cannot list'
  - expect: {resource: cm/made, within: 2m}
---
name: commands/after-the-install
description: A command starts once the cluster is up.
cluster: {topology: sno}
components:
  - name: counter
    command: [sh, -c, "bin/kubectl create configmap seen --from-literal=nodes=`bin/kubectl get nodes -o name | wc -l`; exec sleep infinity"]
workingDir: ..
steps:
  - install: {}
  - expect: {resource: cm/seen, matches: {data: {nodes: "1"}}, within: 1h}
