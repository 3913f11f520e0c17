apiVersion: v1
kind: ServiceAccount
metadata:
  name: cluster-node-tuning-operator
  namespace: openshift-cluster-node-tuning-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cluster-node-tuning-operator
rules:
  # Pods are watched only while a Tuned matches on pod labels.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [performance.openshift.io]
    resources: [performanceprofiles]
    verbs: [list, watch, patch]
  - apiGroups: [performance.openshift.io]
    resources: [performanceprofiles/status, performanceprofiles/finalizers]
    verbs: [update]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigs, kubeletconfigs]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools, containerruntimeconfigs]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [config.openshift.io]
    resources: [infrastructures, featuregates]
    verbs: [get, list, watch]
  - apiGroups: [config.openshift.io]
    resources: [nodes, clusteroperators]
    verbs: [list, watch, create]
  - apiGroups: [config.openshift.io]
    resources: [nodes]
    resourceNames: [cluster]
    verbs: [update]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators/status]
    resourceNames: [node-tuning]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cluster-node-tuning-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-node-tuning-operator}
subjects:
  - {kind: ServiceAccount, name: cluster-node-tuning-operator, namespace: openshift-cluster-node-tuning-operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cluster-node-tuning-operator
  namespace: openshift-cluster-node-tuning-operator
rules:
  - apiGroups: [tuned.openshift.io]
    resources: [tuneds, profiles]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [tuned.openshift.io]
    resources: [tuneds/status]
    verbs: [update]
  - apiGroups: [tuned.openshift.io]
    resources: [tuneds/finalizers]
    resourceNames: [default]
    verbs: [update]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch, create]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [tuned]
    verbs: [update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [node-tuning-operator-lock]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cluster-node-tuning-operator
  namespace: openshift-cluster-node-tuning-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cluster-node-tuning-operator}
subjects:
  - {kind: ServiceAccount, name: cluster-node-tuning-operator, namespace: openshift-cluster-node-tuning-operator}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tuned
  namespace: openshift-cluster-node-tuning-operator
---
# The agent annotates its Node with the kubelet's credentials, so that it cannot write to any other.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tuned
  namespace: openshift-cluster-node-tuning-operator
rules:
  - apiGroups: [tuned.openshift.io]
    resources: [profiles]
    verbs: [list, watch]
  - apiGroups: [tuned.openshift.io]
    resources: [profiles/status]
    verbs: [update]
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tuned
  namespace: openshift-cluster-node-tuning-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tuned}
subjects:
  - {kind: ServiceAccount, name: tuned, namespace: openshift-cluster-node-tuning-operator}
