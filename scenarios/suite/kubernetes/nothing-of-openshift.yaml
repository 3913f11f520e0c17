name: kubernetes/nothing-of-openshift
description: A plain cluster has kubeadm's labels and taints, and none of OpenShift's kinds, namespaces or pods.
tags: [kubernetes]
cluster:
  kubernetes: "1.34"
  nodes: [{role: master}, {role: worker}]
needs: [no-other-nodes]
steps:
  - expect:
      resource: node/master-0
      conditions: {Ready: "True"}
      matches:
        metadata: {labels: {node-role.kubernetes.io/control-plane: "", node-role.kubernetes.io/master: null}}
        spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}
  - expect:
      resource: node/worker-0
      matches: {status: {nodeInfo: {kubeletVersion: v1.34.3}, allocatable: {pods: "110"}}}
      cel: "!has(object.spec.taints) && !object.metadata.labels.exists(key, key.contains('node-role'))"
  - expect: {resource: namespaces, count: 4}
  - expect: {resource: customresourcedefinitions, absent: true, for: 1m}
  - expect: {resource: pods, namespace: "*", absent: true, for: 1m}
  - expect: {resource: configmaps, count: 1, matches: {metadata: {name: kube-root-ca.crt}}}
