name: kubernetes/claims-of-a-pod
description: A pod gets claims from its templates, waits for its ephemeral volume, and takes them all along when it goes.
tags: [kubernetes]
cluster: {kubernetes: "1.34", topology: sno}
needs: [emulated-controllers]
steps:
  - apply:
      - apiVersion: resource.k8s.io/v1
        kind: ResourceClaimTemplate
        metadata: {name: gpu}
        spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}
      - apiVersion: v1
        kind: Pod
        metadata: {name: db}
        spec:
          resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
          volumes:
            - name: scratch
              ephemeral:
                volumeClaimTemplate:
                  spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
          containers: [{name: db, image: "example.com/db:1"}]
  - expect: {resource: pod/db, conditions: {PodScheduled: {message: {regex: unbound immediate PersistentVolumeClaims}}}, for: 1m}
  - create: {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: late}, provisioner: storage.kubestage.io}
  - expect: {resource: pvc/db-scratch, matches: {status: {phase: Bound}}}
  - expect: {resource: pod/db, conditions: {Ready: "True"}, matches: {status: {resourceClaimStatuses: [{name: gpu}]}}}
  - expect: {resource: resourceclaims, count: 1, for: 1m}
  - delete: pod/db
  - expect: {resource: pv, absent: true}
  - expect: {resource: resourceclaims, absent: true}
