apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata:
  name: node-tuning
spec: {}
# What the Cluster Version Operator waits for. The operator writes the real status.
status:
  versions:
    - {name: operator, version: "@VERSION@"}
