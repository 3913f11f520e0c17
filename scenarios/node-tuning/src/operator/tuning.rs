//! The loop that gives each node a Profile.
//!
//! A Profile names the TuneD profile that is recommended for its node, and carries the texts of all
//! profiles. One pass covers the whole cluster and writes only what differs. It also keeps the
//! agent running, writes the pools' kernel arguments, and reports in the ClusterOperator.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/pkg/operator/controller.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Resource, ResourceExt};
use kubestage_openshift::machineconfig::MachineConfigPool;
use kubestage_openshift::operator::ManagementState;
use kubestage_openshift::tuned::{
    Profile, ProfileConfig, ProfileSpec, Recommend, Tuned, TunedProfile,
};
use kubestage_openshift::{Conditions, Labels, names};

use super::kernel_args::Member;
use super::operand::{DEFAULT_TUNED, Tally, default_tuned};
use super::{DAEMON_SET, Operator};
use crate::agent::defer::{self, DEFERRED, Deferral};
use crate::recommend::{self, Candidate};
use crate::release::Fact;
use crate::write::{Error, Pace};

pub(super) async fn run(operator: Arc<Operator>) {
    let mut pace = Pace::new(&operator.changes);
    let mut logged = BTreeSet::new();
    loop {
        let mut pass = Pass::default();
        if operator.is_ready() {
            operator.sync_tuning(&mut pass).await;
        }
        for warning in pass.warnings.difference(&logged) {
            tracing::warn!("{warning}");
        }
        logged = pass.warnings;
        pace.after(pass.failure.map_or(Ok(()), Err)).await;
    }
}

/// What went wrong in a pass. One node's failure does not hold up the others.
#[derive(Default)]
pub(super) struct Pass {
    failure: Option<Error>,
    /// Logged when they first appear, not on every pass.
    pub warnings: BTreeSet<String>,
}

impl Pass {
    /// Remembers the pass's first failure, but prefers any other to a conflict, which is routine
    /// and is not logged.
    pub fn note(&mut self, result: Result<(), Error>) {
        if let Err(error) = result
            && self.failure.as_ref().is_none_or(Error::is_stale)
        {
            self.failure = Some(error);
        }
    }
}

impl Operator {
    async fn sync_tuning(&self, pass: &mut Pass) {
        let Some(default) = self.tuneds.get(DEFAULT_TUNED) else {
            return pass.note(self.writer.create(&default_tuned(self.release)).await);
        };
        let tally = match default.spec.management_state {
            Some(ManagementState::Unmanaged) => None,
            Some(ManagementState::Removed) => {
                self.withdraw(pass).await;
                None
            }
            Some(ManagementState::Managed | ManagementState::Force) | None => {
                let keep_state = |found: &mut Tuned, wanted: Tuned| {
                    found.spec.profile = wanted.spec.profile;
                    found.spec.recommend = wanted.spec.recommend;
                };
                pass.note(
                    self.writer
                        .ensure(Some(&*default), default_tuned(self.release), keep_state)
                        .await,
                );
                pass.note(self.ensure_daemon_set(&default).await);
                let Some(tally) = self.sync_nodes(&default, pass).await else {
                    return;
                };
                Some(tally)
            }
        };
        pass.note(self.report(tally.as_ref()).await);
    }

    /// Returns `None` while the pods that a rule asks about are still being listed.
    async fn sync_nodes(&self, owner: &Tuned, pass: &mut Pass) -> Option<Tally> {
        let tuneds = self.tuneds.list();
        let entries = recommend::ranked(&tuneds);
        if entries
            .iter()
            .any(|entry| recommend::uses_pod_labels(&entry.match_))
            && !self.pods.is_ready()
        {
            self.pods_wanted.notify_one();
            return None;
        }
        let texts = recommend::profiles(&tuneds);
        let is_frozen = self.check_tuneds(&tuneds, &texts, pass).await;

        let nodes = self.nodes.list();
        let pods = self.pods.list();
        let pools = self.pools.list();
        let pod_labels = pod_labels_by_node(&pods);

        let mut tally = Tally::default();
        let mut members = Vec::new();
        for node in nodes.iter().filter(|node| is_linux(node)) {
            let name = node.name_any();
            let pools = MachineConfigPool::of_node(pools.iter().map(Arc::as_ref), node.labels())
                .unwrap_or_default();
            let pod_labels = pod_labels.get(name.as_str()).map_or(&[][..], Vec::as_slice);
            let candidate = Candidate {
                labels: node.labels(),
                pod_labels,
                pools: &pools,
            };
            let mut choices = recommend::choices(&entries, &candidate);
            let Some(choice) = choices.next() else {
                continue;
            };
            if let Some(tie) = choices
                .next()
                .filter(|next| next.entry.priority == choice.entry.priority)
            {
                let first = &choice.entry.profile;
                let second = &tie.entry.profile;
                pass.warnings.insert(format!(
                    "profiles {first} and {second} have the same priority; using {first}"
                ));
            }

            let mut wanted = profile_for(node, choice.entry, &texts, owner);
            let deferral = recommend::origin(choice.entry, &tuneds).and_then(Deferral::of);
            if let Some(deferral) = deferral
                && self.release.is(Fact::DEFERS_UPDATES)
            {
                wanted
                    .annotations_mut()
                    .insert(DEFERRED.into(), deferral.name().into());
            }
            let found = self.profiles.get(&name);
            let report = found
                .as_deref()
                .filter(|found| is_frozen || found.spec == wanted.spec)
                .and_then(current_report);
            let applied = report.map(|conditions| conditions.is_true("Applied"));
            tally.total += 1;
            tally.pending += usize::from(report.is_none());
            tally.degraded +=
                usize::from(report.is_some_and(|conditions| conditions.is_true("Degraded")));
            if is_frozen {
                continue;
            }
            members.push(Member {
                node,
                pool: pools.first().copied(),
                config_labels: choice.config_labels,
                applied,
            });
            pass.note(
                self.writer
                    .ensure(found.as_deref(), wanted, update_profile)
                    .await,
            );
        }

        self.prune_profiles(pass).await;
        self.sync_kernel_args(&members, &pools, &mut tally, pass)
            .await;
        self.prune_kernel_args(&entries, &pools, pass).await;
        Some(tally)
    }

