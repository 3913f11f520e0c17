name: platform/injected-bundles
description: An object that asks for a bundle gets it, and gets it again when it is removed.
tags: [platform]
cluster: {topology: none}
values:
  asks: {service.beta.openshift.io/inject-cabundle: "true"}
  service: {name: hook, namespace: default}
  # "-----BEGIN CERTIFICATE" in base64.
  bundle: {regex: ^LS0tLS1CRUdJTiBDRVJUSUZJQ0FU}
variants:
  config-map:
    steps:
      - expect: {resource: configmap/openshift-service-ca.crt}
        save: published
      - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: trust, annotations: $(asks)}, data: {other: text}}
      - expect:
          resource: configmap/trust
          matches: {data: {service-ca.crt: "$(published.data['service-ca.crt'])", other: null}}
  trusted-authorities:
    steps:
      - apply:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: trust, labels: {config.openshift.io/inject-trusted-cabundle: "true"}}
      - expect: {resource: configmap/trust, matches: {data: {ca-bundle.crt: {regex: BEGIN CERTIFICATE}}}}
  webhooks:
    needs: [emulated-controllers]
    values:
      webhook: {name: hook.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: $(service)}}
      injected: {webhooks: [{clientConfig: {caBundle: $(bundle)}}]}
    steps:
      - apply:
          - apiVersion: admissionregistration.k8s.io/v1
            kind: MutatingWebhookConfiguration
            metadata: {name: hook, annotations: $(asks)}
            webhooks: [$(webhook)]
          - apiVersion: admissionregistration.k8s.io/v1
            kind: ValidatingWebhookConfiguration
            metadata: {name: hook, annotations: $(asks)}
            webhooks: [$(webhook)]
      - expect: {resource: mutatingwebhookconfiguration/hook, matches: $(injected)}
      - expect: {resource: validatingwebhookconfiguration/hook, matches: $(injected)}
      - patch: {resource: validatingwebhookconfiguration/hook, with: [{op: remove, path: /webhooks/0/clientConfig/caBundle}]}
      - expect: {resource: validatingwebhookconfiguration/hook, matches: $(injected)}
  conversion-webhook:
    needs: [emulated-controllers]
    steps:
      - apply:
          apiVersion: apiextensions.k8s.io/v1
          kind: CustomResourceDefinition
          metadata: {name: widgets.example.com, annotations: $(asks)}
          spec:
            group: example.com
            scope: Namespaced
            names: {kind: Widget, plural: widgets}
            versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
            conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: $(service)}}}
      - expect: {resource: crd/widgets.example.com, matches: {spec: {conversion: {webhook: {clientConfig: {caBundle: $(bundle)}}}}}}
  api-service:
    needs: [emulated-controllers]
    steps:
      - apply:
          apiVersion: apiregistration.k8s.io/v1
          kind: APIService
          metadata: {name: v1.metrics.example.com, annotations: $(asks)}
          spec: {group: metrics.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: $(service)}
      - expect: {resource: apiservice/v1.metrics.example.com, matches: {spec: {caBundle: $(bundle)}}}
