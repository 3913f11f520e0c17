apiVersion: v1beta1
kind: AgentConfig
metadata: {name: cell}
rendezvousIP: 192.0.2.17
hosts: [{hostname: cell-17}]
