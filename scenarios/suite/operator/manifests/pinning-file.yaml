apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 02-master-workload-partitioning
  labels:
    machineconfiguration.openshift.io/role: master
spec:
  config:
    ignition: {version: 3.2.0}
    storage:
      files:
        - path: /etc/kubernetes/openshift-workload-pinning
          contents: {source: 'data:,{"management":{"cpuset":"0"}}'}
