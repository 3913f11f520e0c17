apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 99-master-audit
  labels: {machineconfiguration.openshift.io/role: master}
spec: {kernelArguments: [audit=1]}
