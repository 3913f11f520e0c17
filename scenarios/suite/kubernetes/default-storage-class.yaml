name: kubernetes/default-storage-class
description: A claim that names no class gets a volume, which goes with the claim unless its class retains it.
tags: [kubernetes]
cluster: {kubernetes: "1.34", topology: sno}
needs: [no-other-nodes]
values:
  claim: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 3Gi}}}
steps:
  - apply:
      - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: kept}, provisioner: storage.kubestage.io, reclaimPolicy: Retain}
      - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: $(claim)}
      - apiVersion: v1
        kind: Pod
        metadata: {name: db}
        spec:
          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
          containers: [{name: db, image: "example.com/db:1"}]
  - expect: {resource: pvc/data, matches: {status: {phase: Bound, capacity: {storage: 3Gi}}}}
  - expect: {resource: pod/db, conditions: {Ready: "True"}}
  - expect: {resource: pv, count: 1}
  - delete: pod/db
  - delete: pvc/data
variants:
  deleted:
    steps:
      - expect: {resource: pv, absent: true}
  retained:
    values:
      claim: {storageClassName: kept}
    steps:
      - expect: {resource: pv, count: 1, matches: {status: {phase: Released}}, for: 1m}
