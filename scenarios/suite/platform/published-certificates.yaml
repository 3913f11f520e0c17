name: platform/published-certificates
description: Every namespace holds the cluster's two authorities, and gets them back when they are changed or deleted.
tags: [platform]
cluster: {topology: none}
values: {certificate: {regex: "^-----BEGIN CERTIFICATE-----"}}
steps:
  - apply: {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
  - expect: {resource: configmap/kube-root-ca.crt, namespace: shop, matches: {data: {ca.crt: $(certificate)}}}
    save: root
  - expect: {resource: configmap/openshift-service-ca.crt, namespace: shop, matches: {data: {service-ca.crt: $(certificate)}}}
    save: service
  - patch: {resource: configmap/kube-root-ca.crt, namespace: shop, with: {data: {ca.crt: forged}}}
  - expect: {resource: configmap/kube-root-ca.crt, namespace: shop, matches: {data: $(root.data)}}
  - delete: {resource: configmap/openshift-service-ca.crt, namespace: shop}
  - expect: {resource: configmap/openshift-service-ca.crt, namespace: shop, matches: {data: $(service.data)}}
variants:
  in-namespaces: {}
  for-client-authentication:
    needs: [emulated-controllers]
    steps:
      - expect:
          resource: configmap/extension-apiserver-authentication
          namespace: kube-system
          matches: {data: {client-ca-file: "$(root.data['ca.crt'])"}}
          for: 1s
