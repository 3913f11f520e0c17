name: platform/projects
description: A ProjectRequest makes a namespace, every namespace has a Project, and deleting that deletes the namespace.
tags: [platform]
needs: [no-other-nodes]
cluster: {topology: none}
steps:
  - expect: {resource: project/openshift-monitoring}
  - create:
      - {apiVersion: project.openshift.io/v1, kind: ProjectRequest, metadata: {name: shop}, displayName: The shop}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: prices, namespace: shop}}
  - expect: {resource: project/shop, matches: {metadata: {annotations: {openshift.io/display-name: The shop}}}}
  - delete: project/shop
  - expect: {resource: namespace/shop, absent: true}
