//! The manifests that install the operator.
//!
//! Most are the files in the crate's folder `manifests`, with the image and the version filled in.
//! The CRDs are made from the Rust types, and then cut down to the fields of the release.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/manifests/10-namespace.yaml`, `40-rbac.yaml`,
//! `45-webhook-configuration.yaml`, `50-operator.yaml`, `60-clusteroperator.yaml`. Our objects keep
//! their names.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::release::{Fact, Release};

/// The name that the Dockerfile's image is given by default.
pub const IMAGE: &str = "node-tuning";

/// A file of YAML documents.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Manifest {
    /// The file's name. Names sort in the order to apply them.
    pub name: String,
    /// Its text.
    pub text: String,
}

/// The namespace, CRDs, RBAC, Service, webhook configuration, Deployment and ClusterOperator, in
/// that order.
///
/// The operator creates the agent's DaemonSet, from the same image. The PerformanceProfile has the
/// release's fields.
pub fn install(image: &str, release_version: &str) -> Vec<Manifest> {
    const FILES: [(&str, &str); 6] = [
        (
            "10-namespace.yaml",
            include_str!("../manifests/10-namespace.yaml"),
        ),
        ("30-rbac.yaml", include_str!("../manifests/30-rbac.yaml")),
        (
            "40-service.yaml",
            include_str!("../manifests/40-service.yaml"),
        ),
        (
            "45-webhook.yaml",
            include_str!("../manifests/45-webhook.yaml"),
        ),
        (
            "50-operator.yaml",
            include_str!("../manifests/50-operator.yaml"),
        ),
        (
            "60-clusteroperator.yaml",
            include_str!("../manifests/60-clusteroperator.yaml"),
        ),
    ];
    let quoted = |text: &str| Value::from(text).to_string();
    let files = FILES.into_iter().map(|(name, text)| Manifest {
        name: name.into(),
        text: text
            .replace(r#""@IMAGE@""#, &quoted(image))
            .replace(r#""@VERSION@""#, &quoted(release_version)),
    });
    let crds = kubestage_openshift::node_tuning_crds()
        .into_iter()
        .map(|crd| Manifest {
            name: format!("20-{}.crd.yaml", crd.name_any()),
            text: crate::render::to_yaml(&of_release(&crd, Release::of(release_version))),
        });
    let mut manifests: Vec<_> = files.chain(crds).collect();
    manifests.sort_by(|a, b| a.name.cmp(&b.name));
    manifests
}

/// The CRD without the fields that came after `release`, and with that release's defaults.
fn of_release(crd: &CustomResourceDefinition, release: Release) -> Value {
    let mut crd = json!(crd);
    let fields =
        crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties");
    let Some(fields) = fields
        .and_then(Value::as_object_mut)
        .filter(|fields| fields.contains_key("kernelPageSize"))
    else {
        return crd;
    };
    if !release.is(Fact::HAS_HARDWARE_TUNING) {
        fields.remove("hardwareTuning");
    }
    if release.is(Fact::HAS_KERNEL_PAGE_SIZE) {
        fields["kernelPageSize"]["default"] = "4k".into();
        fields["workloadHints"]["properties"]["realTime"]["default"] = true.into();
    } else {
        fields.remove("kernelPageSize");
    }
    crd
}
