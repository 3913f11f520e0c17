//! The manifests that the installer writes itself, before any render.

use kubestage_openshift::names;
use serde_json::{Value, json};

use super::File;
use crate::context::Context;
use crate::{BoxError, Role};

const CONFIG: &str = "config.openshift.io/v1";

/// Adds the platform's CRDs and settings to the user's `files`. A user's file for a setting is laid over the default.
pub(super) fn add_to(files: &mut Vec<File>, context: &Context) -> Result<(), BoxError> {
    for crd in kubestage_openshift::crds() {
        let name = format!("0000_03_{}.crd.yaml", crd.metadata.name.as_deref().unwrap_or_default());
        files.push(File { name, object: serde_json::to_value(crd)? });
    }
    for (name, mut object) in settings(context) {
        let same = |file: &&mut File| {
            ["/apiVersion", "/kind", "/metadata/name"].iter().all(|at| file.object.pointer(at) == object.pointer(at))
        };
        match files.iter_mut().find(same) {
            Some(users) => {
                json_patch::merge(&mut object, &users.object);
                users.object = object;
            }
            None => files.push(File { name: name.to_owned(), object }),
        }
    }
    Ok(())
}

fn settings(context: &Context) -> [(&'static str, Value); 5] {
    let count = |role| context.machines.all().iter().filter(|machine| machine.group.role == role).count();
    let (masters, workers) = (count(Role::Master), count(Role::Worker));
    let topology = |machines: usize| if machines == 1 { "SingleReplica" } else { "HighlyAvailable" };
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": CONFIG, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let mut infrastructure = object("Infrastructure", names::CLUSTER, json!({"platformSpec": {"type": "None"}}));
    infrastructure["status"] = json!({
        "controlPlaneTopology": topology(masters),
        "infrastructureTopology": topology(if workers == 0 { masters } else { workers }),
        "cpuPartitioning": "None",
        "platformStatus": {"type": "None"},
    });
    let version = json!({
        "clusterID": crate::host::uuid(&mut context.seed.rng("cluster ID")),
        "channel": format!("stable-4.{}", context.release().minor()),
    });
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "openshift-config"}});
    [
        ("0000_01_openshift-config-namespace.yaml", namespace),
        ("cluster-infrastructure-02-config.yml", infrastructure),
        (
            "cluster-scheduler-02-config.yml",
            object("Scheduler", names::CLUSTER, json!({"mastersSchedulable": workers == 0})),
        ),
        ("99_feature-gate.yaml", object("FeatureGate", names::CLUSTER, json!({}))),
        ("cvo-overrides.yaml", object("ClusterVersion", names::VERSION, version)),
    ]
}
