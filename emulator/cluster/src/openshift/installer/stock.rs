//! The namespaces and objects that OpenShift's own operators would create, if they had fakes.
//!
//! Users' manifests put objects into these namespaces, and change these objects. Each namespace
//! costs every run a few writes, so the list has only those that users are known to touch.

use kubestage_openshift::{names, outlines};
use serde_json::{Value, json};

use super::File;
use crate::Site;

/// The installer's own manifests need this namespace, so a site cannot postpone it.
const CONFIG_NAMESPACE: &str = "openshift-config";
const INGRESS_NAMESPACE: &str = "openshift-ingress-operator";
const NAMESPACES: [&str; 20] = [
    "openshift",
    "openshift-authentication",
    "openshift-cloud-credential-operator",
    "openshift-cluster-node-tuning-operator",
    "openshift-cluster-version",
    "openshift-config-managed",
    "openshift-console",
    "openshift-dns",
    "openshift-etcd",
    "openshift-image-registry",
    "openshift-ingress",
    "openshift-kube-apiserver",
    "openshift-machine-api",
    "openshift-marketplace",
    "openshift-monitoring",
    "openshift-network-operator",
    "openshift-operator-lifecycle-manager",
    "openshift-operators",
    "openshift-ovn-kubernetes",
    "openshift-user-workload-monitoring",
];

pub(super) fn namespaces(site: &Site) -> impl Iterator<Item = File> {
    let optional = NAMESPACES
        .into_iter()
        .filter(|name| !site.later_namespaces.contains(*name));
    [CONFIG_NAMESPACE, INGRESS_NAMESPACE]
        .into_iter()
        .chain(optional)
        .map(|name| {
            let metadata = json!({
                "name": name,
                "annotations": {"workload.openshift.io/allowed": "management"}
            });
            let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
            File {
                name: format!("0000_01_{name}-namespace.yaml"),
                object,
            }
        })
}

/// The settings that no fake acts on, with the defaults of openshift/installer,
/// `pkg/types/defaults`.
pub(super) fn objects() -> impl Iterator<Item = File> {
    let config = "config.openshift.io";
    let operator = "operator.openshift.io";
    let managed = json!({"managementState": "Managed"});
    let pods = json!([{"cidr": "10.128.0.0/14", "hostPrefix": 23}]);
    let services = json!(["172.30.0.0/16"]);
    let network =
        json!({"networkType": "OVNKubernetes", "clusterNetwork": pods, "serviceNetwork": services});
    let network_operator =
        json!({"managementState": "Managed", "defaultNetwork": {"type": "OVNKubernetes"}});
    let mut ingress = setting(operator, "IngressController", json!({}));
    ingress.object["metadata"]["name"] = "default".into();
    ingress.object["metadata"]["namespace"] = INGRESS_NAMESPACE.into();
    [
        setting(config, "APIServer", json!({})),
        setting(config, "DNS", json!({})),
        setting(config, "Ingress", json!({})),
        setting(config, "Network", network),
        setting(config, "OAuth", json!({})),
        setting(config, "OperatorHub", json!({})),
        setting(config, "Proxy", json!({})),
        setting(
            "imageregistry.operator.openshift.io",
            "Config",
            json!({"managementState": "Removed", "replicas": 1}),
        ),
        setting(operator, "Console", managed),
        setting(operator, "Network", network_operator),
        ingress,
    ]
    .into_iter()
}

fn setting(group: &str, kind: &str, spec: Value) -> File {
    let metadata = json!({"name": names::CLUSTER, "annotations": {outlines::STOCK_OBJECT: "true"}});
    let object = json!({
        "apiVersion": format!("{group}/v1"),
        "kind": kind,
        "metadata": metadata,
        "spec": spec
    });
    File {
        name: format!("0000_05_{}.{group}.yaml", kind.to_lowercase()),
        object,
    }
}

/// Removes the annotation which says that an object still has its stock contents.
pub(super) fn unmark(object: &mut Value) {
    if let Some(annotations) = object
        .pointer_mut("/metadata/annotations")
        .and_then(Value::as_object_mut)
    {
        annotations.remove(outlines::STOCK_OBJECT);
    }
}
