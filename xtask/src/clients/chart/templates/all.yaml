apiVersion: example.com/v1
kind: Widget
metadata: {name: sample}
spec:
  size: {{ .Values.size }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sample}
spec:
  replicas: {{ .Values.size }}
  selector: {matchLabels: {app: sample}}
  template:
    metadata: {labels: {app: sample}}
    spec:
      containers: [{name: main, image: "sample:1"}]
