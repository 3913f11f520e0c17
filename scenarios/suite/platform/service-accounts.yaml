name: platform/service-accounts
description: A pod gets its account's token volume, and is not created until that account exists.
tags: [platform]
needs: [emulated-controllers]
cluster: {topology: none}
steps:
  - apply:
      - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
      - apiVersion: v1
        kind: Pod
        metadata: {name: early, namespace: shop}
        spec: {containers: [{name: main, image: web}]}
  - expect:
      resource: pod/early
      namespace: shop
      matches:
        spec:
          serviceAccountName: default
          volumes: [{name: {regex: "^kube-api-access-"}, projected: {sources: [{configMap: {name: kube-root-ca.crt}}]}}]
          containers: [{volumeMounts: [{mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]}]
  - apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, namespace: shop}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec: {serviceAccountName: web, containers: [{name: main, image: web}]}
  - expect:
      resource: events
      namespace: shop
      where: {matches: {reason: FailedCreate, message: {regex: 'serviceaccount "web" not found'}}}
  - apply: {apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: shop}}
  - expect: {resource: pods, namespace: shop, selector: app=web, count: 1}
