apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: performance-addon-operator
  annotations:
    service.beta.openshift.io/inject-cabundle: "true"
webhooks:
  - name: vwb.performance.openshift.io
    # A single-node install must create its profile before any pod can run, so the webhook cannot fail closed.
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    matchPolicy: Equivalent
    sideEffects: None
    timeoutSeconds: 10
    clientConfig:
      service:
        name: performance-addon-operator-service
        namespace: openshift-cluster-node-tuning-operator
        path: /validate-performance-openshift-io-v2-performanceprofile
        port: 443
    rules:
      - apiGroups: [performance.openshift.io]
        apiVersions: [v2]
        operations: [CREATE, UPDATE]
        resources: [performanceprofiles]
