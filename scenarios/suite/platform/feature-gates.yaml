name: platform/feature-gates
description: From 4.14 the FeatureGate's status lists the gates of the running release, as its spec chooses them.
tags: [platform]
cluster: {release: "4.15.2", topology: none}
values: {stable: {name: BuildCSIVolumes}, preview: {name: MixedCPUsAllocation}}
variants:
  feature-sets:
    steps:
      - expect:
          resource: featuregate/cluster
          matches: {status: {featureGates: [{version: 4.15.2, enabled: [$(stable)], disabled: [$(preview)]}]}}
      - patch: {resource: featuregate/cluster, with: {spec: {featureSet: TechPreviewNoUpgrade}}}
      - expect: {resource: featuregate/cluster, matches: {status: {featureGates: [{enabled: [$(stable), $(preview)]}]}}}
  custom-starts-from-nothing:
    steps:
      - patch: {resource: featuregate/cluster, with: {spec: {featureSet: CustomNoUpgrade, customNoUpgrade: {enabled: [MixedCPUsAllocation]}}}}
      - expect: {resource: featuregate/cluster, matches: {status: {featureGates: [{enabled: [$(preview)], disabled: [$(stable)]}]}}}
  custom-starts-from-the-defaults:
    cluster: {release: "4.16"}
    steps:
      - patch: {resource: featuregate/cluster, with: {spec: {featureSet: CustomNoUpgrade, customNoUpgrade: {enabled: [MixedCPUsAllocation]}}}}
      - expect: {resource: featuregate/cluster, matches: {status: {featureGates: [{enabled: [$(stable), $(preview)]}]}}}
  during-an-upgrade:
    cluster: {topology: sno}
    steps:
      - upgrade: "4.16"
      - expect: {resource: featuregate/cluster, cel: "object.status.featureGates.map(entry, entry.version) == ['4.16.0', '4.15.2']"}
      - name: no operator has been updated yet
        expect: {resource: clusteroperators, matches: {status: {versions: [{version: 4.15.2}]}}, within: 0s, for: 1ms}
  not-before-4.14:
    cluster: {release: "4.13"}
    steps:
      - expect: {resource: featuregate/cluster, matches: {status: null}, for: 1m}
