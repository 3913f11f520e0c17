name: upgrade/preconditions
description: The release that runs decides which requests are refused, and which only get a warning.
tags: [upgrade]
cluster: {topology: none}
variants:
  back-within-a-minor:
    cluster: {release: "4.20.3"}
    steps:
      - include: steps/is-blocked.yaml
        values: {version: 4.20.1, why: 'LowDesiredVersion": 4.20.1 is less than the current target 4.20.3, and the cluster has no previous'}
      - include: steps/reaches.yaml
        values: {version: 4.20.5}
      - include: steps/is-blocked.yaml
        values: {version: 4.20.4, why: "the only supported rollback is to the cluster's previous version 4.20.3"}
      - include: steps/reaches.yaml
        values: {version: 4.20.3}
  back-to-the-previous-minor:
    cluster: {release: "4.19"}
    steps:
      - include: steps/reaches.yaml
        values: {version: 4.20.0}
      - include: steps/is-blocked.yaml
        values: {version: 4.19.0, why: rollbacks that change major or minor versions are not recommended}
      - upgrade: {to: 4.19.0, force: true}
      - expect:
          resource: clusterversion/version
          matches:
            status:
              history:
                - {version: 4.19.0, verified: true, acceptedRisks: {regex: '^Forced through blocking failures: Multiple precondition'}}
  early-4.14-never-goes-back:
    cluster: {release: "4.14.0"}
    steps:
      - include: steps/reaches.yaml
        values: {version: 4.14.2}
      - include: steps/is-blocked.yaml
        values: {version: 4.14.0, why: LowDesiredVersion}
  4.13-goes-back:
    cluster: {release: "4.13"}
    steps:
      - include: steps/reaches.yaml
        values: {version: 4.12.0}
  skipped-minor:
    cluster: {release: "4.19"}
    steps:
      - include: steps/is-blocked.yaml
        values: {version: 4.21.0, why: 'ClusterVersionGiantHop" failed because of "MultipleMinorVersionsUpdate'}
      - expect: {resource: events, where: {matches: {reason: PreconditionBlock, type: Warning}}, count: 1}
  4.18-skips-with-a-warning:
    cluster: {release: "4.18"}
    steps:
      - include: steps/reaches.yaml
        values: {version: 4.20.0}
      - expect:
          resource: clusterversion/version
          matches: {status: {history: [{version: 4.20.0, acceptedRisks: {regex: '^Precondition "ClusterVersionRecommendedUpdate" failed because of "UnknownUpdate"'}}]}}
          conditions: {ReleaseAccepted: {message: {regex: ' architecture="amd64"$'}}}
      - expect:
          resource: events
          where: {cel: "object.reason in ['RetrievePayload', 'LoadPayload', 'PreconditionWarn', 'PreconditionsPassed', 'PayloadLoaded']"}
          count: 5
  etcd-backup:
    cluster: {release: "4.13"}
    steps:
      - create: {apiVersion: config.openshift.io/v1, kind: ClusterOperator, metadata: {name: etcd}}
      - include: steps/is-blocked.yaml
        values: {version: 4.14.0, why: EtcdRecentBackupNotSet}
      - patch: {resource: co/etcd, subresource: status, with: {status: {conditions: [{type: RecentBackup, status: "True"}]}}}
      - expect: {resource: clusterversion/version, conditions: {Progressing: {message: Cluster version is 4.14.0}}}
  4.22-lets-a-patch-pass-overrides:
    cluster: {release: "4.22"}
    steps:
      - patch:
          resource: clusterversion/version
          with: {spec: {overrides: [{group: apps, kind: Deployment, namespace: shop, name: web, unmanaged: true}]}}
      - expect: {resource: clusterversion/version, conditions: {Upgradeable: {status: "False", message: {regex: minor or major}}}}
      - include: steps/reaches.yaml
        values: {version: 4.22.1}
      - expect: {resource: clusterversion/version, matches: {status: {history: [{acceptedRisks: {regex: ClusterVersionOverridesSet}}]}}}
  version-is-not-the-images:
    steps:
      - patch:
          resource: clusterversion/version
          with: {spec: {desiredUpdate: {version: 4.21.2, image: "kubestage.invalid/release:4.21.3"}}}
      - expect: {resource: clusterversion/version, conditions: {ReleaseAccepted: {status: "False", reason: VerifyPayloadVersion}}}
  invalid:
    steps:
      - patch: {resource: clusterversion/version, with: {spec: {desiredUpdate: {version: 4.21.77}}}}
      - expect:
          resource: clusterversion/version
          conditions:
            Invalid: {status: "True", message: {regex: the update must be an available update$}}
            Progressing: {status: "False", reason: InvalidClusterVersion, message: "Stopped at 4.21.0: the cluster version is invalid"}
