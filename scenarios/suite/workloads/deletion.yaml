name: workloads/deletion
description: Dependents go with their owner, before it, or not at all; a namespace waits for what is in it.
tags: [workloads]
cluster: {topology: sno}
images:
  example.com/web: {stop: 20s}
steps:
  - apply:
      - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
  - expect: {resource: serviceaccount/default, namespace: shop, count: 1}
  - apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, namespace: shop}
      spec:
        replicas: 2
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec: {containers: [{name: web, image: "example.com/web:1"}]}
  - expect: {resource: pods, namespace: shop, count: 2, conditions: {Ready: "True"}}
variants:
  background:
    steps:
      - delete: {resource: deploy/web, namespace: shop}
      - expect: {resource: pods, namespace: shop, count: 2, cel: "has(object.metadata.deletionTimestamp)"}
      - expect: {resource: pods, namespace: shop, absent: true}
  foreground:
    steps:
      - delete: {resource: deploy/web, namespace: shop, cascade: foreground}
      - expect: {resource: pods, namespace: shop, absent: true, within: 0s}
  orphan:
    steps:
      - delete: {resource: deploy/web, namespace: shop, cascade: orphan}
      - expect: {resource: replicasets, namespace: shop, matches: {metadata: {ownerReferences: null}, status: {readyReplicas: 2}}, for: 1m}
  namespace:
    steps:
      - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: held, namespace: shop}}
      - delete: {resource: namespace/shop}
      - expect: {resource: configmap/held, namespace: shop, absent: true, within: 0s}
      - expect: {resource: pods, namespace: shop, absent: true, within: 0s}
  two-owners:
    steps:
      - expect: {resource: deploy/web, namespace: shop, count: 1, for: 1s}
        save: web
      - apply:
          apiVersion: v1
          kind: ConfigMap
          metadata:
            name: shared
            namespace: shop
            ownerReferences:
              - {apiVersion: apps/v1, kind: Deployment, name: web, uid: $(web.metadata.uid)}
              - {apiVersion: v1, kind: Secret, name: gone, uid: 00000000-0000-0000-0000-000000000001}
      - expect: {resource: configmap/shared, namespace: shop, cel: "object.metadata.ownerReferences.map(o, o.name) == ['web']", for: 1m}
      - delete: {resource: deploy/web, namespace: shop}
      - expect: {resource: configmap/shared, namespace: shop, absent: true}
