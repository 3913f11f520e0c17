apiVersion: v1
kind: Node
metadata: {name: only}
status:
  capacity: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
