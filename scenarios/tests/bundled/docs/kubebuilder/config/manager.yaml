apiVersion: v1
kind: ServiceAccount
metadata: {name: manager, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: manager, namespace: default}
rules:
  - {apiGroups: [cache.example.com, apps, ""], resources: [memcacheds, deployments, services], verbs: [get, list, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: manager, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: manager}
subjects: [{kind: ServiceAccount, name: manager, namespace: default}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: manager, namespace: default}
spec:
  selector: {matchLabels: {app: manager}}
  template:
    metadata: {labels: {app: manager}}
    spec:
      serviceAccountName: manager
      containers: [{name: manager, image: "controller:latest"}]
