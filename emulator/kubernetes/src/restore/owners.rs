//! Makes up for the owners that a dump lacks, and finds the names that real controllers gave to
//! templates.
//!
//! An owner that is missing is taken to exist, so that its dependents are not collected. A
//! Deployment without a ReplicaSet gets one. The fakes hash templates differently from the real
//! controllers, so the real hash of each DaemonSet and StatefulSet is kept, or their pods would all
//! be replaced at the start.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{Value, json};

use super::{KeptPod, Objects, Remarks, Restored, Revision};
use crate::machinery::meta::{self, Meta};
use crate::machinery::{Key, Optional, labels};
use crate::pod::{MIRROR_ANNOTATION, PodExt};

const TEMPLATE_HASH: &str = "pod-template-hash";
const REVISION_HASH: &str = "controller-revision-hash";
/// The controllers that replace their pods, and have fakes.
const REPLACING: [&str; 3] = ["ReplicaSet", "ReplicationController", "StatefulSet"];
/// The controllers whose pods need no stand-in either: a drain leaves a DaemonSet's alone, and a
/// Job may be done with its.
const NOT_REPLACING: [&str; 2] = ["DaemonSet", "Job"];

/// Gives a Deployment the ReplicaSet that its newest pod names, if the dump has none of its own.
/// Otherwise the Deployment would make a new one, and have its pods twice.
pub(super) fn add_replica_sets(objects: &mut Objects, pods: &[Pod], remarks: &mut Remarks) {
    let sets = objects.list::<ReplicaSet>();
    let mut have_sets: BTreeSet<String> = sets
        .iter()
        .filter_map(|set| Some(meta::controller(&set.metadata)?.uid.clone()))
        .collect();
    let mut pods: Vec<&Pod> = pods.iter().filter(|pod| pod.is_active()).collect();
    pods.sort_by_key(|pod| Reverse(pod.created()));
    let mut added = BTreeSet::new();
    for pod in pods {
        let Some((owner, hash)) = meta::controller(&pod.metadata).zip(pod.label(TEMPLATE_HASH))
        else {
            continue;
        };
        let key = Key::new(pod.namespace_str(), &owner.name);
        let Some(name) = owner.name.strip_suffix(&format!("-{hash}")) else {
            continue;
        };
        if objects.has::<ReplicaSet>(&key) {
            continue;
        }
        let Some(deployment) = objects.get::<Deployment>(&Key::new(key.namespace(), name)) else {
            continue;
        };
        let Some(spec) = deployment.spec.given() else {
            continue;
        };
        if !labels::matches(&spec.selector, pod.label_map())
            || have_sets.contains(deployment.uid_str())
        {
            continue;
        }
        have_sets.insert(deployment.uid_str().to_owned());
        let mut template = json!(spec.template);
        let mut selector = json!(spec.selector);
        template["metadata"]["labels"][TEMPLATE_HASH] = hash.into();
        selector["matchLabels"][TEMPLATE_HASH] = hash.into();
        objects.add(json!({
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": {
                "name": key.name(),
                "namespace": key.namespace(),
                "uid": owner.uid,
                "labels": template["metadata"]["labels"],
                "ownerReferences": [meta::controller_reference(&deployment)],
            },
            "spec": {"replicas": spec.replicas, "selector": selector, "template": template},
        }));
        added.insert(key);
    }
    remarks.assume(
        "missing ReplicaSets have their Deployments' templates",
        added,
    );
}

/// Fills in what `restored` says of owners: those that are absent, the pods to keep, scales and
/// revisions.
pub(super) fn describe(
    objects: &Objects,
    pods: &[Pod],
    restored: &mut Restored,
    remarks: &mut Remarks,
) {
    let absent = absent_owners(objects);
    let kinds: BTreeSet<&String> = absent.values().collect();
    remarks.assume(
        "owners that the dump lacks exist, so nothing is collected. Their kinds",
        kinds,
    );
    restored.absent_owners = absent.into_keys().collect();

    let mut by_controller: BTreeMap<&str, Vec<&Pod>> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| pod.is_active()) {
        if let Some(owner) = meta::controller(&pod.metadata) {
            by_controller.entry(&owner.uid).or_default().push(pod);
        }
        if needs_a_stand_in(pod, &restored.absent_owners) {
            restored.kept_pods.insert(
                pod.key(),
                KeptPod {
                    pod: pod.clone(),
                    is_pinned: false,
                },
            );
        }
    }
    remarks.assume(
        "pods whose controller has no fake are made again after an eviction",
        restored.kept_pods.keys(),
    );

    let uncountable = uncountable_budgets(objects);
    for (uid, pods) in &by_controller {
        if !pods
            .iter()
            .any(|pod| uncountable.iter().any(|budget| covers(budget, pod)))
        {
            restored
                .scales
                .insert((*uid).to_owned(), pods.len().try_into().unwrap_or(i32::MAX));
        }
    }

    let pods_of = |uid: &str| by_controller.get(uid).map_or(&[][..], Vec::as_slice);
    for set in objects.list::<DaemonSet>() {
        if let Some(hash) = daemon_set_hash(&set, pods_of(set.uid_str())) {
            restored.revisions.insert(
                set.uid_str().to_owned(),
                Revision {
                    generation: set.metadata.generation,
                    hash,
                },
            );
        }
    }
    for set in objects.list::<StatefulSet>() {
        if let Some(hash) = stateful_set_hash(&set, pods_of(set.uid_str())) {
            restored.revisions.insert(
                set.uid_str().to_owned(),
                Revision {
                    generation: set.metadata.generation,
                    hash,
                },
            );
        }
    }
}

