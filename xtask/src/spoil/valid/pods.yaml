# Pods, between them with nearly every field. The other workloads keep their templates small.
apiVersion: v1
kind: Pod
metadata:
  name: containers
  labels: {app: web}
  annotations: {controller.kubernetes.io/pod-deletion-cost: "5"}
  finalizers: [example.com/keep]
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: owner, controller: true}]
spec:
  restartPolicy: OnFailure
  activeDeadlineSeconds: 600
  resourceClaims: [{name: gpu, resourceClaimName: gpu}, {name: nic, resourceClaimTemplateName: nic}]
  volumes: [{name: scratch, emptyDir: {sizeLimit: 1Gi}}, {name: disk, persistentVolumeClaim: {claimName: disk}}]
  initContainers:
    - {name: setup, image: example.com/setup:1, resources: {requests: {cpu: 100m}}}
    - name: sidecar
      image: example.com/proxy:1
      restartPolicy: Always
      ports: [{containerPort: 9000, hostPort: 9000}]
      resources: {requests: {cpu: 100m}}
      startupProbe: {grpc: {port: 9000}}
  containers:
    - name: web
      image: example.com/web:1
      ports: [{name: http, containerPort: 8080, hostPort: 80, hostIP: 192.0.2.1}]
      env:
        - {name: PLAIN, value: text}
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
        - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
        - {name: LEVEL, valueFrom: {configMapKeyRef: {name: settings, key: level}}}
      envFrom: [{prefix: DB_, secretRef: {name: database}}]
      volumeMounts: [{name: scratch, mountPath: /scratch, subPath: web, readOnly: true, recursiveReadOnly: Enabled}]
      volumeDevices: [{name: disk, devicePath: /dev/data}]
      resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]
      resources:
        requests: {cpu: 500m, memory: 1Gi, hugepages-2Mi: 4Mi}
        limits: {memory: 1Gi, hugepages-2Mi: 4Mi, example.com/card: "1"}
        claims: [{name: gpu, request: first}]
      livenessProbe: {httpGet: {port: http, httpHeaders: [{name: X-Probe, value: live}]}}
      readinessProbe: {tcpSocket: {port: 8080}}
      lifecycle: {postStart: {exec: {command: [warm]}}, preStop: {sleep: {seconds: 5}}}
  ephemeralContainers:
    - {name: debug, image: example.com/debug:1, targetContainerName: web, volumeMounts: [{name: scratch, mountPath: /s}]}
status:
  phase: Running
  hostIP: 192.0.2.1
  hostIPs: [{ip: 192.0.2.1}]
  podIP: 192.0.2.7
  podIPs: [{ip: 192.0.2.7}, {ip: "2001:db8::7"}]
  conditions: [{type: example.com/gate, status: "True", observedGeneration: 1}]
  resourceClaimStatuses: [{name: nic, resourceClaimName: nic-1}]
  initContainerStatuses: [{name: setup, state: {terminated: {exitCode: 0}}}]
  ephemeralContainerStatuses: [{name: debug, state: {terminated: {exitCode: 1}}}]
  containerStatuses: [{name: web, state: {terminated: {exitCode: 0}}, user: {linux: {uid: 1, gid: 1}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: placement, labels: {app: web, version: "1"}}
spec:
  schedulingGates: [{name: example.com/wait}]
  readinessGates: [{conditionType: example.com/gate}]
  nodeSelector: {beta.kubernetes.io/os: linux}
  tolerations: [{key: example.com/busy, value: very, effect: NoExecute, tolerationSeconds: 60}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: node-role.kubernetes.io/master, operator: In, values: [a]}]
            matchFields: [{key: metadata.name, operator: NotIn, values: [node-1]}]
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 5, preference: {matchExpressions: [{key: cores, operator: Gt, values: ["4"]}]}}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: zone, labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [version], namespaces: [web]}
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 5, podAffinityTerm: {topologyKey: zone, labelSelector: {matchExpressions: [{key: app, operator: Exists}]}}}
  topologySpreadConstraints:
    - {maxSkew: 1, minDomains: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app]}
  dnsPolicy: None
  dnsConfig: {nameservers: ["2001:db8::53"], searches: [_svc.example.com], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 192.0.2.9, hostnames: [db.example.com]}]
  imagePullSecrets: [{name: registry}]
  resources: {limits: {cpu: "2", memory: 2Gi}}
  containers: [{name: web, image: web, resources: {limits: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: security
  annotations:
    seccomp.security.alpha.kubernetes.io/pod: localhost/strict
    container.apparmor.security.beta.kubernetes.io/web: localhost/web
spec:
  os: {name: linux}
  hostUsers: false
  shareProcessNamespace: true
  securityContext:
    supplementalGroups: [5]
    seccompProfile: {type: Localhost, localhostProfile: strict}
    appArmorProfile: {type: RuntimeDefault}
    sysctls: [{name: net.core.somaxconn, value: "1024"}, {name: kernel.shmmax, value: "1"}]
  containers:
    - name: web
      image: example.com/web:latest
      securityContext: {allowPrivilegeEscalation: false, procMount: Unmasked, capabilities: {add: [NET_ADMIN]}}
---
apiVersion: v1
kind: Pod
metadata: {name: windows}
spec:
  os: {name: windows}
  hostNetwork: true
  nodeName: node-1
  securityContext: {windowsOptions: {hostProcess: true, runAsUserName: 'WORK\web'}}
  containers:
    - {name: web, image: example.com/web:1, ports: [{containerPort: 80}], securityContext: {windowsOptions: {}}}
