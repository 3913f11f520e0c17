name: page
description: <img src=x onerror="document.title = 'text became markup'">
cluster:
  topology: sno
components: [node-tuning]
steps:
  - apply:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: small}
      spec:
        cpu: {reserved: "0", isolated: "1-3"}
        nodeSelector: {node-role.kubernetes.io/master: ""}
  - expect: {resource: hosts, matches: {isolatedCpus: 1-3}, within: 1h}
  - settle: {}
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: pinned}
      spec: {containers: [{name: main, image: app, resources: {limits: {cpu: 1, memory: 1Gi}}}]}
  - expect: {resource: pod/pinned, conditions: {Ready: "True"}}
variants:
  passes: {}
  fails:
    steps:
      - expect: {resource: node/master-0, matches: {metadata: {labels: {tag: </script><b>bold}}}}
