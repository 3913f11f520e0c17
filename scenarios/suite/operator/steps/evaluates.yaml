# The TuneD profile $(data) gives master-0 exactly the kernel arguments $(arguments).
- patch: {resource: tuned/trial, namespace: $(own), with: [{op: replace, path: /spec/profile/0/data, value: $(data)}]}
- expect: {resource: node/master-0, matches: {metadata: {annotations: {tuned.openshift.io/bootcmdline: $(arguments)}}}}
