apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 60-worker-audit
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  kernelArguments: [audit=0]
