name: explore/kinds-of-faults
description: A fault goes by a kind's plural, also where several groups have it, or where a later step brings the kind.
tags: [explore]
needs: [emulated-controllers]
cluster: {topology: none}
steps: []
variants:
  in-several-groups:
    steps:
      - fault: {type: error, component: generic-garbage-collector, resource: configs, for: 2m}
      - create:
          apiVersion: samples.operator.openshift.io/v1
          kind: Config
          metadata: {name: orphan, ownerReferences: [{apiVersion: v1, kind: Namespace, name: gone, uid: gone}]}
          spec: {}
      - expect: {resource: configs.samples.operator.openshift.io/orphan, for: 100s, within: 1s}
      - expect: {resource: configs.samples.operator.openshift.io/orphan, absent: true}
  still-to-come:
    steps:
      - fault: {type: error, component: generic-garbage-collector, resource: ptpconfigs, for: 2m}
      - create:
          apiVersion: operators.coreos.com/v1alpha1
          kind: Subscription
          metadata: {name: ptp}
          spec: {name: ptp-operator, source: operators, sourceNamespace: openshift-marketplace}
      - create:
          apiVersion: ptp.openshift.io/v1
          kind: PtpConfig
          metadata: {name: orphan, ownerReferences: [{apiVersion: v1, kind: Namespace, name: gone, uid: gone}]}
          spec: {}
      - expect: {resource: ptpconfig/orphan, for: 100s, within: 1s}
      - expect: {resource: ptpconfig/orphan, absent: true}
