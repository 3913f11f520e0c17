apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {mode: shared}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu}
spec:
  devices:
    requests:
      - {name: first, exactly: {deviceClassName: gpu, tolerations: [{key: worn, operator: Exists}]}}
      - {name: second, firstAvailable: [{name: large, deviceClassName: gpu, allocationMode: All}]}
    constraints: [{requests: [first, second/large], matchAttribute: example.com/numa}]
    config: [{requests: [first], opaque: {driver: gpu.example.com, parameters: {mode: shared}}}]
status:
  allocation: {devices: {results: [{request: first, driver: gpu.example.com, pool: node-1, device: gpu-0}]}}
  reservedFor: [{resource: pods, name: web, uid: web}]
  devices:
    - driver: gpu.example.com
      pool: node-1
      device: gpu-0
      networkData: {interfaceName: net1, hardwareAddress: "02:00:00:00:00:01", ips: ["2001:db8::7/64"]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec:
  metadata: {labels: {app: web}}
  spec: {devices: {requests: [{name: first, exactly: {deviceClassName: gpu}}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: node-1-gpus}
spec:
  driver: gpu.example.com
  pool: {name: rack/node-1, generation: 1, resourceSliceCount: 1}
  nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: Exists}]}]}
  devices:
    - name: gpu-0
      attributes: {model: {string: large}, example.com/firmware: {version: 1.2.3-rc.1}}
      capacity: {memory: {value: 8Gi}}
