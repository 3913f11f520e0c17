apiVersion: v1
kind: Pod
metadata: {name: pinned}
spec:
  containers:
    - {name: main, image: "example.com/dpdk:1", resources: {limits: {cpu: "2", memory: 256Mi}}}
