//! The few fields of pods, nodes and hosts that a plan reads.
//!
//! A plan walks every version of every pod and node in the journal. Parsing them into Kubernetes'
//! full types would take most of its time, so these types have only what it needs.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kubestage_openshift::names;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::journal::{Entry, GroupResource};

pub(super) const MACHINE_CONFIG: &str = "machineconfiguration.openshift.io";

pub(super) fn core(plural: &str) -> GroupResource {
    GroupResource::new("", plural)
}

/// Every type that this is used with has a default for each field. An object of a dump that does
/// not fit even so counts as empty.
pub(super) fn parse<T: DeserializeOwned + Default>(entry: &Entry) -> T {
    entry.read().unwrap_or_default()
}

/// A pod or a node.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Object {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub owner_references: Vec<OwnerReference>,
    pub deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub node_name: String,
    pub unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub phase: String,
    pub conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: String,
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Host {
    pub power: String,
    pub reboots: u32,
    pub reboot_cause: String,
    pub failed_units: BTreeMap<String, String>,
}

impl Object {
    pub fn annotation(&self, key: &str) -> &str {
        self.metadata
            .annotations
            .get(key)
            .map_or("", String::as_str)
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.status
            .conditions
            .iter()
            .find(|condition| condition.type_ == name)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready")
            .is_some_and(|ready| ready.status == "True")
    }

    pub fn has_ended(&self) -> bool {
        ["Succeeded", "Failed"].contains(&self.status.phase.as_str())
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.metadata
            .owner_references
            .iter()
            .find(|owner| owner.controller == Some(true))
    }

    pub fn is_controlled_by(&self, kind: &str) -> bool {
        self.controller().is_some_and(|owner| owner.kind == kind)
    }

    /// Whether a pod belongs to its node, so that a drain leaves it there.
    pub fn stays_on_its_node(&self) -> bool {
        self.is_controlled_by("DaemonSet")
            || !self.annotation("kubernetes.io/config.mirror").is_empty()
    }

    /// Whether a node is on its way to another config.
    pub fn is_updating(&self) -> bool {
        self.annotation(names::DESIRED_CONFIG) != self.annotation(names::CURRENT_CONFIG)
    }

    /// The pool of a node, from the name of its rendered config.
    pub fn pool(&self) -> Option<&str> {
        let (pool, _) = self
            .annotation(names::DESIRED_CONFIG)
            .strip_prefix("rendered-")?
            .rsplit_once('-')?;
        Some(pool)
    }

    /// `Kind namespace/name` of what a pod is a replica of. `entry` is the pod's.
    pub fn workload(&self, entry: &Entry) -> String {
        let Some(owner) = self.controller() else {
            return title(entry);
        };
        let hash = self
            .metadata
            .labels
            .get("pod-template-hash")
            .filter(|_| owner.kind == "ReplicaSet");
        match hash.and_then(|hash| owner.name.strip_suffix(&format!("-{hash}"))) {
            Some(deployment) => format!("Deployment {}/{deployment}", entry.namespace),
            None => format!("{} {}/{}", owner.kind, entry.namespace, owner.name),
        }
    }
}

/// `Kind name`, or `Kind namespace/name`.
pub(super) fn title(entry: &Entry) -> String {
    let separator = if entry.namespace.is_empty() { "" } else { "/" };
    format!(
        "{} {}{separator}{}",
        entry.kind, entry.namespace, entry.name
    )
}
