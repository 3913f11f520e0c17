apiVersion: v1
kind: Pod
metadata: {name: wide}
spec:
  containers:
    - {name: main, image: "example.com/dpdk:1", resources: {limits: {cpu: "3", memory: 256Mi}}}
