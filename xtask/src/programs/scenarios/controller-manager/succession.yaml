# What follows the loss of the leader. Its Lease lasts 15 seconds, and was renewed every 2.
- name: the Lease has to run out first
  expect: {resource: $(lease), namespace: cron, matches: {spec: {leaseTransitions: 0}}, for: 12s}
- name: then it passes to another
  expect:
    resource: $(lease)
    namespace: cron
    matches: {spec: {leaseTransitions: 1, holderIdentity: {regex: ^cron-}}}
    cel: object.spec.holderIdentity != "$(before.spec.holderIdentity)"
    within: 30s
- name: who goes on with the CronJob
  expect: {resource: jobs, count: {min: 3}, within: 2m}
