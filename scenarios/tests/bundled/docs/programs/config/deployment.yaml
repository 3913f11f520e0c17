apiVersion: apps/v1
kind: Deployment
metadata: {name: mine, namespace: default}
spec:
  selector: {matchLabels: {app: mine}}
  template:
    metadata: {labels: {app: mine}}
    spec:
      containers:
        - {name: main, image: "example.com/mine:1", envFrom: [{configMapRef: {name: rendered}}]}
        - {name: agent, image: "example.com/agent:1"}
