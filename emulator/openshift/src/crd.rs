//! The CustomResourceDefinitions of these APIs.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON};
use kube::CustomResourceExt;
use schemars::{Schema, SchemaGenerator, json_schema};

use crate::{config, machineconfig, operator, performance, tuned};

/// The CRDs that every OpenShift cluster has, whichever operators run on it.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        optional_spec(config::ClusterOperator::crd()),
        config::ClusterVersion::crd(),
        optional_spec(config::FeatureGate::crd()),
        optional_spec(config::Infrastructure::crd()),
        optional_spec(config::NodeConfig::crd()),
        optional_spec(config::Scheduler::crd()),
        machineconfig::ContainerRuntimeConfig::crd(),
        machineconfig::KubeletConfig::crd(),
        optional_spec(machineconfig::MachineConfig::crd()),
        machineconfig::MachineConfigPool::crd(),
        optional_spec(operator::KubeScheduler::crd()),
    ]
}

/// The CRDs that the node tuning operator installs.
pub fn node_tuning_crds() -> Vec<CustomResourceDefinition> {
    vec![
        performance::PerformanceProfile::crd(),
        optional_spec(tuned::Profile::crd()),
        optional_spec(tuned::Tuned::crd()),
    ]
}

/// Lets a manifest leave `spec` out. The server fills in `{}`, because the Rust types need one.
fn optional_spec(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let schemas = crd.spec.versions.iter_mut().filter_map(|v| v.schema.as_mut()?.open_api_v3_schema.as_mut());
    for schema in schemas {
        schema.required = None;
        if let Some(spec) = schema.properties.as_mut().and_then(|properties| properties.get_mut("spec")) {
            spec.default = Some(JSON(serde_json::json!({})));
        }
    }
    crd
}

/// The schema of an embedded document, which its consumer validates.
pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
