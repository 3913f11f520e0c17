apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: default}
data: {mode: lenient}
