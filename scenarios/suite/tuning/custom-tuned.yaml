name: tuning/custom-tuned
description: A Tuned follows a pod's label to its node, and what the agent cannot apply shows in that node's Profile.
tags: [tuning]
components: [node-tuning]
values: {own: openshift-cluster-node-tuning-operator}
invariants:
  - always: {resource: hosts, matches: {reboots: 0}}
  - always: {resource: hosts, where: {matches: {sysctls: {vm.swappiness: "1"}}}, count: {max: 1}}
steps:
  - apply:
      apiVersion: tuned.openshift.io/v1
      kind: Tuned
      metadata: {name: database, namespace: $(own)}
      spec:
        profile:
          - name: database
            data: |
              [main]
              include=openshift-node
              [sysctl]
              vm.swappiness=1
              [disk]
              readahead=4096
        recommend:
          - {profile: database, priority: 10, match: [{label: app, value: database, type: pod}]}
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: database, labels: {app: database}}
      spec: {nodeName: worker-2, containers: [{name: main, image: example.com/database}]}
  - expect: {resource: hosts/worker-2, matches: {sysctls: {vm.swappiness: "1"}}}
  - expect:
      resource: profiles.tuned.openshift.io/worker-2
      namespace: $(own)
      conditions: {Applied: "True", Degraded: {status: "False", reason: TunedWarning, message: {regex: '\[disk\]$'}}}

  - patch:
      resource: tuned/database
      namespace: $(own)
      with: {spec: {profile: [{name: database, data: "[main]\ninclude=missing"}]}}
  - expect:
      resource: profiles.tuned.openshift.io/worker-2
      namespace: $(own)
      conditions: {Applied: "False", Degraded: {status: "True", message: there is no profile named "missing"}}
  - expect: {resource: co/node-tuning, conditions: {Available: {status: "True", reason: ProfileDegraded}, Degraded: "False"}}

  - delete: pod/database
  - expect: {resource: hosts/worker-2, matches: {sysctls: {vm.swappiness: "10"}}}

  - patch: {resource: tuned/default, namespace: $(own), with: {spec: {managementState: Removed}}}
  - expect: {resource: profiles.tuned.openshift.io, namespace: $(own), absent: true}
  - patch: {resource: tuned/default, namespace: $(own), with: {spec: {managementState: Managed}}}
  - expect: {resource: profiles.tuned.openshift.io, namespace: $(own), count: 6, conditions: {Applied: "True"}}
