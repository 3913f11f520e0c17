# From a public report on Day-0 profiles in OpenShift 4.15.0-rc.0, unchanged. It follows on from
# https://issues.redhat.com/browse/OCPBUGS-18640
---
kind: MachineConfigPool
apiVersion: machineconfiguration.openshift.io/v1
metadata:
  name: master
spec:
  machineConfigSelector:
    matchLabels:
      machineconfiguration.openshift.io/role: master
  nodeSelector:
    matchLabels:
      node-role.kubernetes.io/master: ""
