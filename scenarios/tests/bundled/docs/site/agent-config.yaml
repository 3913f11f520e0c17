apiVersion: v1beta1
kind: AgentConfig
metadata: {name: site}
hosts: [{hostname: edge, role: master}]
