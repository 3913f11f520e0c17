name: tuning/webhook-denials
description: The webhook refuses profiles that cannot work.
tags: [tuning]
cluster: {release: "4.16", topology: sno}
components: [node-tuning]
# Where a message has two wordings, the first is our operator's and the second OpenShift's.
steps:
  - apply: manifests/cnf-profile.yaml
  - expect: {resource: performanceprofile/performance, matches: {metadata: {finalizers: [foreground-deletion]}}}
  - patch: {resource: performanceprofile/performance, with: {spec: {cpu: {isolated: 1-3}}}}
    rejected:
      code: 422
      message: {regex: 'spec.cpu: Forbidden: reserved (CPUs must not also be isolated: 1|and isolated cpus overlap: \[1\])'}
  - patch: {resource: performanceprofile/performance, with: {spec: {hugepages: {pages: [{size: 2Mi, count: 1}]}}}}
    rejected: {code: 422, message: spec.hugepages.pages}
  - name: a second profile for the same nodes
    create:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: twin}
      spec: {cpu: {reserved: "0", isolated: "1"}, nodeSelector: {node-role.kubernetes.io/worker-cnf: ""}}
    rejected:
      code: 422
      message: {regex: '"performance" already selects these nodes|the same node selector as the performance profile "performance"'}
