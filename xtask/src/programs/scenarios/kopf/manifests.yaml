apiVersion: v1
kind: ServiceAccount
metadata: {name: timer, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: timer}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: timer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: timer}
subjects: [{kind: ServiceAccount, name: timer, namespace: default}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: timer, namespace: default}
spec:
  selector: {matchLabels: {app: timer}}
  template:
    metadata: {labels: {app: timer}}
    spec:
      serviceAccountName: timer
      containers:
        - name: operator
          image: python
          command: [python, -m, kopf, run, --standalone, --namespace=default, "--liveness=http://0.0.0.0:8080/healthz", timer.py]
          livenessProbe: {httpGet: {port: 8080, path: /healthz}}
          readinessProbe: {httpGet: {port: 8080, path: /healthz}}
