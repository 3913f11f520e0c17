description: A component of only manifests and a render, whose pod a fault crashes.
cluster: {topology: sno}
components:
  - name: mine
    render:
      - sh
      - -ec
      - |
        count=`grep -l 'kind: Infrastructure' $$(INPUT)/* | wc -l`
        echo "{apiVersion: v1, kind: ConfigMap, metadata: {name: rendered, namespace: default}, data: {seen: '$count'}}" >$OUTPUT/cm.yaml
    manifests:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: mine, namespace: default}
      spec:
        selector: {matchLabels: {app: mine}}
        template:
          metadata: {labels: {app: mine}}
          spec: {containers: [{name: main, image: "example.com/sleeper:1", args: [infinity]}]}
images:
  example.com/sleeper: {program: sleep}
steps:
  - expect: {resource: cm/rendered, matches: {data: {seen: "1"}}}
  - fault: {type: crash, component: mine}
  - expect: {resource: pods, selector: app=mine, matches: {status: {containerStatuses: [{restartCount: 1, ready: true}]}}}
