# For completion in an editor: kubestage schema > kubestage.schema.json
# yaml-language-server: $schema=kubestage.schema.json
name: NAME
description: A Deployment gets its replicas back after a node is lost.
cluster:
  kubernetes: "VERSION"  # `kubestage releases` lists them
  topology: standard    # none, sno, compact or standard
steps:
  - apply:              # an inline object, or the name of a file or folder
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 3
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec:
            containers: [{name: web, image: "example.com/web:1"}]
  - expect: {resource: deployment/web, matches: {status: {readyReplicas: 3}}}
  - fault: {type: powerLoss, node: worker-0}
  - expect: {resource: deployment/web, matches: {status: {readyReplicas: 2}}}
  - expect: {resource: deployment/web, matches: {status: {readyReplicas: 3}}, within: 10m}
