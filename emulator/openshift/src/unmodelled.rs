//! The fields of modelled kinds that are stored, and that no fake acts on.
//!
//! A real manifest may set any field that OpenShift has, so the CRDs must take them all. One that
//! is listed here needs no place in the Rust type: `declare` adds it to the CRD, with any value
//! allowed. A run lists those that its objects set.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};

/// The paths of the fields, by the name of their CRD. A path has a dot between its field names, and
/// passes through lists.
const FIELDS: &[(&str, &[&str])] = &[
    // config.openshift.io
    (
        "clusteroperators.config.openshift.io",
        &["status.extension"],
    ),
    (
        "clusterversions.config.openshift.io",
        &[
            "spec.desiredUpdate.acceptRisks",
            "spec.desiredUpdate.architecture",
            "spec.desiredUpdate.mode",
            "spec.signatureStores",
            "status.availableUpdates.architecture",
            "status.conditionalUpdateRisks",
            "status.conditionalUpdates.conditions.observedGeneration",
            "status.conditionalUpdates.release.architecture",
            "status.conditionalUpdates.riskNames",
            "status.conditionalUpdates.risks.conditions",
            "status.desired.architecture",
        ],
    ),
    ("featuregates.config.openshift.io", &["status.conditions"]),
    (
        "nodes.config.openshift.io",
        &[
            "spec.minimumKubeletVersion",
            "status.conditions.observedGeneration",
        ],
    ),
    (
        "images.config.openshift.io",
        &[
            "spec.additionalTrustedCA",
            "spec.allowedRegistriesForImport",
            "spec.externalRegistryHostnames",
            "spec.imageStreamImportMode",
        ],
    ),
    ("infrastructures.config.openshift.io", &["spec.cloudConfig"]),
    (
        "schedulers.config.openshift.io",
        &["spec.defaultNodeSelector", "spec.profileCustomizations"],
    ),
    // machineconfiguration.openshift.io
    (
        "containerruntimeconfigs.machineconfiguration.openshift.io",
        &[
            "spec.containerRuntimeConfig.additionalArtifactStores",
            "spec.containerRuntimeConfig.additionalImageStores",
            "spec.containerRuntimeConfig.additionalLayerStores",
        ],
    ),
    (
        "machineconfigpools.machineconfiguration.openshift.io",
        &[
            "spec.osImageStream",
            "spec.pinnedImageSets",
            "status.certExpirys",
            "status.osImageStream",
            "status.poolSynchronizersStatus",
        ],
    ),
    (
        "machineconfignodes.machineconfiguration.openshift.io",
        &[
            "spec.configImage",
            "status.configImage",
            "status.internalReleaseImage",
            "status.irreconcilableChanges",
            "status.pinnedImageSets",
        ],
    ),
    // operator.openshift.io
    (
        "kubeschedulers.operator.openshift.io",
        &[
            "spec.failedRevisionLimit",
            "spec.logLevel",
            "spec.observedConfig",
            "spec.operatorLogLevel",
            "spec.succeededRevisionLimit",
            "spec.unsupportedConfigOverrides",
            "status.nodeStatuses.lastFailedCount",
            "status.nodeStatuses.lastFailedReason",
            "status.nodeStatuses.lastFailedRevision",
            "status.nodeStatuses.lastFailedRevisionErrors",
            "status.nodeStatuses.lastFailedTime",
            "status.nodeStatuses.lastFallbackCount",
        ],
    ),
    (
        "machineconfigurations.operator.openshift.io",
        &[
            "spec.bootImageSkewEnforcement",
            "spec.failedRevisionLimit",
            "spec.forceRedeploymentReason",
            "spec.irreconcilableValidationOverrides",
            "spec.logLevel",
            "spec.managedBootImages",
            "spec.observedConfig",
            "spec.operatorLogLevel",
            "spec.succeededRevisionLimit",
            "spec.unsupportedConfigOverrides",
            "status.bootImageSkewEnforcementStatus",
            "status.conditions",
            "status.managedBootImagesStatus",
        ],
    ),
    // performance.openshift.io and tuned.openshift.io
    (
        "profiles.tuned.openshift.io",
        &["spec.config.verbosity", "status.bootcmdline"],
    ),
    (
        "tuneds.tuned.openshift.io",
        &["spec.recommend.operand.verbosity"],
    ),
];

/// The paths of the fields that no fake acts on, in the objects of the CRD with this name.
pub fn fields(crd_name: &str) -> &'static [&'static str] {
    FIELDS
        .iter()
        .find(|(name, _)| *name == crd_name)
        .map_or(&[], |(_, paths)| paths)
}

/// Adds to the schemas of `crd` those of its [`fields`] that they lack.
pub(crate) fn declare(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let paths = fields(crd.metadata.name.as_deref().unwrap_or_default());
    for schema in crate::schema::schemas(&mut crd) {
        paths.iter().for_each(|path| declare_path(schema, path));
    }
    crd
}

fn declare_path(schema: &mut JSONSchemaProps, path: &str) {
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        return declare_path(item, path);
    }
    let properties = schema.properties.get_or_insert_default();
    match path.split_once('.') {
        Some((parent, rest)) => {
            let object = || JSONSchemaProps {
                type_: Some("object".to_owned()),
                ..Default::default()
            };
            declare_path(
                properties.entry(parent.to_owned()).or_insert_with(object),
                rest,
            );
        }
        None => {
            let anything = JSONSchemaProps {
                x_kubernetes_preserve_unknown_fields: Some(true),
                ..Default::default()
            };
            properties.entry(path.to_owned()).or_insert(anything);
        }
    }
}
