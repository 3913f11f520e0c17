//! The manifests that install the operator.

use kube::ResourceExt;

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

/// The namespace, CRDs, RBAC, Service, webhook configuration, Deployment and ClusterOperator, in that order.
///
/// The operator creates the agent's DaemonSet, from the same image.
pub fn install(image: &str, release_version: &str) -> Vec<Manifest> {
    const FILES: [(&str, &str); 6] = [
        ("10-namespace.yaml", include_str!("../manifests/10-namespace.yaml")),
        ("30-rbac.yaml", include_str!("../manifests/30-rbac.yaml")),
        ("40-service.yaml", include_str!("../manifests/40-service.yaml")),
        ("45-webhook.yaml", include_str!("../manifests/45-webhook.yaml")),
        ("50-operator.yaml", include_str!("../manifests/50-operator.yaml")),
        ("60-clusteroperator.yaml", include_str!("../manifests/60-clusteroperator.yaml")),
    ];
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let files = FILES.into_iter().map(|(name, text)| Manifest {
        name: name.into(),
        text: text.replace(r#""@IMAGE@""#, &quoted(image)).replace(r#""@VERSION@""#, &quoted(release_version)),
    });
    let crds = kubestage_openshift::node_tuning_crds().into_iter().map(|crd| Manifest {
        name: format!("20-{}.crd.yaml", crd.name_any()),
        text: crate::render::to_yaml(&serde_json::json!(crd)),
    });
    let mut manifests: Vec<_> = files.chain(crds).collect();
    manifests.sort_by(|a, b| a.name.cmp(&b.name));
    manifests
}
