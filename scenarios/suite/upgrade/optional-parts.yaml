name: upgrade/optional-parts
description: Capabilities and feature sets choose manifests at any time. A capability is never taken away, and a feature set is for good.
tags: [upgrade]
cluster: {topology: none}
components:
  - name: extras
    manifests:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: console, annotations: {capability.openshift.io/name: Console}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: preview, annotations: {release.openshift.io/feature-set: TechPreviewNoUpgrade}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: insights}}
    versions:
      - from: "4.14"
        patches: [{resource: configmap/insights, with: {metadata: {annotations: {capability.openshift.io/name: Insights}}}}]
variants:
  capabilities:
    cluster:
      release: "4.13"
      day0: [{apiVersion: config.openshift.io/v1, kind: ClusterVersion, metadata: {name: version}, spec: {capabilities: {baselineCapabilitySet: None}}}]
    steps:
      - expect: {resource: clusterversion/version, conditions: {ImplicitlyEnabledCapabilities: {status: "False", reason: AsExpected}}}
      - expect: {resource: configmap/console, absent: true, for: 1m}
      - patch: {resource: clusterversion/version, with: {spec: {capabilities: {additionalEnabledCapabilities: [Console]}}}}
      - expect: {resource: configmap/console, within: 5s}
      - patch: {resource: clusterversion/version, with: {spec: {capabilities: {additionalEnabledCapabilities: null}}}}
      - include: steps/reaches.yaml
        values: {version: 4.14.0}
      - expect:
          resource: clusterversion/version
          conditions:
            ImplicitlyEnabledCapabilities:
              status: "True"
              message: "The following capabilities could not be disabled: Build, Console, DeploymentConfig, ImageRegistry, Insights, MachineAPI"
  capabilities-need-each-other:
    steps:
      - patch: {resource: clusterversion/version, with: {spec: {capabilities: {additionalEnabledCapabilities: [Consol]}}}}
        rejected: {code: 422}
      - create:
          apiVersion: config.openshift.io/v1
          kind: ClusterVersion
          metadata: {name: other}
          spec: {clusterID: "", capabilities: {baselineCapabilitySet: None, additionalEnabledCapabilities: [marketplace]}}
        rejected: {code: 422, message: requires the `OperatorLifecycleManager` capability}
  feature-set:
    steps:
      - expect: {resource: configmap/preview, absent: true, for: 1m}
      - patch: {resource: featuregate/cluster, with: {spec: {featureSet: TechPreviewNoUpgrade}}}
      - expect: {resource: configmap/preview}
      - sleep: 3m
      - include: steps/is-blocked.yaml
        values: {version: 4.22.0, why: 'FeatureGates_RestrictedFeatureGates_TechPreviewNoUpgrade.* config-operator .*does not allow updates'}
      - patch: {resource: featuregate/cluster, with: {spec: {featureSet: ""}}}
        rejected: {code: 422, message: TechPreviewNoUpgrade may not be changed}
      - patch: {resource: featuregate/cluster, with: {spec: {featureSet: null}}}
        rejected: {code: 422, message: .spec.featureSet cannot be removed}
  feature-set-on-4.14:
    cluster: {release: "4.14"}
    steps:
      - patch: {resource: featuregate/cluster, with: {spec: {featureSet: TechPreviewNoUpgrade}}}
      - expect: {resource: co/kube-apiserver, conditions: {Upgradeable: {status: "False", reason: FeatureGates_RestrictedFeatureGates_TechPreviewNoUpgrade}}}
