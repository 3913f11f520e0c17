apiVersion: v1
kind: Service
metadata: {name: internal, annotations: {service.kubernetes.io/topology-aware-hints: auto, service.kubernetes.io/topology-mode: auto}}
spec:
  selector: {app: web}
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 60}}
  externalIPs: [192.0.2.10]
  ports: [{name: http, port: 80, targetPort: http}, {name: dns, port: 53, protocol: UDP}]
---
apiVersion: v1
kind: Service
metadata: {name: balanced}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  loadBalancerClass: example.com/balancer
  loadBalancerSourceRanges: ["2001:db8::/32"]
  ports: [{port: 443}]
status: {loadBalancer: {ingress: [{ip: 192.0.2.11}, {hostname: web.example.com}]}}
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {clusterIP: None}
---
apiVersion: v1
kind: Service
metadata: {name: alias}
spec: {type: ExternalName, externalName: db.example.com}
---
apiVersion: v1
kind: Endpoints
metadata: {name: web}
subsets:
  - addresses: [{ip: 192.0.2.7, hostname: web-0, nodeName: node-1}]
    notReadyAddresses: [{ip: "2001:db8::7"}]
    ports: [{name: http, port: 8080}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: four}
addressType: IPv4
ports: [{name: http, port: 8080}]
endpoints:
  - {addresses: [192.0.2.7], deprecatedTopology: {rack: one}, hints: {forZones: [{name: a}], forNodes: [{name: node-1}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: six}
addressType: IPv6
endpoints: [{addresses: ["2001:db8::7"]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: named}
addressType: FQDN
endpoints: [{addresses: [db.example.com]}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, annotations: {kubernetes.io/ingress.class: edge}}
spec:
  defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: assets}}
  tls: [{hosts: ["*.example.com"], secretName: tls}]
  rules:
    - host: web.example.com
      http: {paths: [{path: /shop/, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
status: {loadBalancer: {ingress: [{ip: "2001:db8::11", hostname: web.example.com}]}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: edge}
spec:
  controller: example.com/ingress
  parameters: {apiGroup: example.com, kind: Settings, name: edge, scope: Namespace, namespace: edge}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {matchLabels: {app: web}}
  policyTypes: [Ingress, Egress]
  ingress: [{from: [{namespaceSelector: {matchLabels: {team: web}}}], ports: [{port: 8000, endPort: 9000}]}]
  egress: [{to: [{ipBlock: {cidr: 192.0.2.1/24, except: [192.0.2.128/25]}}], ports: [{port: dns}]}]
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: "2001:db8::1"}
spec: {parentRef: {group: example.com, resource: gateways, namespace: edge, name: main}}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: second}
spec: {cidrs: ["2001:db8::/112"]}
status: {conditions: [{type: Ready, status: "False", reason: Waiting, lastTransitionTime: "2010-01-01T00:00:00Z"}]}
