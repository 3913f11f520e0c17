# Every source of a volume, in a pod and as a PersistentVolume.
apiVersion: v1
kind: PodTemplate
metadata: {name: common-volumes}
template:
  spec:
    containers: [{name: web, image: example.com/web:1}]
    volumes:
      - {name: host, hostPath: {path: /var/log, type: Directory}}
      - {name: secret, secret: {secretName: tls, items: [{key: tls.crt, path: certs/tls.crt, mode: 0400}]}}
      - name: labels
        downwardAPI:
          items:
            - {path: labels, fieldRef: {fieldPath: metadata.labels}}
            - {path: cpu, resourceFieldRef: {containerName: web, resource: limits.cpu, divisor: 1m}}
      - name: projected
        projected:
          sources:
            - configMap: {name: settings, items: [{key: level, path: other}]}
            - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}
            - serviceAccountToken: {path: token}
      - {name: inline, csi: {driver: csi.example.com, nodePublishSecretRef: {name: key}}}
      - name: claimed
        ephemeral:
          volumeClaimTemplate:
            metadata: {labels: {app: web}}
            spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: rare-volumes}
template:
  spec:
    containers: [{name: web, image: example.com/web:1}]
    volumes:
      - {name: git, gitRepo: {repository: https://example.com/site.git}}
      - {name: gce, gcePersistentDisk: {pdName: disk}}
      - {name: aws, awsElasticBlockStore: {volumeID: vol-1}}
      - {name: nfs, nfs: {server: files.example.com, path: /export}}
      - {name: iscsi, iscsi: {targetPortal: 192.0.2.5, iqn: "iqn.2001-04.com.example:disk", initiatorName: eui.0123456789abcdef}}
      - {name: gluster, glusterfs: {endpoints: gluster, path: data}}
      - {name: flocker, flocker: {datasetName: data}}
      - {name: rbd, rbd: {monitors: [192.0.2.5], image: disk}}
      - {name: cinder, cinder: {volumeID: disk}}
      - {name: ceph, cephfs: {monitors: [192.0.2.5]}}
      - {name: quobyte, quobyte: {registry: "192.0.2.5:7861", volume: data}}
      - {name: fc, fc: {targetWWNs: [500a0981891b8dc5], lun: 2}}
      - {name: flex, flexVolume: {driver: example.com/lvm, options: {size: 1G}}}
      - {name: share, azureFile: {secretName: key, shareName: data}}
      - {name: vsphere, vsphereVolume: {volumePath: disk.vmdk}}
      - {name: photon, photonPersistentDisk: {pdID: disk}}
      - {name: portworx, portworxVolume: {volumeID: disk}}
      - {name: azure, azureDisk: {diskName: disk, diskURI: https://example.com/disk.vhd}}
      - {name: storageos, storageos: {volumeName: data}}
      - {name: scaleio, scaleIO: {gateway: https://example.com, system: main, volumeName: data, secretRef: {name: key}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: csi}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  volumeAttributesClassName: fast
  csi: {driver: csi.example.com, volumeHandle: disk, nodePublishSecretRef: {name: key, namespace: storage}}
status: {phase: Available}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local}
spec:
  accessModes: [ReadWriteOncePod]
  capacity: {storage: 1Gi}
  local: {path: /mnt/disk}
  nodeAffinity:
    required: {nodeSelectorTerms: [{matchExpressions: [{key: beta.kubernetes.io/arch, operator: In, values: [amd64]}]}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: iscsi, annotations: {volume.beta.kubernetes.io/mount-options: ro}}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  iscsi: {targetPortal: 192.0.2.5, iqn: "iqn.2001-04.com.example:disk", initiatorName: eui.0123456789abcdef}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bound}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 2Gi}}
  selector: {matchLabels: {tier: fast}}
  volumeAttributesClassName: fast
  dataSource: {kind: PersistentVolumeClaim, name: original}
status:
  phase: Bound
  capacity: {storage: 1Gi}
  currentVolumeAttributesClassName: fast
  allocatedResources: {storage: 2Gi}
  allocatedResourceStatuses: {storage: NodeResizePending}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: populated, annotations: {volume.beta.kubernetes.io/storage-class: other}}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Gi}}
  dataSourceRef: {apiGroup: example.com, kind: Backup, name: monday}
