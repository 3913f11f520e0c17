name: kubernetes/day0-manifests
description: On a plain cluster, manifests are applied in whatever order works, and a wrong one fails the install by name.
tags: [kubernetes]
cluster: {kubernetes: "1.34", topology: sno}
steps:
  - install: {}
variants:
  in-any-order:
    cluster:
      day0:
        - {apiVersion: example.com/v1, kind: Gadget, metadata: {name: first, namespace: shop}}
        - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
        - apiVersion: apiextensions.k8s.io/v1
          kind: CustomResourceDefinition
          metadata: {name: gadgets.example.com}
          spec:
            group: example.com
            scope: Namespaced
            names: {kind: Gadget, plural: gadgets}
            versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
    steps:
      - expect: {resource: install, matches: {phase: Complete}}
      - expect: {resource: gadget/first, namespace: shop}
  misspelt-field:
    cluster:
      day0: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, dat: {a: b}}]
    steps:
      - expect: {resource: install, matches: {phase: Failed, message: {regex: 'configmap/settings: .*unknown field "dat"'}}}
  kubelet-refuses:
    cluster:
      nodes: [{role: master, kubelet: {reservedSystemCPUs: 0-7}}]
    steps:
      - expect:
          resource: install
          matches: {phase: Failed, message: {regex: "node master-0 is not ready: .*is not a subset of online-cpus"}}
          within: 15m