/// The kind of each owner that some object names and the dump lacks, by UID.
fn absent_owners(objects: &Objects) -> BTreeMap<String, String> {
    let present: BTreeSet<&str> = objects
        .all()
        .filter_map(|object| object["metadata"]["uid"].as_str())
        .collect();
    let references = objects
        .all()
        .filter_map(|object| object["metadata"]["ownerReferences"].as_array())
        .flatten();
    let absent = |reference: &Value| {
        let uid = reference["uid"]
            .as_str()
            .filter(|uid| !present.contains(uid))?;
        Some((uid.to_owned(), reference["kind"].as_str()?.to_owned()))
    };
    references.filter_map(absent).collect()
}

/// Whether some controller that has no fake would replace the pod after an eviction.
fn needs_a_stand_in(pod: &Pod, absent_owners: &BTreeSet<String>) -> bool {
    // Some operators own their pods without marking themselves as the controller.
    let first_owner = pod.metadata.owner_references.iter().flatten().next();
    let Some(owner) = meta::controller(&pod.metadata).or(first_owner) else {
        return false;
    };
    let is_built_in = ["v1", "apps/v1"].contains(&owner.api_version.as_str());
    let has_a_fake = is_built_in
        && REPLACING.contains(&owner.kind.as_str())
        && !absent_owners.contains(&owner.uid);
    let is_lasting = crate::pod::restarts_always(pod.pod_spec());
    let is_mirror = pod.annotation(MIRROR_ANNOTATION).is_some();
    is_lasting && !has_a_fake && !is_mirror && !NOT_REPLACING.contains(&owner.kind.as_str())
}

/// The budgets whose controllers the real cluster could not ask for their size either. They allow
/// no eviction.
fn uncountable_budgets(objects: &Objects) -> Vec<PodDisruptionBudget> {
    let mut budgets = objects.list::<PodDisruptionBudget>();
    budgets.retain(|budget| {
        let mut conditions = budget
            .status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.reason == "SyncFailed")
    });
    budgets
}

fn covers(budget: &PodDisruptionBudget, pod: &Pod) -> bool {
    let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
    budget.namespace_str() == pod.namespace_str()
        && selector.is_some_and(|it| labels::matches(it, pod.label_map()))
}

/// The revision hash of the newest pod, unless the status says that no pod has the present template
/// yet.
fn daemon_set_hash(set: &DaemonSet, pods: &[&Pod]) -> Option<String> {
    let generation = set.annotation("deprecated.daemonset.template.generation");
    let is_current =
        |pod: &Pod| generation.is_some() && pod.label("pod-template-generation") == generation;
    let newest = pods
        .iter()
        .max_by_key(|pod| (is_current(pod), pod.created()))?;
    let status = set
        .status
        .as_ref()
        .filter(|status| status.current_number_scheduled > 0);
    let has_none =
        status.is_some_and(|status| status.updated_number_scheduled.unwrap_or_default() == 0);
    if has_none && !is_current(newest) {
        return None;
    }
    newest.label(REVISION_HASH).map(str::to_owned)
}

/// The hash at the end of the name of the update revision.
fn stateful_set_hash(set: &StatefulSet, pods: &[&Pod]) -> Option<String> {
    let in_status = set
        .status
        .as_ref()
        .and_then(|status| status.update_revision.as_deref());
    let name = in_status.or_else(|| {
        pods.iter()
            .max_by_key(|pod| pod.created())?
            .label(REVISION_HASH)
    })?;
    name.rsplit('-').next().map(str::to_owned)
}
