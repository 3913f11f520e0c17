# The profile `small` is Degraded for $(reason), with a message in which the pattern $(message) is found.
- expect:
    resource: performanceprofile/small
    conditions:
      Degraded: {status: "True", reason: $(reason), message: {regex: $(message)}}
      Available: "False"
      Upgradeable: "False"
      Progressing: "False"
