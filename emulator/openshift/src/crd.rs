//! The CustomResourceDefinitions of these APIs.
//!
//! Each is derived from its Rust type, and then adjusted where a real manifest needs more or less
//! than that type says. The fields in [`unmodelled`] and the kinds in [`outlines`] are added last.
//!
//! Differences: these are not upstream's CRDs, so they have only part of its validation and
//! defaults.

use std::sync::LazyLock;

use crate::schema::schemas;
use crate::{
    config, config_node, disruption, machineconfig, mirrors, operator, outlines, performance,
    tuned, unmodelled,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;

/// The kinds that have Rust types, and Projects, by group. The list is written out because every
/// run needs it, and making the CRDs takes long.
const MODELLED: [(&str, &[&str]); 6] = [
    (
        "config.openshift.io",
        &[
            "ClusterOperator",
            "ClusterVersion",
            "FeatureGate",
            "Image",
            "ImageDigestMirrorSet",
            "ImageTagMirrorSet",
            "Infrastructure",
            "Node",
            "Scheduler",
        ],
    ),
    (
        "machineconfiguration.openshift.io",
        &[
            "ContainerRuntimeConfig",
            "KubeletConfig",
            "MachineConfig",
            "MachineConfigNode",
            "MachineConfigPool",
        ],
    ),
    (
        "operator.openshift.io",
        &[
            "ImageContentSourcePolicy",
            "KubeScheduler",
            "MachineConfiguration",
        ],
    ),
    ("performance.openshift.io", &["PerformanceProfile"]),
    ("project.openshift.io", &["Project", "ProjectRequest"]),
    ("tuned.openshift.io", &["Profile", "Tuned"]),
];

/// The CRDs that every OpenShift cluster has, whichever operators run on it.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let crds = [
        optional_spec(config::ClusterOperator::crd()),
        config::schemas::cluster_version(config::ClusterVersion::crd()),
        optional_spec(config::FeatureGate::crd()),
        config::ImageConfig::crd(),
        closed_spec(optional_spec(config::Infrastructure::crd())),
        optional_spec(config::schemas::node(config::NodeConfig::crd())),
        closed_spec(optional_spec(config::Scheduler::crd())),
        config_node::MachineConfigNode::crd(),
        optional_spec(disruption::MachineConfiguration::crd()),
        machineconfig::ContainerRuntimeConfig::crd(),
        machineconfig::KubeletConfig::crd(),
        optional_spec(machineconfig::MachineConfig::crd()),
        machineconfig::MachineConfigPool::crd(),
        mirrors::ImageContentSourcePolicy::crd(),
        mirrors::ImageDigestMirrorSet::crd(),
        mirrors::ImageTagMirrorSet::crd(),
        closed_spec(optional_spec(operator::KubeScheduler::crd())),
    ];
    crds.into_iter()
        .map(without_null_choices)
        .map(unmodelled::declare)
        .chain(outlines::stock())
        .collect()
}

/// The CRDs that the node tuning operator installs.
pub fn node_tuning_crds() -> Vec<CustomResourceDefinition> {
    // Make them once. A run asks for them several times, and a suite again for each of its runs.
    static MADE: LazyLock<Vec<CustomResourceDefinition>> = LazyLock::new(make_node_tuning_crds);
    MADE.clone()
}

fn make_node_tuning_crds() -> Vec<CustomResourceDefinition> {
    let crds = [
        performance::latest::PerformanceProfile::crd(),
        optional_spec(tuned::Profile::crd()),
        optional_spec(tuned::Tuned::crd()),
    ];
    crds.map(without_null_choices)
        .map(unmodelled::declare)
        .into()
}

/// Whether a fake, or the node tuning operator, acts on the objects of this kind.
#[doc(hidden)]
pub fn is_modelled(group: &str, kind: &str) -> bool {
    MODELLED
        .iter()
        .any(|(its, kinds)| *its == group && kinds.contains(&kind))
}

/// Lets a manifest leave `spec` out. The server fills in `{}`, because the Rust types need one.
fn optional_spec(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for schema in schemas(&mut crd) {
        schema.required = None;
        if let Some(spec) = schema
            .properties
            .as_mut()
            .and_then(|properties| properties.get_mut("spec"))
        {
            spec.default = Some(JSON(serde_json::json!({})));
        }
    }
    crd
}

/// Refuses unknown fields at the top of `spec`, though the Rust type could keep them, so that a
/// misspelt one is found.
fn closed_spec(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for spec in schemas(&mut crd).filter_map(|schema| schema.properties.as_mut()?.get_mut("spec")) {
        spec.x_kubernetes_preserve_unknown_fields = None;
        spec.additional_properties = None;
    }
    crd
}

/// An optional enum is derived with `null` among its choices, which kubectl's own validation
/// refuses.
fn without_null_choices(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    fn visit(schema: &mut JSONSchemaProps) {
        if let Some(choices) = &mut schema.enum_ {
            choices.retain(|choice| !choice.0.is_null());
            schema.nullable = None;
        }
        schema
            .properties
            .iter_mut()
            .flat_map(|properties| properties.values_mut())
            .for_each(visit);
        if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
            visit(item);
        }
    }
    schemas(&mut crd).for_each(visit);
    crd
}
