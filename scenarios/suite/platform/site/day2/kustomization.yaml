resources: [follower.yaml, operator.yaml]
namespace: openshift-ptp
labels: [{pairs: {site: cell-17}}]
