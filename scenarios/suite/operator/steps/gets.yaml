# The agent on $(node) has applied the TuneD profile $(profile).
- expect:
    resource: profiles.tuned.openshift.io/$(node)
    namespace: $(own)
    matches: {spec: {config: {tunedProfile: $(profile)}}, status: {tunedProfile: $(profile)}}
    conditions: {Applied: "True"}
    for: 10s
