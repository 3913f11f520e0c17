# What a new kind cluster has that no scenario may meet, and two objects that must come back as they were.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: kind-control-plane}
    status: {addresses: [{type: InternalIP, address: 127.0.0.1}]}
  - apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
    provisioner: rancher.io/local-path
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: edited, namespace: kube-public}, data: {state: new}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: deleted, namespace: kube-public}, data: {state: new}}
