name: nodes/job-on-tainted-masters
description: >-
  A Job that selects the masters without tolerating their taint never runs, so the server that it should boot is never
  called. See https://bugs.launchpad.net/starlingx/+bug/1968183.
tags: [nodes, scheduling]
cluster:
  kubernetes: "1.21"
  nodes: [{role: master, count: 2}, {role: worker, count: 6}]
mocks:
  bmc:
    - {method: POST, path: /redfish/v1/Managers/1/VirtualMedia/CD/Actions/VirtualMedia.InsertMedia, status: 204}
    - {method: POST, path: /redfish/v1/Systems/1/Actions/ComputerSystem.Reset, status: 204}
images:
  example.com/rvmc:
    calls:
      - url: http://bmc.mock/redfish/v1/Managers/1/VirtualMedia/CD/Actions/VirtualMedia.InsertMedia
        body: {Image: "http://images.example.com/subcloud.iso", Inserted: true}
      - url: http://bmc.mock/redfish/v1/Systems/1/Actions/ComputerSystem.Reset
        body: {ResetType: "On"}
values:
  tolerations: []
  message: >-
    0/8 nodes are available: 2 node(s) had taint {node-role.kubernetes.io/master: }, that the pod didn't tolerate,
    6 node(s) didn't match Pod's node affinity/selector.
steps:
  - create:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: rvmc}
      spec:
        template:
          spec:
            restartPolicy: Never
            nodeSelector: {node-role.kubernetes.io/master: ""}
            tolerations: $(tolerations)
            containers: [{name: rvmc, image: "example.com/rvmc:1"}]
variants:
  pending:
    needs: [emulated-controllers]
    steps:
      - expect:
          resource: pods
          matches: {status: {phase: Pending}}
          conditions: {PodScheduled: {status: "False", reason: Unschedulable, message: $(message)}}
          for: 14m
      - name: the events went through events.k8s.io, and so have no count
        expect:
          resource: events
          where: {matches: {reason: FailedScheduling}}
          matches: {message: $(message), action: Scheduling}
          cel: "!has(object.count)"
  # The event in the StarlingX bug has a count, which a scheduler gives only after it has fallen back to core events.
  counted-events:
    tags: [legacy-event-recorder]
    cluster: {quirks: {legacy-event-recorder: true}}
    needs: [emulated-controllers]
    steps:
      - expect:
          resource: pods
          matches: {status: {phase: Pending}}
          conditions: {PodScheduled: {status: "False", reason: Unschedulable, message: $(message)}}
          for: 14m
      - name: one event counts every try; the StarlingX bug shows 13
        expect:
          resource: events
          where: {matches: {reason: FailedScheduling}}
          count: 1
          matches: {message: $(message)}
          cel: "has(object.count) && object.count >= 11 && object.count <= 17"
          within: 1s
  with-toleration:
    values:
      tolerations: [{key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}]
    steps:
      - include: steps/server-is-booted.yaml
  taint-removed:
    needs: [no-other-nodes]
    steps:
      - expect: {resource: pods, conditions: {PodScheduled: {status: "False", message: {regex: '2 node\(s\) had .*taint'}}}}
      - taint: {resource: node/master-0, with: "node-role.kubernetes.io/master:NoSchedule-"}
      - include: steps/server-is-booted.yaml
