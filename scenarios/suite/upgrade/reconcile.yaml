name: upgrade/reconcile
description: Between updates the CVO undoes changes to the payload, unless an override covers them.
tags: [upgrade]
cluster: {topology: sno}
values: {own: openshift-machine-config-operator}
variants:
  undone:
    steps:
      - patch:
          resource: deployment/machine-config-operator
          namespace: $(own)
          type: strategic
          with: {spec: {replicas: 0, template: {spec: {containers: [{name: machine-config-operator, args: [--debug]}]}}}}
      - expect:
          resource: deployment/machine-config-operator
          namespace: $(own)
          matches: {spec: {replicas: 1, template: {spec: {containers: [{args: null}]}}}}
      - delete: {resource: deployment/machine-config-operator, namespace: $(own)}
      - expect: {resource: deployment/machine-config-operator, namespace: $(own), matches: {status: {availableReplicas: 1}}}
      - settle: {}
  overridden:
    steps:
      - patch:
          resource: clusterversion/version
          with: {spec: {overrides: [{group: apps, kind: Deployment, namespace: $(own), name: machine-config-operator, unmanaged: true}]}}
      - patch: {resource: deployment/machine-config-operator, namespace: $(own), with: {spec: {replicas: 0}}}
      - expect: {resource: deployment/machine-config-operator, namespace: $(own), cel: object.spec.replicas == 0, for: 10m}
      - patch: {resource: clusterversion/version, with: {spec: {overrides: null}}}
      - expect: {resource: deployment/machine-config-operator, namespace: $(own), matches: {spec: {replicas: 1}}, within: 5s}
  not-of-openshift:
    components: [{name: agent, manifests: manifests/agent.yaml}]
    steps:
      - patch: {resource: deployment/agent, with: {spec: {replicas: 2}}}
      - expect: {resource: deployment/agent, matches: {spec: {replicas: 2}}, for: 10m}
