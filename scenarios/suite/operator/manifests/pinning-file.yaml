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
          contents: {source: 'data:,%7B%22management%22:%7B%22cpuset%22:%220%22%7D%7D'}
