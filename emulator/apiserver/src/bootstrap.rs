//! The objects that a new server holds: the system namespaces, the default roles, flow schemas and
//! APIServices, and the `kubernetes` Service.
//!
//! Most of them come from a table that was generated from a real server. They go straight into the
//! store, without admission or validation.
//!
//! Upstream:
//! `k8s.io/kubernetes/pkg/controlplane/controller/systemnamespaces/system_namespaces_controller.go`,
//! `k8s.io/kubernetes/pkg/controlplane/controller/kubernetesservice/controller.go`,
//! `k8s.io/kubernetes/pkg/registry/rbac/rest/storage_rbac.go`.
//!
//! Differences: They are written once, and are not put back if a client changes them. The server's
//! identity Lease is never renewed.

use serde_json::{Value, json};

use crate::aggregation::local_service_status;
use crate::json::Json;
use crate::kinds::service;
use crate::registry::{split_api_version, stored_as};
use crate::schema::builtin::table_lines;
use crate::state::Server;
use crate::status::Subject;
use crate::strategy;

pub(crate) fn populate(server: &Server) {
    add_namespaces(server);
    add_generated_objects(server);
    add_kubernetes_service(server);
    announce(server);
}

/// Stores an object, with the first generation if its kind counts generations.
fn insert(server: &Server, collection: &str, mut object: Value) {
    if strategy::of(stored_as(collection)).has_generation() {
        object.set("metadata.generation", 1);
    }
    server.insert(collection, object);
}

fn add_namespaces(server: &Server) {
    for name in ["default", "kube-node-lease", "kube-public", "kube-system"] {
        let metadata = json!({"name": name, "labels": {"kubernetes.io/metadata.name": name}});
        let namespace = json!({
            "metadata": metadata,
            "spec": {"finalizers": ["kubernetes"]},
            "status": {"phase": "Active"}
        });
        insert(server, "namespaces", namespace);
    }
}

/// Adds the objects that the generated table has from a real server, such as the default roles. The
/// table leaves out their status.
fn add_generated_objects(server: &Server) {
    for (path, object) in table_lines(include_str!("../generated/objects.jsonl")) {
        let (api_version, plural) = path
            .trim_start_matches("/apis/")
            .rsplit_once('/')
            .expect("the generated table is well formed");
        let mut object: Value =
            serde_json::from_str(object).expect("the generated table is well formed");
        match plural {
            "apiservices" => object.set("status", local_service_status(server)),
            "flowschemas" => object["status"] = linked_flow_schema_status(server, &object),
            "prioritylevelconfigurations" => object.set("status", json!({})),
            _ => {}
        }
        let (group, _) = split_api_version(api_version);
        insert(server, &Subject::new(group, plural, "").qualified(), object);
    }
}

/// Adds the Service by which pods reach the API, and the range that its address comes from.
fn add_kubernetes_service(server: &Server) {
    insert(
        server,
        "servicecidrs.networking.k8s.io",
        json!({
            "metadata": {"name": "kubernetes"},
            "spec": {"cidrs": [service::CIDR]},
            "status": {"conditions": [{
                "type": "Ready", "status": "True", "reason": "",
                "message": "Kubernetes default Service CIDR is ready", "lastTransitionTime": server.now(),
            }]},
        }),
    );
    insert(
        server,
        "services",
        json!({
            "metadata": {
                "name": "kubernetes", "namespace": "default",
                "labels": {"component": "apiserver", "provider": "kubernetes"},
            },
            "spec": {
                "type": "ClusterIP", "clusterIP": service::FIRST_IP, "clusterIPs": [service::FIRST_IP],
                "ipFamilies": ["IPv4"], "ipFamilyPolicy": "SingleStack",
                "internalTrafficPolicy": "Cluster", "sessionAffinity": "None",
                "ports": [{"name": "https", "protocol": "TCP", "port": 443, "targetPort": 6443}],
            },
            "status": {"loadBalancer": {}},
        }),
    );
}

/// What kube-apiserver says about itself in `kube-system`. Nothing runs in the background, so the
/// Lease is not renewed.
fn announce(server: &Server) {
    const NAME: &str = "apiserver-kubestage";
    let now = server.clock.now();
    let labels = json!({
        "apiserver.kubernetes.io/identity": "kube-apiserver",
        "kubernetes.io/hostname": "kubestage"
    });
    let lease = json!({
        "metadata": {"name": NAME, "namespace": "kube-system", "labels": labels},
        "spec": {
            "holderIdentity": format!("{NAME}_{}", server.new_uid()),
            "leaseDurationSeconds": 3600, "renewTime": format!("{now:.6}"),
        },
    });
    insert(server, "leases.coordination.k8s.io", lease);
    let tracking = json!({
        "metadata": {
            "name": "kube-apiserver-legacy-service-account-token-tracking",
            "namespace": "kube-system"
        },
        "data": {"since": now.strftime("%Y-%m-%d").to_string()},
    });
    insert(server, "configmaps", tracking);
}

/// The status of a FlowSchema whose priority level exists.
fn linked_flow_schema_status(server: &Server, schema: &Value) -> Value {
    let level = schema.text("spec.priorityLevelConfiguration.name");
    json!({"conditions": [{
        "type": "Dangling", "status": "False", "reason": "Found", "lastTransitionTime": server.now(),
        "message": format!("This FlowSchema references the PriorityLevelConfiguration object named {level:?} and it exists"),
    }]})
}
