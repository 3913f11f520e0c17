# Given at Day 0, this spares a scenario the reboot of every node that its first profile would cause.
apiVersion: config.openshift.io/v1
kind: Node
metadata:
  name: cluster
spec:
  cgroupMode: v1
