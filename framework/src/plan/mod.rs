//! What a change costs, as `kubestage plan` reports it.
//!
//! After the last step, a plan's run goes on until the cluster is done or stuck (`follow`). The
//! [`Plan`] is then read from the journal: what each node went through (`nodes`), which workloads
//! were down (`outages`), and what is still in the way (`blockers`). `text` prints it for people,
//! and its own fields are `plan.json`.

mod blockers;
mod follow;
mod nodes;
mod objects;
mod outages;
mod text;

use std::collections::BTreeMap;

use kubestage_openshift::config::{ClusterVersion, UpdateState};
use serde::{Deserialize, Serialize};

pub(crate) use blockers::Kind as BlockerKind;
pub(crate) use follow::follow;

use crate::{
    journal::{GroupResource, Position, seconds},
    object::conditions,
    outcome::{Failure, NotModelled},
    redact::Redactor,
    scenario::Scenario,
    world::World,
};

/// The version of `plan.json`.
const FORMAT_VERSION: u32 = 1;

/// What a change comes to. `--json` prints this, so fields may be added but never changed.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Plan {
    version: u32,
    /// Whether nothing blocks it.
    completes: bool,
    /// The release that the cluster starts on.
    release: String,
    /// The last release that the cluster has completed by the end. Absent on plain Kubernetes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) final_release: Option<String>,
    /// The time from the change until the last thing that came of it.
    pub(crate) seconds: f64,
    /// Every node, by name.
    pub(crate) nodes: Vec<nodes::NodeCost>,
    /// The names of the nodes that are updated, in the order in which they begin.
    order: Vec<String>,
    /// Whether each pool is updated at the end.
    pub(crate) pools: BTreeMap<String, bool>,
    /// How many running pods are evicted or deleted.
    stopped_pods: usize,
    outages: Vec<outages::Outage>,
    pub(crate) blockers: Vec<blockers::Blocker>,
    /// The kinds, fields, units and settings that nothing has acted on.
    ignored: Vec<String>,
    /// Those of them that the change brings.
    pub(crate) ignored_in_change: Vec<String>,
    /// What was assumed about the dump, and then about how long things take.
    assumptions: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

/// The part of a run that a plan tells of.
#[derive(Clone, Copy)]
pub(crate) struct Period {
    /// Where costs begin to count. For a dump that is before the change, as a rollout may be under
    /// way.
    start: Position,
    /// Where the first step was.
    pub(crate) change: Position,
    /// How many updates of nodes had begun by `start`.
    updates: usize,
}

impl Period {
    /// The period of a change that is about to be applied.
    pub(crate) fn beginning(world: &World) -> Self {
        let change = world.journal.end();
        match world.restored_at {
            Some(start) => Self {
                start,
                change,
                updates: 0,
            },
            None => Self {
                start: change,
                change,
                updates: world.cluster.node_updates().len(),
            },
        }
    }

    /// Seconds after the change.
    fn offset(&self, time: std::time::Duration) -> f64 {
        seconds(time.saturating_sub(self.change.time))
    }
}

impl Plan {
    /// `failure` is what has ended the run early, such as a write that was refused.
    pub(crate) fn read(
        world: &World,
        scenario: &Scenario,
        period: Period,
        failure: Option<&Failure>,
    ) -> Self {
        let nodes = nodes::costs(world, period);
        let mut updated: Vec<_> = nodes
            .iter()
            .filter_map(|node| Some((node.start?, &node.name)))
            .collect();
        updated.sort_by(|a, b| a.0.total_cmp(&b.0));
        let order = updated.into_iter().map(|(_, name)| name.clone()).collect();
        let blockers = blockers::find(world, scenario, period, failure);
        let pools = world.journal.current(&GroupResource::new(
            objects::MACHINE_CONFIG,
            "machineconfigpools",
        ));
        let pods = outages::walk(&world.journal, period);
        let (ignored_in_change, elsewhere) =
            split_ignored(crate::runner::not_modelled(scenario, world), scenario);
        let dump = scenario.dump.as_deref();
        let mut assumptions = dump
            .map(|dump| dump.snapshot.assumptions().to_vec())
            .unwrap_or_default();
        assumptions.push(time_assumption(scenario));
        Self {
            version: FORMAT_VERSION,
            completes: blockers.is_empty(),
            release: scenario.release.to_string(),
            seconds: period.offset(follow::last_progress(&world.journal, period.change)),
            final_release: final_release(world),
            nodes,
            pools: pools
                .map(|pool| {
                    (
                        pool.name.clone(),
                        conditions::is_true(&pool.value(), "Updated"),
                    )
                })
                .collect(),
            order,
            stopped_pods: pods.stopped,
            outages: pods.outages,
            blockers,
            ignored: [ignored_in_change.clone(), elsewhere].concat(),
            ignored_in_change,
            assumptions,
            warnings: dump
                .iter()
                .flat_map(|dump| &dump.warnings)
                .chain(&world.refused_objects)
                .cloned()
                .collect(),
        }
    }

    /// The first thing in its way, for the run's report.
    pub(crate) fn obstacle(&self) -> Option<String> {
        self.blockers.first().map(ToString::to_string)
    }

    pub(crate) fn redact(&mut self, redactor: &Redactor) {
        let of_nodes = self.nodes.iter_mut().flat_map(nodes::NodeCost::texts);
        let of_blockers = self.blockers.iter_mut().map(|blocker| &mut blocker.message);
        for text in of_nodes.chain(of_blockers).chain(&mut self.warnings) {
            *text = redactor.text(text);
        }
    }
}

fn final_release(world: &World) -> Option<String> {
    let entry = world
        .journal
        .current(&GroupResource::new(
            "config.openshift.io",
            "clusterversions",
        ))
        .next()?;
    let history = objects::parse::<ClusterVersion>(&entry).status?.history;
    history
        .into_iter()
        .find(|entry| entry.state == UpdateState::Completed)
        .map(|entry| entry.version)
}

/// Splits what is not modelled into what the change brings, and the rest.
fn split_ignored(found: NotModelled, scenario: &Scenario) -> (Vec<String>, Vec<String>) {
    let NotModelled {
        kinds,
        fields,
        units,
        settings,
    } = found;
    let is_changed_kind = |name: &String| {
        scenario
            .manifests()
            .any(|it| *name == format!("{}.{}", it.kind(), it.group()))
    };
    let is_changed_field = |name: &String| {
        let Some((kind, path)) = name.split_once('.') else {
            return false;
        };
        scenario
            .manifests()
            .any(|it| it.kind() == kind && crate::runner::is_set(&it.object, path))
    };
    let (mut in_change, mut elsewhere): (Vec<String>, Vec<String>) =
        kinds.into_iter().partition(is_changed_kind);
    for field in fields {
        if is_changed_field(&field) {
            in_change.push(field)
        } else {
            elsewhere.push(field)
        }
    }
    in_change.extend(units.into_iter().chain(settings));
    (in_change, elsewhere)
}

fn time_assumption(scenario: &Scenario) -> String {
    let boot = scenario
        .nodes
        .iter()
        .map(|group| group.hardware.boot.duration())
        .max()
        .unwrap_or_default();
    format!(
        "a boot takes {} (see --boot), staging a config 20s, downloading an operating system 1m30s, and a pod starts and \
         stops within seconds",
        kubestage_sim::Span::from(boot)
    )
}
