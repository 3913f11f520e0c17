//! Lets clients of a served cluster look at its machines: `oc get hosts` and `oc get podresources`.
//!
//! These are the read-only kinds that scenarios check. The API server holds a copy of each object,
//! which is replaced whenever the machine changes, so lists, selectors and watches work as for any
//! kind.

use kubestage_apiserver::ApiServer;
use kubestage_cluster::{Change, Machines, Subscription};
use serde_json::{Value, json};

use crate::journal::GroupResource;

const GROUP: &str = "kubestage.io";
const AUTHOR: &str = "system:kubestage:machines";

struct Kind {
    name: &'static str,
    plural: &'static str,
    scope: &'static str,
    /// The columns of `kubectl get`: the heading, the type and the path of each.
    columns: &'static [(&'static str, &'static str, &'static str)],
}

const HOSTS: Kind = Kind {
    name: "Host",
    plural: "hosts",
    scope: "Cluster",
    columns: &[
        ("Power", "string", ".power"),
        ("Reboots", "integer", ".reboots"),
        ("CPUs", "string", ".onlineCpus"),
        ("Isolated", "string", ".isolatedCpus"),
        ("Kernel", "string", ".kernelType"),
        ("Cgroups", "string", ".cgroupMode"),
        ("Release", "string", ".release"),
    ],
};

const POD_RESOURCES: Kind = Kind {
    name: "PodResources",
    plural: "podresources",
    scope: "Namespaced",
    columns: &[
        ("Node", "string", ".node"),
        ("QoS", "string", ".qosClass"),
        ("CPUs", "string", ".containers[0].cpus"),
        ("Exclusive", "boolean", ".containers[0].exclusive"),
        ("NUMA", "string", ".numaNodes"),
    ],
};

/// Serves both kinds, and keeps them up to date for as long as the result lives.
pub(crate) fn serve(server: &ApiServer, machines: &Machines) -> Subscription {
    for kind in [HOSTS, POD_RESOURCES] {
        server.serve_read_only(kind.definition());
    }
    let server = server.clone();
    let own = machines.clone();
    let copy = move |change: &Change| match change {
        Change::Host { node } => HOSTS.put(
            &server,
            "",
            node,
            own.host(node).ok().map(|host| json!(host)),
        ),
        Change::PodResources { namespace, name } => {
            POD_RESOURCES.put(
                &server,
                namespace,
                name,
                own.pod_resources(namespace, name).map(|given| json!(given)),
            );
        }
        _ => {}
    };
    machines
        .names()
        .into_iter()
        .for_each(|node| copy(&Change::Host { node }));
    machines
        .pods()
        .into_iter()
        .for_each(|(namespace, name)| copy(&Change::PodResources { namespace, name }));
    machines.on_change(copy)
}

impl Kind {
    fn definition(&self) -> Value {
        let column = |(name, of_type, path): &(&str, &str, &str)| {
            json!({
                "name": name,
                "type": of_type,
                "jsonPath": path
            })
        };
        let version = json!({
            "name": "v1",
            "served": true,
            "storage": true,
            "schema": {"openAPIV3Schema": {
                "type": "object",
                "x-kubernetes-preserve-unknown-fields": true
            }},
            "additionalPrinterColumns": self.columns.iter().map(column).collect::<Value>(),
        });
        let Self {
            name,
            plural,
            scope,
            ..
        } = self;
        let names = json!({
            "kind": name,
            "listKind": format!("{name}List"),
            "plural": plural,
            "singular": name.to_lowercase()
        });
        json!({
            "metadata": {"name": GroupResource::new(GROUP, plural).to_string()},
            "spec": {"group": GROUP, "scope": scope, "names": names, "versions": [version]},
        })
    }

    /// Stores an object with this `state`. Without a state, it removes the object.
    fn put(&self, server: &ApiServer, namespace: &str, name: &str, state: Option<Value>) {
        let exists = state.is_some();
        let mut object = state.unwrap_or(Value::Null);
        let labels = object.get("labels").cloned().unwrap_or_else(|| json!({}));
        object["apiVersion"] = format!("{GROUP}/v1").into();
        object["kind"] = self.name.into();
        object["metadata"] = json!({"name": name, "namespace": namespace, "labels": labels});
        if !exists {
            server.discard(&object);
        } else if let Err(error) = server.restore(object, AUTHOR) {
            tracing::warn!(kind = self.name, name, %error, "cannot show this object");
        }
    }
}
