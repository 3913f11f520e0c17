name: platform/monitoring
description: Monitoring's objects are stored whole, and an event says that nothing acts on them.
tags: [platform]
cluster: {topology: none}
values:
  spec: {selector: {matchLabels: {app: web}}, endpoints: [{port: metrics, tlsConfig: {serverName: web.default.svc}}], sampleLimit: 10}
steps:
  - apply: {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: web}, spec: $(spec)}
  - expect: {resource: smon/web, matches: {spec: $(spec)}}
  - apply: {apiVersion: monitoring.coreos.com/v1, kind: PodMonitor, metadata: {name: web}, spec: {podMetricsEndpoints: [{port: metrics}]}}
    rejected: {code: 422, message: "spec.selector: Required value"}
variants:
  stored: {}
  not-modelled:
    needs: [emulated-controllers]
    steps:
      - expect: {resource: events, where: {matches: {reason: NotModelled, involvedObject: {kind: ServiceMonitor, name: web}}}, for: 1s, within: 10s}
