//! The manifests that the installer writes itself, before any render.

use kubestage_openshift::config::FeatureGate;
use kubestage_openshift::{from_manifest, names};
use serde_json::{Value, json};

use super::File;
use crate::openshift::Context;
use crate::openshift::feature_gates;
use crate::{BoxError, Release, Role};

const CONFIG: &str = "config.openshift.io/v1";
const MONITORING: &str = "monitoring.coreos.com";

/// Adds the platform's CRDs and settings to the user's `files`. A user's file for a setting is laid over the default.
pub(super) fn add_to(files: &mut Vec<File>, context: &Context) -> Result<(), BoxError> {
    for crd in kubestage_openshift::crds() {
        let name = format!("0000_03_{}.crd.yaml", crd.metadata.name.as_deref().unwrap_or_default());
        let object = serde_json::to_value(crd)?;
        // The monitoring kinds are only outlined, so a user who brings the real definition of one gets that.
        let is_outline = object["spec"]["group"] == MONITORING;
        if !(is_outline && files.iter().any(|file| is_same(&file.object, &object))) {
            files.push(File { name, object });
        }
    }
    for (name, mut object) in settings(context) {
        match files.iter_mut().find(|file| is_same(&file.object, &object)) {
            Some(users) => {
                json_patch::merge(&mut object, &users.object);
                users.object = object;
            }
            None => files.push(File { name: name.to_owned(), object }),
        }
    }
    for file in files.iter_mut().filter(|file| file.object["apiVersion"] == CONFIG) {
        if file.object["kind"] == "FeatureGate" {
            render_feature_gates(&mut file.object, &context.release());
        }
    }
    Ok(())
}

fn is_same(one: &Value, other: &Value) -> bool {
    ["/apiVersion", "/kind", "/metadata/name"].iter().all(|at| one.pointer(at) == other.pointer(at))
}

/// Fills in the FeatureGate's status, which the components' renders may read. A malformed one is left for the server
/// to refuse.
fn render_feature_gates(manifest: &mut Value, release: &Release) {
    let Ok(gate) = from_manifest::<FeatureGate>(manifest) else { return };
    if let Some(features) = feature_gates::features(release, &gate.spec) {
        manifest["status"] = json!({"featureGates": [features]});
    }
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
        "clusterID": kubestage_kubernetes::host::uuid(&mut context.seed.rng("cluster ID")),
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
