name: explore/conflict-on-create
description: A conflict on a create does not mean that the object exists, so its controller tries again.
tags: [explore]
needs: [emulated-controllers]
cluster: {topology: none}
steps:
  - fault: {type: error, code: 409, component: service-account-controller, resource: serviceaccounts}
  - apply: {apiVersion: v1, kind: Namespace, metadata: {name: fresh}}
  - expect: {resource: serviceaccount/default, namespace: fresh}
