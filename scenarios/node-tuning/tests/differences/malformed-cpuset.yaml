description: The webhook refuses a cpuset that does not parse, and one that gets in while it is down can still be deleted.
cluster: {release: "4.16", topology: sno}
components: [node-tuning]
steps:
  - apply: ../../../suite/tuning/manifests/cnf-profile.yaml
  - name: the operator's own write has passed the webhook, and cannot meet the fault below
    expect: {resource: performanceprofile/performance, matches: {metadata: {finalizers: [foreground-deletion]}}}
  - patch: {resource: performanceprofile/performance, with: {spec: {cpu: {isolated: 3-1}}}}
    rejected: {code: 422, message: spec.cpu.isolated is not a cpuset}

  - fault: {type: webhookTimeout, times: 1}
  - create:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: garbage, annotations: {performance.openshift.io/ignore-cgroups-version: "true"}}
      spec: {cpu: {reserved: garbage, isolated: "1"}, nodeSelector: {node-role.kubernetes.io/master: ""}}
  - expect:
      resource: performanceprofile/garbage
      conditions: {Degraded: {status: "True", reason: ComponentCreationFailed, message: {regex: ^spec.cpu.reserved}}}
  - delete: performanceprofile/garbage
