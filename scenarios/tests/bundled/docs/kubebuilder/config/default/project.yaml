# The shape of a project with webhooks. Its pod starts only once both certificates are there.
apiVersion: v1
kind: Namespace
metadata: {name: project-system}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: serving, namespace: project-system}
spec: {secretName: webhook-server-cert}
---
apiVersion: v1
kind: Service
metadata: {name: project-webhook-service, namespace: project-system}
spec: {selector: {app: manager}, ports: [{port: 443}]}
---
apiVersion: v1
kind: Service
metadata: {name: project-controller-manager-metrics-service, namespace: project-system}
spec: {selector: {app: manager}, ports: [{port: 8443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: manager, namespace: project-system}
spec:
  selector: {matchLabels: {app: manager}}
  template:
    metadata: {labels: {app: manager}}
    spec:
      containers:
        - name: manager
          image: controller:latest
          volumeMounts: [{name: metrics, mountPath: /metrics}, {name: webhook, mountPath: /webhook}]
      volumes:
        - {name: metrics, secret: {secretName: metrics-server-cert, items: [{key: ca.crt, path: ca.crt}]}}
        - {name: webhook, secret: {secretName: webhook-server-cert}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: cronjobs}
webhooks:
  - name: cronjobs.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: project-webhook-service, namespace: project-system}}
    rules: [{apiGroups: [batch.example.com], apiVersions: [v1], resources: [cronjobs], operations: [CREATE]}]
