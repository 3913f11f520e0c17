apiVersion: v1
kind: Namespace
metadata: {name: team}
spec: {finalizers: [example.com/keep]}
status: {phase: Active}
---
apiVersion: v1
kind: Node
metadata: {name: node-1}
spec:
  podCIDRs: [192.0.2.0/24, "2001:db8::/64"]
  providerID: example://node-1
  taints: [{key: example.com/busy, value: very, effect: NoSchedule}]
status:
  capacity: {cpu: "4", pods: "110", example.com/card: "1"}
  addresses: [{type: InternalIP, address: 192.0.2.1}]
  nodeInfo: {swap: {capacity: 1024}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
immutable: true
data: {level: debug}
binaryData: {logo: AAEC}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
type: kubernetes.io/basic-auth
stringData: {username: web}
---
apiVersion: v1
kind: Secret
metadata: {name: pull}
type: kubernetes.io/dockerconfigjson
immutable: true
data: {.dockerconfigjson: e30=}
---
apiVersion: v1
kind: Secret
metadata: {name: ssh}
type: kubernetes.io/ssh-auth
data: {ssh-privatekey: bm9uZQ==}
---
apiVersion: v1
kind: Secret
metadata: {name: tls}
type: kubernetes.io/tls
data: {tls.key: "", tls.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJlRENDQVIrZ0F3SUJBZ0lVWWtMZVlSa09KUzB6Q29WS25WTzZreW52em9Rd0NnWUlLb1pJemowRUF3SXcKRVRFUE1BMEdBMVVFQXd3R2MyRnRjR3hsTUNBWERUSTNNREV3TVRBMU1qazBNMW9ZRHpJeE1qWXhNakE0TURVeQpPVFF6V2pBUk1ROHdEUVlEVlFRRERBWnpZVzF3YkdVd1dUQVRCZ2NxaGtqT1BRSUJCZ2dxaGtqT1BRTUJCd05DCkFBUW5mTlhwL3pjQzBZLzQ3bEJwZ01FMXlQc0pVbTM0N0JVQmtXU1pUWnNGZUIyQnZKWC9WNUxLOWMyN3hSYUMKTi9UazJ5amxnazcrZDlCTGhURWRkNjhWbzFNd1VUQWRCZ05WSFE0RUZnUVU0bFRiM3NWMzBBdHJmSTRxalRuZApzN3RUUjlnd0h3WURWUjBqQkJnd0ZvQVU0bFRiM3NWMzBBdHJmSTRxalRuZHM3dFRSOWd3RHdZRFZSMFRBUUgvCkJBVXdBd0VCL3pBS0JnZ3Foa2pPUFFRREFnTkhBREJFQWlCcUhpNDIrbjZXVGRCdjIzM0pjTllXVXFpWk1vb2QKRDhNdVI0NzJhQlYxcEFJZ2FmRUVweFFRUlljd0NJVVJkcWhtYUxPaCtzOWNSVUZQYjN3WHIvdnR2ejA9Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K}
---
apiVersion: v1
kind: Secret
metadata: {name: token, annotations: {kubernetes.io/service-account.name: web}}
type: kubernetes.io/service-account-token
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, annotations: {kubernetes.io/enforce-mountable-secrets: "true"}}
secrets: [{name: login}]
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits:
    - type: Container
      min: {cpu: 100m}
      max: {cpu: "2"}
      default: {cpu: "1", hugepages-2Mi: 2Mi}
      defaultRequest: {cpu: 200m, hugepages-2Mi: 2Mi}
      maxLimitRequestRatio: {cpu: "10"}
    - {type: Pod, max: {memory: 1Gi}}
    - {type: PersistentVolumeClaim, min: {storage: 1Gi}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
spec:
  hard: {pods: "10", limits.cpu: "4", count/jobs.batch: "2"}
  scopes: [Terminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
status: {hard: {pods: "10"}, used: {pods: "1"}}
---
apiVersion: v1
kind: Event
metadata: {name: started}
involvedObject: {kind: Pod, name: web, namespace: elsewhere}
eventTime: "2010-01-01T00:00:00.000000Z"
reportingComponent: example.com/agent
reportingInstance: node-1
action: Start
reason: Started
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: pulled}
regarding: {kind: Pod, name: web, namespace: elsewhere}
eventTime: "2010-01-01T00:00:00.000000Z"
series: {count: 2, lastObservedTime: "2010-01-01T00:01:00.000000Z"}
reportingController: example.com/agent
reportingInstance: node-1
action: Pull
reason: Pulled
type: Normal
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader}
spec: {holderIdentity: web-0, leaseDurationSeconds: 15}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 1000
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandboxed}
handler: sandbox
overhead: {podFixed: {cpu: 250m}}
scheduling: {nodeSelector: {beta.kubernetes.io/os: linux}, tolerations: [{key: sandbox, operator: Exists}]}
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: client}
spec: {signerName: example.com/signer, usages: [client auth], request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIZk1JR0dBZ0VBTUNReEVUQVBCZ05WQkFvTUNHVjRZVzF3YkdWek1ROHdEUVlEVlFRRERBWnpZVzF3YkdVdwpXVEFUQmdjcWhrak9QUUlCQmdncWhrak9QUU1CQndOQ0FBUW5mTlhwL3pjQzBZLzQ3bEJwZ01FMXlQc0pVbTM0CjdCVUJrV1NaVFpzRmVCMkJ2SlgvVjVMSzljMjd4UmFDTi9UazJ5amxnazcrZDlCTGhURWRkNjhWb0FBd0NnWUkKS29aSXpqMEVBd0lEU0FBd1JRSWhBSjdhRUlPZHkwczJsakEwa0ZNMlNmekNxTld4QU5QUi95S0RqRnZvekVkRwpBaUI3L2w5R29rOHZyd2JHOHZRMXUzandWWWhLaEpLMGhUMTBzSG9WV0lCNUNRPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==}
status:
  conditions: [{type: Failed, status: "True"}, {type: Seen, status: Unknown}]
  certificate: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJlRENDQVIrZ0F3SUJBZ0lVWWtMZVlSa09KUzB6Q29WS25WTzZreW52em9Rd0NnWUlLb1pJemowRUF3SXcKRVRFUE1BMEdBMVVFQXd3R2MyRnRjR3hsTUNBWERUSTNNREV3TVRBMU1qazBNMW9ZRHpJeE1qWXhNakE0TURVeQpPVFF6V2pBUk1ROHdEUVlEVlFRRERBWnpZVzF3YkdVd1dUQVRCZ2NxaGtqT1BRSUJCZ2dxaGtqT1BRTUJCd05DCkFBUW5mTlhwL3pjQzBZLzQ3bEJwZ01FMXlQc0pVbTM0N0JVQmtXU1pUWnNGZUIyQnZKWC9WNUxLOWMyN3hSYUMKTi9UazJ5amxnazcrZDlCTGhURWRkNjhWbzFNd1VUQWRCZ05WSFE0RUZnUVU0bFRiM3NWMzBBdHJmSTRxalRuZApzN3RUUjlnd0h3WURWUjBqQkJnd0ZvQVU0bFRiM3NWMzBBdHJmSTRxalRuZHM3dFRSOWd3RHdZRFZSMFRBUUgvCkJBVXdBd0VCL3pBS0JnZ3Foa2pPUFFRREFnTkhBREJFQWlCcUhpNDIrbjZXVGRCdjIzM0pjTllXVXFpWk1vb2QKRDhNdVI0NzJhQlYxcEFJZ2FmRUVweFFRUlljd0NJVVJkcWhtYUxPaCtzOWNSVUZQYjN3WHIvdnR2ejA9Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: monitor}
rules: [{nonResourceURLs: [/metrics], verbs: [get]}]
aggregationRule: {clusterRoleSelectors: [{matchLabels: {example.com/monitor: "true"}}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: web}, {kind: User, name: reader}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: monitor}
roleRef: {kind: ClusterRole, name: monitor}
subjects: [{kind: ServiceAccount, name: web, namespace: team}, {kind: Group, name: monitors}]
