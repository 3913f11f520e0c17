apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata: {name: single-numa-node}
spec:
  machineConfigPoolSelector:
    matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}
  kubeletConfig:
    cpuManagerPolicy: static
    reservedSystemCPUs: "0"
    topologyManagerPolicy: single-numa-node
