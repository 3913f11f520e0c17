//! Makes a cluster that can run out of the objects of a dump.
//!
//! A dump holds only a part of a cluster. If it were played as it is, the fakes would take what it
//! lacks for deleted: they would collect pods whose owners it left out, and start no pod whose
//! Secrets it left out. So [`complete`] fills the gaps before anything runs, and says in
//! [`Remarks`] what it has assumed. What no object can express goes into a [`Restored`], which the
//! fakes ask.
//!
//! | Module | Deals with |
//! |---|---|
//! | `objects` | The objects themselves, by kind and name |
//! | `admission` | Webhooks and aggregated APIs, which have nothing behind them |
//! | `scrubbed` | Damage from tools that take private data out |
//! | `machines` | A machine for each Node, and a Node for each that pods name |
//! | `pods` | Which pods run on, and which stay broken |
//! | `owners` | Missing owners, and the revisions of workloads |
//! | `references` | Stand-ins for the Secrets, accounts, classes and volumes that pods need |

mod admission;
mod machines;
mod objects;
mod owners;
mod pods;
mod references;
mod remarks;
mod scrubbed;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{
    ConfigMap, Container, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod,
    ReplicationController, Secret, Service,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub use machines::{Processors, assumed_node, role_of};
pub use objects::{GroupKind, Objects};
pub use references::STAND_IN;
pub use remarks::{Remarks, listed};

pub use crate::host::{Found, Origin};
use crate::machinery::Key;
use crate::{Distribution, NodeGroup};

/// A failure that has lasted for longer than this is not expected to pass by itself.
const PASSES_WITHIN: SignedDuration = SignedDuration::from_mins(10);

/// Whether a failure that began at `since` may only be part of starting up, in a dump that was made
/// at `taken_at`.
pub fn is_recent(since: &Time, taken_at: Timestamp) -> bool {
    taken_at.duration_since(since.0) <= PASSES_WITHIN
}

/// What the fakes must know of a dump, beside its objects.
#[derive(Debug, Default)]
pub struct Restored {
    /// One group for each machine.
    pub groups: Vec<NodeGroup>,
    /// How the dump found each machine, by the name of its node.
    pub origins: BTreeMap<String, Arc<Origin>>,
    /// The UIDs of the owners that the dump lacks. The garbage collector takes them to exist.
    pub absent_owners: BTreeSet<String>,
    /// How many pods each controller has, by its UID. A budget goes by this where the controller
    /// cannot be asked.
    pub scales: BTreeMap<String, i32>,
    /// The present revision of each DaemonSet and StatefulSet, by its UID.
    pub revisions: BTreeMap<String, Revision>,
    /// The pods that some controller without a fake would replace.
    pub kept_pods: BTreeMap<Key, KeptPod>,
    /// The containers in which a platform runs its own fakes.
    pub aliases: Vec<Alias>,
}

/// The name that a real controller gave to the template of a workload.
#[derive(Debug)]
pub struct Revision {
    /// The workload's generation in the dump.
    pub generation: Option<i64>,
    pub hash: String,
}

/// A pod to make again once it has been evicted.
#[derive(Debug)]
pub struct KeptPod {
    pub pod: Pod,
    /// Whether it belongs on its node, and comes back when that is uncordoned.
    pub is_pinned: bool,
}

/// A container of the dump that runs the program of another image.
#[derive(Debug)]
pub struct Alias {
    pub container: String,
    pub image: String,
    pub stands_for: String,
}

impl Restored {
    /// The image whose program `container` runs.
    pub fn image_of<'a>(&'a self, container: &'a Container) -> &'a str {
        let image = container.image.as_deref().unwrap_or_default();
        let alias = self
            .aliases
            .iter()
            .find(|alias| alias.container == container.name && alias.image == image);
        alias.map_or(image, |alias| &alias.stands_for)
    }
}

/// Brings old versions of kinds up to date, and takes out the objects that the fakes could not
/// read.
pub fn tidy(objects: &mut Objects, remarks: &mut Remarks) {
    for budget in objects
        .raw_mut::<PodDisruptionBudget>()
        .values_mut()
        .filter(|it| it["apiVersion"] != "policy/v1")
    {
        budget["apiVersion"] = "policy/v1".into();
        // In `policy/v1beta1` an empty selector matches no pod, and in `policy/v1` it matches all.
        if let Some(selector) = budget
            .pointer_mut("/spec/selector")
            .filter(|it| **it == serde_json::json!({}))
        {
            selector.take();
        }
    }
    for job in objects.raw_mut::<CronJob>().values_mut() {
        job["apiVersion"] = "batch/v1".into();
    }
    objects.keep_readable::<Node>(remarks);
    objects.keep_readable::<Namespace>(remarks);
    objects.keep_readable::<Pod>(remarks);
    objects.keep_readable::<Deployment>(remarks);
    objects.keep_readable::<ReplicaSet>(remarks);
    objects.keep_readable::<ReplicationController>(remarks);
    objects.keep_readable::<DaemonSet>(remarks);
    objects.keep_readable::<StatefulSet>(remarks);
    objects.keep_readable::<Job>(remarks);
    objects.keep_readable::<CronJob>(remarks);
    objects.keep_readable::<PodDisruptionBudget>(remarks);
    objects.keep_readable::<Service>(remarks);
    objects.keep_readable::<ConfigMap>(remarks);
    objects.keep_readable::<Secret>(remarks);
    objects.keep_readable::<PersistentVolume>(remarks);
    objects.keep_readable::<PersistentVolumeClaim>(remarks);
    scrubbed::mend_schemas(objects, remarks);
    admission::disarm(objects, remarks);
    scrubbed::mend_addresses(objects, remarks);
}

/// Adds a Node for each that pods name and the dump lacks.
pub fn add_missing_nodes(
    objects: &mut Objects,
    distribution: &dyn Distribution,
    remarks: &mut Remarks,
) {
    machines::add_missing(objects, distribution, remarks);
}

/// Fills the gaps of objects that are [`tidy`], and have their nodes. `taken_at` is when the dump
/// was made.
pub fn complete(
    objects: &mut Objects,
    processors: &BTreeMap<String, Processors>,
    taken_at: Timestamp,
    remarks: &mut Remarks,
) -> Restored {
    let all_pods = objects.list::<Pod>();
    let found = pods::classify(&all_pods, taken_at, remarks);
    let mut restored = Restored::default();
    owners::add_replica_sets(objects, &all_pods, remarks);
    references::add_stand_ins(objects, &all_pods, &found, remarks);
    owners::describe(objects, &all_pods, &mut restored, remarks);
    machines::describe(
        objects,
        processors,
        &all_pods,
        &found,
        taken_at,
        &mut restored,
        remarks,
    );
    restored
}
