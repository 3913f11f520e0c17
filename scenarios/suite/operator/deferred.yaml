name: operator/deferred
description: From 4.17 a Tuned can hold its changes until the node's next reboot.
tags: [operator]
cluster: {release: "4.17", topology: sno}
components: [node-tuning]
values:
  own: openshift-cluster-node-tuning-operator
  tuning: profiles.tuned.openshift.io/master-0
  mode: always
steps:
  - apply:
      apiVersion: tuned.openshift.io/v1
      kind: Tuned
      metadata: {name: later, namespace: $(own), annotations: {tuned.openshift.io/deferred: $(mode)}}
      spec:
        profile: [{name: later, data: "[sysctl]\nkernel.shmmni=8192"}]
        recommend: [{profile: later, priority: 10}]
variants:
  always:
    steps:
      - expect:
          resource: $(tuning)
          namespace: $(own)
          conditions: &held {Applied: {status: "False", reason: Deferred}, Degraded: {status: "True", reason: TunedDeferredUpdate}}
      - name: a new agent does not take its start for a reboot
        delete: {resource: pods, namespace: $(own), selector: openshift-app=tuned}
      - expect: {resource: hosts/master-0, cel: "!('kernel.shmmni' in object.sysctls)", for: 10m}
      - reboot: master-0
      - expect: {resource: hosts/master-0, matches: {sysctls: {kernel.shmmni: "8192"}}, within: 15m}
      - expect: {resource: $(tuning), namespace: $(own), conditions: {Applied: "True", Degraded: "False"}, for: 1m}
  update:
    values: {mode: update}
    steps:
      - name: a switch of profile is not held
        expect: {resource: hosts/master-0, matches: {sysctls: {kernel.shmmni: "8192"}}}
      - patch: {resource: tuned/later, namespace: $(own), with: {spec: {profile: [{name: later, data: "[sysctl]\nkernel.shmmni=1024"}]}}}
      - expect: {resource: $(tuning), namespace: $(own), conditions: *held}
      - expect: {resource: hosts/master-0, matches: {sysctls: {kernel.shmmni: "8192"}}, for: 10m}
      - name: without the annotation the change is due at once
        patch: {resource: tuned/later, namespace: $(own), with: {metadata: {annotations: null}}}
      - expect: {resource: hosts/master-0, matches: {reboots: 0, sysctls: {kernel.shmmni: "1024"}}}
  too-early:
    cluster: {release: "4.16"}
    steps:
      - expect: {resource: hosts/master-0, matches: {reboots: 0, sysctls: {kernel.shmmni: "8192"}}}
