# The agent on master-0 refuses the TuneD profile $(data), and says exactly $(why).
- patch: {resource: tuned/trial, namespace: $(own), with: [{op: replace, path: /spec/profile/0/data, value: $(data)}]}
- expect:
    resource: profiles.tuned.openshift.io/master-0
    namespace: $(own)
    conditions: {Applied: {status: "False", reason: Failed}, Degraded: {status: "True", reason: TunedError, message: $(why)}}
