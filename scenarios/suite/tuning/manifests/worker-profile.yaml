apiVersion: performance.openshift.io/v2
kind: PerformanceProfile
metadata:
  name: performance
spec:
  cpu:
    isolated: 2-3
    reserved: 0-1
  nodeSelector:
    node-role.kubernetes.io/worker: ""
