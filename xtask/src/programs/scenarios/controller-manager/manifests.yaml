# Two copies of kube-controller-manager that run only the CronJob controller, which the emulator has no fake of.
apiVersion: v1
kind: Namespace
metadata: {name: cron}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cron, namespace: cron}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cron}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:controller:cronjob-controller"}
subjects: [{kind: ServiceAccount, name: cron, namespace: cron}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leader-election, namespace: cron}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leader-election, namespace: cron}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leader-election}
subjects: [{kind: ServiceAccount, name: cron, namespace: cron}]
---
# Its HTTPS server reads the cluster's client authorities as it starts.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cron, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: cron, namespace: cron}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cron, namespace: cron}
spec:
  replicas: 2
  selector: {matchLabels: {app: cron}}
  template:
    metadata: {labels: {app: cron}}
    spec:
      serviceAccountName: cron
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: cron}}
      containers:
        - name: manager
          image: kube-controller-manager
          args: [--controllers=cronjob-controller, --leader-elect-resource-namespace=cron]
          livenessProbe: {httpGet: {scheme: HTTPS, port: 10257, path: /healthz}}
          readinessProbe: {httpGet: {scheme: HTTPS, port: 10257, path: /healthz}}
