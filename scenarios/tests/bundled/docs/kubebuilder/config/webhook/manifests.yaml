apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: cronjobs}
webhooks:
  - name: cronjobs.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: project-webhook-service, namespace: project-system}}
    rules: [{apiGroups: [batch.example.com], apiVersions: [v1], resources: [cronjobs], operations: [CREATE]}]
