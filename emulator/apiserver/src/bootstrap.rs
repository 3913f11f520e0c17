//! The objects that a new server holds, and the writes that the server makes on its own account.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::json::Json;
use crate::kinds::service;
use crate::ownership::Manager;
use crate::registry::{Resource, split_api_version, stored_as};
use crate::schema::builtin::table_lines;
use crate::server::{Author, Server};
use crate::status::Subject;
use crate::store::{ChangeKind, Object, Stored};

pub(crate) fn populate(server: &Server) {
    for name in ["default", "kube-node-lease", "kube-public", "kube-system"] {
        let metadata = json!({"name": name, "labels": {"kubernetes.io/metadata.name": name}});
        let namespace =
            json!({"metadata": metadata, "spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}});
        server.insert("namespaces", namespace);
    }
    for (path, object) in table_lines(include_str!("../generated/objects.jsonl")) {
        let (api_version, plural) = path.trim_start_matches("/apis/").rsplit_once('/').unwrap_or_default();
        let mut object: Value = serde_json::from_str(object).expect("the generated table is well formed");
        match plural {
            "apiservices" => object.set("status", local_service_status(server)),
            "flowschemas" => object["status"] = linked_flow_schema_status(server, &object),
            "prioritylevelconfigurations" => object.set("status", json!({})),
            _ => {}
        }
        server.insert(&Subject::new(split_api_version(api_version).0, plural, "").qualified(), object);
    }
    server.insert(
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
    server.insert(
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
    announce(server);
}

/// What kube-apiserver says about itself in `kube-system`. Nothing runs in the background, so the Lease is not renewed.
fn announce(server: &Server) {
    const NAME: &str = "apiserver-kubestage";
    let now = server.clock.now();
    let labels = json!({"apiserver.kubernetes.io/identity": "kube-apiserver", "kubernetes.io/hostname": "kubestage"});
    let lease = json!({
        "metadata": {"name": NAME, "namespace": "kube-system", "labels": labels},
        "spec": {
            "holderIdentity": format!("{NAME}_{}", server.new_uid()),
            "leaseDurationSeconds": 3600, "renewTime": format!("{now:.6}"),
        },
    });
    server.insert("leases.coordination.k8s.io", lease);
    let tracking = json!({
        "metadata": {"name": "kube-apiserver-legacy-service-account-token-tracking", "namespace": "kube-system"},
        "data": {"since": now.strftime("%Y-%m-%d").to_string()},
    });
    server.insert("configmaps", tracking);
}

/// The status of a FlowSchema whose priority level exists.
fn linked_flow_schema_status(server: &Server, schema: &Value) -> Value {
    let level = schema.text("spec.priorityLevelConfiguration.name");
    json!({"conditions": [{
        "type": "Dangling", "status": "False", "reason": "Found", "lastTransitionTime": server.now(),
        "message": format!("This FlowSchema references the PriorityLevelConfiguration object named {level:?} and it exists"),
    }]})
}

/// The status of an APIService that this server answers for itself.
pub(crate) fn local_service_status(server: &Server) -> Value {
    json!({"conditions": [{
        "type": "Available", "status": "True", "reason": "Local",
        "message": "Local APIServices are always available", "lastTransitionTime": server.now(),
    }]})
}

impl Server {
    /// Stores a complete, valid object of a built-in kind, unless its name is taken.
    pub(crate) fn insert(&self, collection: &str, mut value: Value) {
        let resource = stored_as(collection);
        resource.kind.label(&mut value);
        value.set("metadata.uid", self.new_uid());
        value.set("metadata.creationTimestamp", self.now());
        if !resource.rules.generation.is_empty() {
            value.set("metadata.generation", 1);
        }
        self.commit(resource, Author::SERVER, ChangeKind::Added, &Stored::encode(&Object::new(value), 0), 0);
    }

    pub(crate) fn remove(&self, resource: &Resource, namespace: &str, name: &str) {
        while let Some(current) = self.get(&resource.collection, namespace, name) {
            self.commit(resource, Author::SERVER, ChangeKind::Deleted, &current, current.resource_version);
        }
    }

    /// Edits a stored object directly, and returns it if it exists. The server comes to own what it changes in
    /// `status`.
    pub(crate) fn rewrite(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        edit: impl Fn(&mut Value),
    ) -> Option<Arc<Stored>> {
        loop {
            let current = self.get(&resource.collection, namespace, name)?;
            let Object { value: old, mut managed } = current.object();
            let mut value = old.clone();
            edit(&mut value);
            if value == old {
                return Some(current);
            }
            let subresource = if value["status"] == old["status"] { "" } else { "status" };
            if !subresource.is_empty() {
                let kind = resource.storage_kind();
                let time = self.now();
                let api_version = &*kind.api_version;
                let shape = kind.shape();
                let ignored = &["metadata", "spec"][..];
                Manager { name: "kube-apiserver", api_version, subresource, shape, ignored, time: &time }.update(
                    &old,
                    &value,
                    &mut managed,
                );
            }
            let author = Author { subresource, ..Author::SERVER };
            let next = Stored::encode(&Object { value, managed }, current.schema_id);
            if let Some(stored) = self.commit(resource, author, ChangeKind::Modified, &next, current.resource_version) {
                return Some(stored);
            }
        }
    }
}
