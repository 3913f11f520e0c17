name: explore/stale-platform
description: A fake of OpenShift's platform whose watch is late does its work once it has caught up.
tags: [explore]
needs: [emulated-controllers]
cluster: {topology: sno}
steps: []
variants:
  projects:
    steps:
      - fault: {type: delayWatch, component: openshift-apiserver, resource: namespaces, for: 2m}
      - create: {apiVersion: v1, kind: Namespace, metadata: {name: late}}
      - expect: {resource: projects.project.openshift.io/late, absent: true, for: 1m, within: 1s}
      - expect: {resource: projects.project.openshift.io/late, count: 1}
  subscriptions:
    steps:
      - fault: {type: delayWatch, component: olm, resource: subscriptions, for: 2m}
      - create:
          apiVersion: operators.coreos.com/v1alpha1
          kind: Subscription
          metadata: {name: ptp}
          spec: {name: ptp-operator, source: operators, sourceNamespace: openshift-marketplace}
      - expect: {resource: crd/ptpconfigs.ptp.openshift.io, absent: true, for: 1m, within: 1s}
      - expect: {resource: crd/ptpconfigs.ptp.openshift.io, count: 1}
  # The Project comes and goes while the watch shows nothing.
  missed-deletion:
    steps:
      - fault: {type: expireWatch, component: openshift-apiserver, resource: projects, for: 2m}
      - create: {apiVersion: project.openshift.io/v1, kind: ProjectRequest, metadata: {name: shop}}
      - expect: {resource: project/shop, for: 1s}
      - delete: project/shop
      - expect: {resource: namespace/shop, for: 1m, within: 1s}
      - expect: {resource: namespace/shop, absent: true}
  a-step-waits:
    steps:
      - fault: {type: delayWatch, component: olm, resource: subscriptions, for: 2m}
      - apply: ../platform/site/day2
      - expect: {resource: ptpconfig/follower, namespace: openshift-ptp}
