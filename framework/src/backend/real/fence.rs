//! Keeps a run away from the real nodes of a cluster, and from their pods.
//!
//! It works in three ways. Lists and watches get a field selector that hides those nodes and pods.
//! A write that names a real node is refused. And each pod that the run asks for gets a node
//! selector that only emulated nodes match.

use serde_json::Value;
use tower::BoxError;

use super::{Forbidden, Server, Target, Write, items, text};

/// The label of every emulated node.
pub(super) const EMULATED: &str = "kubestage.io/emulated";

#[derive(Clone, Default)]
pub(super) struct Fence {
    real_nodes: Vec<String>,
    hidden_namespaces: Vec<String>,
}

impl Fence {
    pub(super) async fn survey(server: &Server) -> Result<Self, BoxError> {
        let nodes = server.get("/api/v1/nodes").await?;
        let real_nodes = items(&nodes["items"])
            .map(|node| text(node, "/metadata/name").to_owned())
            .collect();
        Ok(Self {
            real_nodes,
            hidden_namespaces: Vec::new(),
        })
    }

    #[cfg(test)]
    pub(super) fn around(real_node: &str) -> Self {
        Self {
            real_nodes: vec![real_node.into()],
            ..Self::default()
        }
    }

    pub(super) fn has_real_nodes(&self) -> bool {
        !self.real_nodes.is_empty()
    }

    /// Leaves these out of lists of namespaces. A controller that writes into every namespace then
    /// leaves them alone.
    pub(super) fn hide_namespaces(&mut self, names: Vec<String>) {
        self.hidden_namespaces = names;
    }

    /// The field selector that keeps what is hidden out of a list or a watch.
    pub(super) fn selector(&self, group: &str, plural: &str) -> Option<String> {
        let (field, names) = match (group, plural) {
            ("", "nodes") => ("metadata.name", &self.real_nodes),
            ("", "pods") => ("spec.nodeName", &self.real_nodes),
            ("", "namespaces") => ("metadata.name", &self.hidden_namespaces),
            _ => return None,
        };
        let terms: Vec<String> = names
            .iter()
            .map(|name| format!("{field}!={name}"))
            .collect();
        (!terms.is_empty()).then(|| terms.join(","))
    }

    /// A request's path and query, with that selector added.
    pub(super) fn narrow(&self, address: &str) -> String {
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let target = Target::of(path);
        let Some(hidden) = self
            .selector(&target.group, &target.plural)
            .filter(|_| target.name.is_empty())
        else {
            return address.to_owned();
        };
        let (own, others): (Vec<_>, Vec<_>) =
            form_urlencoded::parse(query.as_bytes()).partition(|(key, _)| key == "fieldSelector");
        let terms: Vec<&str> = own
            .iter()
            .map(|(_, terms)| &**terms)
            .filter(|it| !it.is_empty())
            .chain([&*hidden])
            .collect();
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!(
            "{path}?{}",
            query
                .extend_pairs(others)
                .append_pair("fieldSelector", &terms.join(","))
                .finish()
        )
    }

    /// Refuses a write that changes a real node, or puts a pod on one.
    pub(super) fn allows(&self, write: &Write) -> Result<(), Forbidden> {
        let Write { target, body, .. } = write;
        let own_name = if target.is("", "nodes") {
            target.name.as_str()
        } else {
            ""
        };
        let pod_node = pod_spec(target).map_or("", |spec| text(body, &format!("{spec}/nodeName")));
        let bound_node = if target.subresource == "binding" {
            text(body, "/target/name")
        } else {
            ""
        };
        let named = [own_name, pod_node, bound_node];
        match self
            .real_nodes
            .iter()
            .find(|node| named.contains(&node.as_str()))
        {
            Some(node) => Err(Forbidden::RealNode(node.clone())),
            None => Ok(()),
        }
    }

