apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cluster-node-tuning:tuned
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cluster-node-tuning:tuned
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "cluster-node-tuning:tuned"}
subjects:
  - {kind: ServiceAccount, name: tuned, namespace: openshift-cluster-node-tuning-operator}
