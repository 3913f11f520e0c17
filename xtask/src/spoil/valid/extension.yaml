# What extends the API server. These are stored on the real one too, so none matches a request or names an address.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: checks}
webhooks:
  - name: check.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: nowhere, name: hook, path: /check}}
    rules: [{apiGroups: [unserved.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]
    objectSelector: {matchLabels: {checked: "true"}}
    matchConditions: [{name: named, expression: "request.name != ''"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: defaults}
webhooks:
  - name: default.example.com
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    clientConfig: {url: "https://127.0.0.1:1/default"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: small}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [unserved.example.com], apiVersions: [v1], operations: [CREATE], resources: [things], resourceNames: [a]}
  variables: [{name: size, expression: object.spec.size}]
  validations: [{expression: variables.size < 5, message: too large, messageExpression: "'too large'", reason: Invalid}]
  auditAnnotations: [{key: size, valueExpression: string(variables.size)}]
status: {typeChecking: {expressionWarnings: [{fieldRef: "spec.validations[0].expression", warning: unknown}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: small}
spec:
  policyName: small
  validationActions: [Deny]
  paramRef: {name: sizes, parameterNotFoundAction: Allow}
  matchResources: {namespaceSelector: {matchLabels: {checked: "true"}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets, shortNames: [wd], categories: [all]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
      additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations: [{rule: self.size < 5, message: too large}]
              properties: {size: {type: integer, default: 1}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: batch}
spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {queues: 16, handSize: 4}}}}
status: {conditions: [{type: Seen, status: "True"}]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: batch}
spec:
  priorityLevelConfiguration: {name: catch-all}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: team, name: "*"}}, {kind: Group, group: {name: batch}}]
      resourceRules: [{verbs: [list], apiGroups: ["*"], resources: ["*"], namespaces: [team]}]
      nonResourceRules: [{verbs: ["*"], nonResourceURLs: [/debug/*]}]
status:
  # The real server writes this itself, sooner or later. So the time is one that the comparison masks.
  conditions:
    - type: Dangling
      status: "False"
      reason: Found
      message: This FlowSchema references the PriorityLevelConfiguration object named "catch-all" and it exists
      lastTransitionTime: "2020-01-01T00:00:00Z"
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.local.example.com}
spec: {group: local.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10}
