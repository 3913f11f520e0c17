name: operator/valid-tuneds
description: From 4.19 two texts for one TuneD profile make their Tuneds invalid, and no node's tuning changes meanwhile.
tags: [operator]
cluster: {release: "4.19", topology: sno}
components: [node-tuning]
values: {own: openshift-cluster-node-tuning-operator}
steps:
  - apply: &tuned
      apiVersion: tuned.openshift.io/v1
      kind: Tuned
      metadata: {name: second, namespace: $(own)}
      spec:
        profile: [{name: site, data: "[sysctl]\nkernel.shmmni=2"}]
        recommend: [{profile: site, priority: 10}]
  - expect: {resource: tuned/second, namespace: $(own), conditions: {Valid: "True"}}
  - expect: {resource: hosts/master-0, matches: {sysctls: {kernel.shmmni: "2"}}}
  - apply: {<<: *tuned, metadata: {name: first, namespace: $(own)}, spec: {profile: [{name: site, data: "[sysctl]\nkernel.shmmni=1"}]}}
  - expect: {resource: tuned/second, namespace: $(own), conditions: {Valid: {status: "False", reason: InvalidConfiguration}}}
  - expect: {resource: hosts/master-0, matches: {sysctls: {kernel.shmmni: "2"}}, for: 5m}
  - patch: {resource: tuned/second, namespace: $(own), with: {spec: {profile: null}}}
  - expect: {resource: hosts/master-0, matches: {sysctls: {kernel.shmmni: "1"}}}
