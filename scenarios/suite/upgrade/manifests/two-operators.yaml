apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: {name: dns}
status: {versions: [{name: operator, version: 0.0.1-snapshot}]}
---
apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: {name: storage}
status: {versions: [{name: operator, version: 0.0.1-snapshot}]}
