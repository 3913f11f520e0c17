name: workloads/stateful-set
description: A StatefulSet starts in order, waits for its volumes, and updates down to its partition.
tags: [workloads]
cluster: {topology: sno}
values:
  volume:
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: disk}
    spec: {storageClassName: local, capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /var/db}}
steps:
  - apply:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec:
        replicas: 3
        serviceName: db
        persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
        selector: {matchLabels: {app: db}}
        updateStrategy: {rollingUpdate: {partition: 1}}
        template:
          metadata: {labels: {app: db}}
          spec: {containers: [{name: db, image: "example.com/db:1"}]}
        volumeClaimTemplates:
          - metadata: {name: data}
            spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  - expect:
      resource: pods
      count: 1
      conditions: {PodScheduled: {message: {regex: pod has unbound immediate PersistentVolumeClaims}}}
      for: 1m
  - create: $(volume)
    copies: 3
  - expect: {resource: sts/db, matches: {status: {readyReplicas: 3}}}
  - expect: {resource: pvc/data-db-2, matches: {status: {phase: Bound}}}
  - patch: {resource: sts/db, with: [{op: replace, path: /spec/template/spec/containers/0/image, value: "example.com/db:2"}]}
  - expect: {resource: pod/db-2, matches: {spec: {containers: [{image: "example.com/db:2"}]}}}
  - expect: {resource: sts/db, matches: {status: {readyReplicas: 3, updatedReplicas: 2, currentReplicas: 1}}, for: 1m}
  - name: below the partition, a pod comes back as it was
    patch: {resource: pod/db-0, subresource: status, with: {status: {phase: Failed}}}
  - expect: {resource: pod/db-0, matches: {status: {phase: Pending}, spec: {containers: [{image: "example.com/db:1"}]}}}
  - patch: {resource: sts/db, with: {spec: {replicas: 1}}}
  - expect: {resource: pods, count: 1}
  - delete: pvc/data-db-2
  - expect: {resource: pv, where: {matches: {status: {phase: Released}}}, count: 1}
  - delete: sts/db
  - expect: {resource: pvc, absent: true}
