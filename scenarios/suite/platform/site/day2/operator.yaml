apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: ptp}
spec: {name: ptp-operator, channel: stable, source: catalog, sourceNamespace: openshift-marketplace}
---
apiVersion: v1
kind: Namespace
metadata: {name: openshift-ptp}
