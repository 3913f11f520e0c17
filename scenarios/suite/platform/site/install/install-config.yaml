apiVersion: v1
baseDomain: example.com
metadata: {name: cell}
controlPlane: {name: master, replicas: 1}
compute: [{name: worker, replicas: 0}]
cpuPartitioningMode: AllNodes
imageDigestSources:
  - {source: example.com/release, mirrors: [mirror.example.com/release]}
platform: {none: {}}
sshKey: ssh-ed25519 AAAA admin