    /// Deletes each Profile whose node is gone, or does not run Linux.
    async fn prune_profiles(&self, pass: &mut Pass) {
        for profile in self.profiles.list() {
            let has_node = self
                .nodes
                .get(&profile.name_any())
                .is_some_and(|node| is_linux(&node));
            if !has_node {
                pass.note(self.writer.delete(&*profile).await);
            }
        }
    }

    /// Removes the agents and the Profiles. Kernel arguments that a Tuned still asks for stay,
    /// because removing them would reboot their pool.
    async fn withdraw(&self, pass: &mut Pass) {
        if let Some(daemon_set) = self.daemon_sets.get(DAEMON_SET) {
            pass.note(self.writer.delete(&*daemon_set).await);
        }
        for profile in self.profiles.list() {
            pass.note(self.writer.delete(&*profile).await);
        }
        let tuneds = self.tuneds.list();
        self.prune_kernel_args(&recommend::ranked(&tuneds), &self.pools.list(), pass)
            .await;
    }
}

/// The labels of the pods on each node. Pods that have no node yet are under the empty name.
fn pod_labels_by_node(pods: &[Arc<Pod>]) -> BTreeMap<&str, Vec<&Labels>> {
    let mut labels: BTreeMap<&str, Vec<&Labels>> = BTreeMap::new();
    for pod in pods {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
        labels
            .entry(node.unwrap_or_default())
            .or_default()
            .push(pod.labels());
    }
    labels
}

pub(super) fn is_linux(node: &Node) -> bool {
    node.labels()
        .get("kubernetes.io/os")
        .is_some_and(|os| os == "linux")
}

fn profile_for(node: &Node, entry: &Recommend, texts: &[TunedProfile], owner: &Tuned) -> Profile {
    let operand = entry.operand.clone().unwrap_or_default();
    let provider = node
        .spec
        .as_ref()
        .and_then(|spec| spec.provider_id.as_ref()?.split_once("://"));
    let config = ProfileConfig {
        tuned_profile: entry.profile.clone(),
        debug: operand.debug,
        tuned_config: operand.tuned_config,
        provider_name: provider
            .map(|(name, _)| name.to_owned())
            .unwrap_or_default(),
    };
    let mut profile = Profile::new(
        &node.name_any(),
        ProfileSpec {
            config,
            profile: texts.to_vec(),
        },
    );
    profile.metadata.namespace = Some(names::NODE_TUNING_NAMESPACE.into());
    profile
        .owner_references_mut()
        .extend(owner.controller_owner_ref(&()));
    profile
}

fn update_profile(found: &mut Profile, wanted: Profile) {
    if !wanted.annotations().contains_key(DEFERRED) && found.annotations().contains_key(DEFERRED) {
        found.annotations_mut().remove(DEFERRED);
    }
    found.spec = wanted.spec;
}

/// The agent's conditions, if they are about the Profile as it is now. Some agents do not say which
/// generation they saw.
pub(super) fn current_report(profile: &Profile) -> Option<&Vec<kubestage_openshift::Condition>> {
    let status = profile.status.as_ref()?;
    let seen = status.observed_generation == 0
        || Some(status.observed_generation) == profile.metadata.generation;
    // While a switch waits for a reboot, the status names the profile that is still in force.
    let is_held = status
        .conditions
        .find("Applied")
        .is_some_and(|applied| applied.reason == defer::HELD);
    (seen && (is_held || status.tuned_profile == profile.spec.config.tuned_profile))
        .then_some(&status.conditions)
}
