apiVersion: apps/v1
kind: Deployment
metadata:
  name: cluster-node-tuning-operator
  namespace: openshift-cluster-node-tuning-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      name: cluster-node-tuning-operator
  template:
    metadata:
      annotations:
        target.workload.openshift.io/management: '{"effect": "PreferredDuringScheduling"}'
      labels:
        name: cluster-node-tuning-operator
    spec:
      serviceAccountName: cluster-node-tuning-operator
      priorityClassName: system-cluster-critical
      # Preferred only, as a cluster with a hosted control plane has no masters.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
      tolerations:
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: cluster-node-tuning-operator
          image: "@IMAGE@"
          imagePullPolicy: IfNotPresent
          args:
            - operator
            - --leader-elect
            - --webhook-address=0.0.0.0:4343
            - --webhook-cert-dir=/etc/webhook
            - --health-address=0.0.0.0:8081
          env:
            - {name: RELEASE_VERSION, value: "@VERSION@"}
            - {name: CLUSTER_NODE_TUNED_IMAGE, value: "@IMAGE@"}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: webhook, containerPort: 4343}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 30
          # Fails until the certificate is there, so that the Service sends no call that cannot be answered.
          readinessProbe:
            httpGet: {path: /readyz, port: health}
          resources:
            requests: {cpu: 10m, memory: 20Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: certificate, mountPath: /etc/webhook, readOnly: true}
      volumes:
        # Optional, so that the controllers run while the certificate is still being issued.
        - name: certificate
          secret: {secretName: performance-addon-operator-webhook-cert, optional: true}
