name: platform/claim-without-a-class
description: Where no StorageClass is the default, a claim without a class binds to a volume without one.
tags: [platform]
needs: [no-other-nodes]
cluster: {topology: none}
steps:
  - create:
      - apiVersion: v1
        kind: PersistentVolume
        metadata: {name: disk}
        spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /var/db}}
      - apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: data}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  - expect: {resource: pvc/data, matches: {spec: {storageClassName: null}, status: {phase: Bound}}, within: 45s}
