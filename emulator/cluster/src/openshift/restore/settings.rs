//! Gives a dump those of the installer's CRDs, namespaces and settings that it lacks.
//!
//! They are the objects of a stock install, changed to agree with the dump's nodes. A setting that
//! a fake acts on is also listed among the assumptions.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kubestage_kubernetes::machinery::Key;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::restore::{GroupKind, Objects, Remarks, role_of};
use kubestage_openshift::config::NodeConfig;
use kubestage_openshift::names;
use kubestage_sim::Seed;
use serde_json::json;

use super::defined_by;
use crate::openshift::installer::{self, Shape};
use crate::{Release, Role};

/// The settings that a fake acts on. The user is told when one of these has to be assumed.
const ACTED_ON: [&str; 5] = [
    "ClusterVersion",
    "FeatureGate",
    "Image",
    "Infrastructure",
    "Scheduler",
];

pub(super) fn add_missing(objects: &mut Objects, release: &Release, remarks: &mut Remarks) {
    let nodes = objects.list::<Node>();
    let (masters, workers): (Vec<&Node>, Vec<&Node>) =
        nodes.iter().partition(|node| role_of(node) == Role::Master);
    let shape = Shape {
        release: release.clone(),
        masters: masters.len(),
        workers: workers.len(),
        seed: Seed::default(),
    };
    let defined: BTreeSet<GroupKind> = objects
        .raw_mut::<CustomResourceDefinition>()
        .values()
        .map(defined_by)
        .collect();
    let mut assumed = Vec::new();
    for mut object in installer::stock_objects(&shape) {
        let kind = object["kind"].as_str().unwrap_or_default().to_owned();
        match kind.as_str() {
            "CustomResourceDefinition" if defined.contains(&defined_by(&object)) => continue,
            "Namespace" => {
                object["metadata"]["labels"]["kubernetes.io/metadata.name"] =
                    object["metadata"]["name"].clone();
                object["spec"] = json!({"finalizers": ["kubernetes"]});
                object["status"] = json!({"phase": "Active"});
            }
            // Match the masters' labels, or the node controller would relabel them.
            "Scheduler" => {
                let are_workers = masters
                    .iter()
                    .any(|master| master.label(names::WORKER_ROLE).is_some());
                object["spec"]["mastersSchedulable"] = are_workers.into();
            }
            "Infrastructure" => {
                if let Some(topology) = nodes
                    .iter()
                    .find_map(|node| node.annotation(names::CONTROL_PLANE_TOPOLOGY))
                {
                    object["status"]["controlPlaneTopology"] = topology.into();
                }
            }
            _ => {}
        }
        let key = Key::cluster(object["metadata"]["name"].as_str().unwrap_or_default());
        let settings = objects.of_kind_mut(GroupKind::new("config.openshift.io", &kind));
        if ACTED_ON.contains(&kind.as_str()) && !settings.contains_key(&key) {
            assumed.push(kind);
        }
        objects.add(object);
    }
    objects.ensure(&NodeConfig::new(names::CLUSTER, Default::default()));
    remarks.assume("settings that the dump lacks have their defaults", assumed);
}
