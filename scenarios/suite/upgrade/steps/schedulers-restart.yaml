# A new revision reaches all three masters.
- expect: {resource: co/kube-scheduler, conditions: {Progressing: "True"}}
- expect: {resource: co/kube-scheduler, conditions: {Progressing: "False"}, within: 15m}
