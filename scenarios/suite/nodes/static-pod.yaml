name: nodes/static-pod
description: A manifest on a node's disk runs there, and its mirror in the API comes back when it is deleted.
tags: [nodes]
cluster:
  topology: sno
  day0:
    apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfig
    metadata: {name: 50-vip, labels: {machineconfiguration.openshift.io/role: master}}
    spec:
      config:
        ignition: {version: 3.2.0}
        storage:
          files:
            - path: /etc/kubernetes/manifests/vip.yaml
              contents:
                source: "data:,\
                  %7B%22apiVersion%22:%22v1%22,%22kind%22:%22Pod%22,%22metadata%22:%7B%22name%22:%22vip%22%7D,%0A\
                  %22spec%22:%7B%22containers%22:%5B%7B%22name%22:%22vip%22,%22image%22:%22example.com/vip:1%22%7D%5D%7D%7D%0A"
        systemd:
          units: [{name: vip-check.service, enabled: true, contents: "[Service]"}]
steps:
  - expect: {resource: hosts/master-0, matches: {unmodelledUnits: [vip-check.service]}}
  - expect: {resource: pod/vip-master-0, conditions: {Ready: "True"}}
    save: mirror
  - delete: pod/vip-master-0
  - expect:
      resource: pod/vip-master-0
      cel: "object.metadata.uid != '$(mirror.metadata.uid)'"
      matches: {status: {containerStatuses: [{restartCount: 0, ready: true}]}}
