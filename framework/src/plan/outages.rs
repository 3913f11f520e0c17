//! Finds the workloads that have no replica up for a while, and counts the pods that are stopped.
//!
//! A replica is up while its pod is ready, is not being deleted, and its machine runs. The last
//! matters on a single node, where nothing is left to mark the pods when it reboots. Pods that
//! belong to their node are left out, and so are Jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Period;
use super::objects::{self, Host, Object};
use crate::journal::{Entry, Journal, OWN_GROUP, Verb};

/// The time that one workload has no replica up.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outage {
    /// Such as `Deployment shop/cart`.
    pub workload: String,
    /// How often it goes down.
    pub times: u32,
    /// For how long, all told. The last time is left out if it never ends.
    pub seconds: f64,
    pub comes_back: bool,
}

pub(super) struct Pods {
    pub stopped: usize,
    pub outages: Vec<Outage>,
}

#[derive(Default)]
struct Workload {
    /// The UID of each ready pod, with its node.
    ready: BTreeMap<String, String>,
    is_up: bool,
    down_since: Option<Duration>,
    times: u32,
    downtime: Duration,
}

#[derive(Default)]
struct Walk {
    workloads: BTreeMap<String, Workload>,
    /// The machines that have run, and do not now.
    down: BTreeSet<String>,
    have_run: BTreeSet<String>,
    stopped: BTreeSet<String>,
}

pub(super) fn walk(journal: &Journal, period: Period) -> Pods {
    let mut walk = Walk::default();
    for entry in journal.entries(None) {
        let is_counted = entry.index >= period.start.index;
        if entry.resource.is("", "pods") {
            walk.see_pod(&entry, is_counted);
        } else if entry.resource.is(OWN_GROUP, "hosts") {
            walk.see_host(&entry, is_counted);
        }
    }
    let outage = |(workload, its): (String, Workload)| Outage {
        workload,
        times: its.times,
        seconds: crate::journal::seconds(its.downtime),
        comes_back: its.is_up,
    };
    let outages = walk
        .workloads
        .into_iter()
        .filter(|(_, workload)| workload.times > 0)
        .map(outage)
        .collect();
    Pods {
        stopped: walk.stopped.len(),
        outages,
    }
}

impl Walk {
    fn see_pod(&mut self, entry: &Entry, is_counted: bool) {
        let pod: Object = objects::parse(entry);
        let is_going = entry.verb == Verb::Delete || pod.metadata.deletion_timestamp.is_some();
        if is_counted && is_going && pod.status.phase == "Running" {
            self.stopped.insert(pod.metadata.uid.clone());
        }
        // OpenShift's guard pods only mirror the health of their master, and each has a name of its
        // own. They are no workload.
        let is_guard = entry.namespace.starts_with("openshift-")
            && pod
                .metadata
                .labels
                .get("app")
                .is_some_and(|app| app == "guard");
        if pod.stays_on_its_node() || pod.is_controlled_by("Job") || is_guard {
            return;
        }
        let workload = self.workloads.entry(pod.workload(entry)).or_default();
        if pod.is_ready() && !is_going {
            workload.ready.insert(pod.metadata.uid, pod.spec.node_name);
        } else {
            workload.ready.remove(&pod.metadata.uid);
        }
        // A pod that has done its work by itself is no loss.
        let has_finished = pod.status.phase == "Succeeded" && !is_going;
        workload.judge(&self.down, entry.time, is_counted && !has_finished);
    }

    fn see_host(&mut self, entry: &Entry, is_counted: bool) {
        if objects::parse::<Host>(entry).power == "Running" {
            self.have_run.insert(entry.name.clone());
            self.down.remove(&entry.name);
            return;
        }
        if !self.have_run.contains(&entry.name) {
            return;
        }
        let has_just_gone_down = self.down.insert(entry.name.clone());
        if has_just_gone_down {
            for workload in self.workloads.values_mut() {
                // The machine's containers are gone, whatever the API still says.
                workload.ready.retain(|_, node| *node != entry.name);
                workload.judge(&self.down, entry.time, is_counted);
            }
        }
    }
}

impl Workload {
    fn judge(&mut self, down: &BTreeSet<String>, now: Duration, is_counted: bool) {
        let is_up = self.ready.values().any(|node| !down.contains(node));
        if self.is_up && !is_up && is_counted {
            self.times += 1;
            self.down_since = Some(now);
        } else if is_up && let Some(since) = self.down_since {
            self.downtime += now - since;
            self.down_since = None;
        }
        self.is_up = is_up;
    }
}