    /// Ties the pods that a write asks for to emulated nodes. Says whether it changed the write.
    pub(super) fn confine(&self, write: &mut Write) -> bool {
        let spec = pod_spec(&write.target).filter(|_| !self.real_nodes.is_empty());
        let Some(Value::Object(spec)) = spec.and_then(|spec| write.body.pointer_mut(spec)) else {
            return false;
        };
        // A pod that names its node needs no scheduler, and a static pod's mirror must equal its
        // file.
        if spec.contains_key("nodeName") {
            return false;
        }
        // A patch that does not mention the selector leaves it as it is.
        if !write.whole && !spec.contains_key("nodeSelector") {
            return false;
        }
        let selector = spec.entry("nodeSelector").or_insert(Value::Null);
        let usable = selector.is_null() || selector.is_object();
        if usable {
            selector[EMULATED] = "true".into();
        }
        usable
    }
}

/// Where an object of this kind holds the spec of its pods.
pub(super) fn pod_spec(target: &Target) -> Option<&'static str> {
    match (target.group.as_str(), target.plural.as_str()) {
        _ if !target.subresource.is_empty() => None,
        ("", "pods") => Some("/spec"),
        ("", "replicationcontrollers")
        | ("apps", "daemonsets" | "deployments" | "replicasets" | "statefulsets")
        | ("batch", "jobs") => Some("/spec/template/spec"),
        ("batch", "cronjobs") => Some("/spec/jobTemplate/spec/template/spec"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use http::Method;
    use serde_json::json;

    use super::*;

    fn fence() -> Fence {
        Fence::around("real")
    }

    fn write(method: Method, path: &str, body: Value) -> Write {
        Write {
            method,
            target: Target::of(path),
            body,
            whole: true,
        }
    }

    #[test]
    fn lists_leave_out_real_nodes_and_their_pods() {
        assert_eq!(
            fence().narrow("/api/v1/nodes"),
            "/api/v1/nodes?fieldSelector=metadata.name%21%3Dreal"
        );
        assert_eq!(
            fence().narrow("/api/v1/pods?fieldSelector=a%3Db&watch=1"),
            "/api/v1/pods?watch=1&fieldSelector=a%3Db%2Cspec.nodeName%21%3Dreal"
        );
        assert_eq!(
            Fence::default().narrow("/api/v1/nodes?limit=1"),
            "/api/v1/nodes?limit=1"
        );
    }

    #[test]
    fn no_write_reaches_a_real_node() {
        let allowed = |method, path: &str, body| fence().allows(&write(method, path, body)).is_ok();
        let in_default = |rest: &str| format!("/api/v1/namespaces/default/{rest}");
        assert!(!allowed(
            Method::PATCH,
            "/api/v1/nodes/real/status",
            json!({})
        ));
        assert!(!allowed(
            Method::POST,
            &in_default("pods"),
            json!({"spec": {"nodeName": "real"}})
        ));
        assert!(!allowed(
            Method::POST,
            &in_default("pods/p/binding"),
            json!({"target": {"name": "real"}})
        ));
        assert!(allowed(
            Method::PUT,
            &in_default("configmaps/ours"),
            json!({})
        ));
        assert!(allowed(Method::PATCH, "/api/v1/nodes/worker-0", json!({})));
    }

    #[test]
    fn a_patch_cannot_take_pods_off_the_emulated_nodes() {
        let patched = |spec: Value| {
            let body = json!({"spec": {"template": {"spec": spec}}});
            let mut patch = Write {
                whole: false,
                ..write(
                    Method::PATCH,
                    "/apis/apps/v1/namespaces/n/deployments/d",
                    body,
                )
            };
            fence().confine(&mut patch);
            patch.body["spec"]["template"]["spec"].take()
        };
        let removal = json!({"nodeSelector": {"a": null, EMULATED: null}});
        assert_eq!(
            patched(removal),
            json!({"nodeSelector": {"a": null, EMULATED: "true"}})
        );
        assert_eq!(patched(json!({"hostPID": true})), json!({"hostPID": true}));
    }

    #[test]
    fn a_daemon_set_that_tolerates_everything_still_stays_on_emulated_nodes() {
        let body = json!({"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}});
        let mut write = write(Method::POST, "/apis/apps/v1/namespaces/n/daemonsets", body);
        assert!(fence().confine(&mut write));
        assert_eq!(
            write.body["spec"]["template"]["spec"]["nodeSelector"],
            json!({"a": "b", EMULATED: "true"})
        );
    }
}
