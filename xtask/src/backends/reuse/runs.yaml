name: reuse
cluster: {kubernetes: "1.34", topology: none}
cleanUp: false
waive: [never-existed]
variants:
  leaves-a-mess:
    steps:
      - patch: {resource: cm/edited, namespace: kube-public, with: {data: {state: used}}}
      - delete: {resource: cm/deleted, namespace: kube-public}
      - label: {resource: ns/default, with: {state: used}}
      - apply:
          - {apiVersion: v1, kind: Namespace, metadata: {name: mess}}
          - apiVersion: apiextensions.k8s.io/v1
            kind: CustomResourceDefinition
            metadata: {name: dials.example.com}
            spec:
              group: example.com
              scope: Namespaced
              names: {plural: dials, kind: Dial}
              versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
          - {apiVersion: example.com/v1, kind: Dial, metadata: {name: held, namespace: mess, finalizers: [example.com/hold]}}
          - apiVersion: apps/v1
            kind: Deployment
            metadata: {name: web, namespace: mess}
            spec:
              selector: {matchLabels: {app: web}}
              template:
                metadata: {labels: {app: web}}
                spec: {containers: [{name: main, image: "example.com/web:1"}]}
      - expect: {resource: pods, namespace: mess, count: 1}
      - name: a webhook that nothing answers refuses every later change of a ConfigMap
        apply:
          apiVersion: admissionregistration.k8s.io/v1
          kind: ValidatingWebhookConfiguration
          metadata: {name: closed}
          webhooks:
            - name: closed.example.com
              clientConfig: {service: {namespace: mess, name: missing}}
              sideEffects: None
              admissionReviewVersions: [v1]
              rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: ["*"]}]
      - expect: {resource: validatingwebhookconfigurations/closed}
  then-finds-nothing:
    steps:
      - expect: {resource: cm/edited, namespace: kube-public, matches: {data: {state: new}}, within: 1s}
      - expect: {resource: cm/deleted, namespace: kube-public, matches: {data: {state: new}}, within: 1s}
      - expect: {resource: ns/default, matches: {metadata: {labels: {state: null}}}, within: 1s}
      - expect: {resource: namespaces, count: 4, within: 1s}
      - expect: {resource: customresourcedefinitions, count: 0, within: 1s}
      - expect: {resource: pods, namespace: "*", count: 0, within: 1s}
      - expect: {resource: events, namespace: mess, count: 0, within: 1s}
      - expect: {resource: validatingwebhookconfigurations, count: 0, within: 1s}
      - expect: {resource: storageclasses, where: {matches: {provisioner: rancher.io/local-path}}, count: 0, within: 1s}
      - name: a real node would be hidden from the checks, but its name would be taken
        create: {apiVersion: v1, kind: Node, metadata: {name: kind-control-plane}}
      - expect: {resource: node/kind-control-plane}
