apiVersion: v1
kind: Namespace
metadata:
  name: openshift-cluster-node-tuning-operator
  annotations:
    openshift.io/node-selector: ""
    workload.openshift.io/allowed: management
  labels:
    # The node agent writes the machine's sysctls.
    pod-security.kubernetes.io/enforce: privileged
