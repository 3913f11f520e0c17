# From a public report on Day-0 profiles in OpenShift 4.15.0-rc.0, unchanged. It follows on from
# https://issues.redhat.com/browse/OCPBUGS-18640
---
kind: PerformanceProfile
apiVersion: performance.openshift.io/v2
metadata:
  name: dpdk
spec:
  cpu:
    isolated: "1-3"
    reserved: "0"
  hugepages:
    defaultHugepagesSize: 2M
    pages:
      - size: 2M
        count: 32
  net:
    userLevelNetworking: true
  numa:
    topologyPolicy: single-numa-node
  realTimeKernel:
    enabled: false
  machineConfigPoolSelector:
    pools.operator.machineconfiguration.openshift.io/master: ""
  nodeSelector:
    node-role.kubernetes.io/master: ""
