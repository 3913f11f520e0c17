name: nodes/late-device-plugin
description: After a reboot the kubelet admits its pods before their device plugin is back, and refuses those with a device.
tags: [nodes]
values:
  nic: {name: example.com/nic}
cluster:
  kubernetes: "1.34"
  nodes: [{role: worker, hardware: {devices: [$(nic)]}}]
steps:
  - include: steps/pod-runs.yaml
    values: {name: before, resources: {limits: {example.com/nic: 1}}}
  - reboot: worker-0
variants:
  refused:
    steps:
      - expect:
          resource: pod/before
          matches: {status: {reason: UnexpectedAdmissionError, message: {regex: no healthy devices present}}}
      - expect: {resource: writes/worker-0, where: {matches: {object: {status: {allocatable: {example.com/nic: "0"}}}}}}
      - expect: {resource: hosts/worker-0, log: registration request from device plugin}
      - include: steps/pod-runs.yaml
        values: {name: after, resources: {limits: {example.com/nic: 1}}}
  back-at-once:
    values:
      nic: {name: example.com/nic, registersAfter: 0s}
    steps:
      - expect: {resource: pod/before, matches: {status: {containerStatuses: [{restartCount: 1, ready: true}]}}}
