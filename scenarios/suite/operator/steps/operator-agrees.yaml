# The single node installs, and the operator finds nothing to change in what was rendered for the profile `small`.
- expect: {resource: install, matches: {phase: Complete}, within: 1h}
- expect: {resource: performanceprofile/small, conditions: {Available: "True"}, for: 1m}
- expect: {resource: mc, where: {matches: {metadata: {name: {regex: ^50-}}}}, count: 2, matches: {metadata: {generation: 1}}}
