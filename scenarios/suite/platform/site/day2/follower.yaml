apiVersion: ptp.openshift.io/v1
kind: PtpConfig
metadata: {name: follower}
spec:
  profile: [{name: follower, interface: ens1f0}]
  recommend: [{profile: follower, priority: 4}]
