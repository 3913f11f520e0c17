apiVersion: performance.openshift.io/v2
kind: PerformanceProfile
metadata:
  name: small
spec:
  cpu:
    isolated: 1-3
    reserved: "0"
  nodeSelector:
    node-role.kubernetes.io/master: ""
