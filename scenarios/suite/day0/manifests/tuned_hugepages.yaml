# From a public report on Day-0 profiles in OpenShift 4.15.0-rc.0, unchanged. It follows on from
# https://issues.redhat.com/browse/OCPBUGS-18640
---
kind: Tuned
apiVersion: tuned.openshift.io/v1
metadata:
  name: hugepages
  namespace: openshift-cluster-node-tuning-operator
spec:
  profile:
    - name: openshift-node-hugepages
      data: |
        [main]
        summary=Boot time configuration for hugepages
        include=openshift-node
        [bootloader]
        cmdline_openshift_node_hugepages=default_hugepagesz=2M hugepages=32
  recommend:
    - machineConfigLabels:
        machineconfiguration.openshift.io/role: "master"
      priority: 25
      profile: openshift-node-hugepages
