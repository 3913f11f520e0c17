//! Judges, after the last step, whether the software under test has started and stays up.
//!
//! A scenario can pass while its operator crashes at every start, if its checks hold without the
//! operator. So a program that has crashed lately is watched for a while longer, with every fault
//! lifted, until it has shown which way it goes.

use std::time::Duration;

use kubestage_cluster::{Cluster, ImageBehaviour, ProgramHealth};
use kubestage_sim::TimeMode;
use serde_json::Value;

use super::{Result, Runner};
use crate::{
    input::Node,
    journal::GroupResource,
    outcome::{Cause, Failure, WarningKind},
    scenario::{Action, ComponentUse},
    world::processes::Program,
};

/// A program that has been up for this long has recovered, as the kubelet sees it too.
const RECOVERED: Duration = Duration::from_secs(600);
/// A program that crashes this many more times while it is watched counts as one that keeps
/// crashing.
const MORE_CRASHES: u32 = 3;
/// A program that has been up for less than this has not shown yet whether it will stay up.
const YOUNG: Duration = Duration::from_secs(5);
const START_PATIENCE: Duration = Duration::from_secs(300);
/// In real time, no watch lasts longer.
const REAL_PATIENCE: Duration = Duration::from_secs(45);
/// A check that has one of these words is about a container that fails, so the scenario expects
/// that.
const SIGNS_OF_FAILING_CONTAINERS: [&str; 8] = [
    "restartCount",
    "BackOff",
    "lastState",
    "terminated",
    "waiting",
    "Pending",
    "Unhealthy",
    "FailedMount",
];
/// The kinds that ask for containers: the group, the plural, and where the pod's spec is.
const WORKLOADS: [(&str, &str, &str); 4] = [
    ("", "pods", "/spec"),
    ("apps", "deployments", "/spec/template/spec"),
    ("apps", "statefulsets", "/spec/template/spec"),
    ("apps", "daemonsets", "/spec/template/spec"),
];

impl Runner<'_> {
    pub(crate) async fn judge_health(&mut self, programs: &[Program]) -> Result {
        self.lift_faults();
        if !self.expects_failing_containers() {
            self.await_starts().await?;
            self.await_recovery(programs).await?;
        }
        Ok(())
    }

    fn expects_failing_containers(&self) -> bool {
        let checks = self
            .scenario
            .steps
            .iter()
            .filter(|step| matches!(step.action, Action::Expect { .. }));
        let mut texts = checks.map(|step| step.node.near("expect").to_text());
        texts.any(|text| {
            SIGNS_OF_FAILING_CONTAINERS
                .iter()
                .any(|word| text.contains(word))
        })
    }

    fn component(&self, name: &str) -> Option<&ComponentUse> {
        self.scenario
            .components
            .iter()
            .find(|used| used.name() == name)
    }

    fn may_crash(&self, component: &str) -> bool {
        Cluster::BUILT_IN_COMPONENTS.contains(&component)
            || self
                .component(component)
                .is_some_and(ComponentUse::may_crash)
    }

    fn patience(&self, limit: Duration) -> Duration {
        if self.world.clock.mode() == TimeMode::Real {
            REAL_PATIENCE
        } else {
            limit
        }
    }

    /// Fails if a workload asks for an executable, and no container of it comes to run.
    async fn await_starts(&mut self) -> Result {
        let world = self.world;
        // A scenario may rightly end before the install does, or with its failure.
        if !world.cluster.is_installed() {
            return Ok(());
        }
        let deadline = world.clock.elapsed() + self.patience(START_PATIENCE);
        for executable in world.cluster.executables() {
            let Some(image) = self.scenario.images.get(&executable.image) else {
                continue;
            };
            if executable.has_started
                || self.may_crash(&executable.component)
                || image.behaviour.pull_error.is_some()
            {
                continue;
            }
            let Some(workload) = self.workload_of(&executable.image) else {
                let message = format!(
                    "nothing ran `{}`; does a manifest spell it so?",
                    executable.image
                );
                self.warn(WarningKind::Unused, &image.node, message);
                continue;
            };
            while !world
                .cluster
                .executables()
                .iter()
                .any(|its| its.image == executable.image && its.has_started)
            {
                if world.clock.elapsed() > deadline {
                    let summary = format!(
                        "`{}` never started: no container of {workload} ran",
                        executable.component
                    );
                    return Err(failure(summary, Some(&image.node)));
                }
                world.clock.sleep(Duration::from_secs(1)).await;
            }
        }
        Ok(())
    }

    /// Some object that asks for a container of `image` now.
    fn workload_of(&self, image: &str) -> Option<String> {
        let asks_for_it = |object: &Value, pointer: &str| {
            let is_idle =
                object["spec"]["replicas"] == 0 || object["status"]["desiredNumberScheduled"] == 0;
            let mut images = object
                .pointer(pointer)
                .into_iter()
                .flat_map(crate::object::pod_spec::images);
            !is_idle && images.any(|its| ImageBehaviour::covers(image, its))
        };
        WORKLOADS.into_iter().find_map(|(group, plural, pointer)| {
            let mut entries = self
                .world
                .journal
                .current(&GroupResource::new(group, plural));
            entries
                .find(|entry| asks_for_it(&entry.value(), pointer))
                .map(|entry| entry.title())
        })
    }

    /// Watches each program that has crashed lately, until it has stayed up or has crashed again
    /// and again.
    async fn await_recovery(&self, programs: &[Program]) -> Result {
        let clock = &self.world.clock;
        let watched = || {
            let containers = self.world.cluster.machines().programs().into_iter();
            let all = containers.chain(programs.iter().map(Program::health));
            all.filter(|program| !self.may_crash(&program.component))
                .collect::<Vec<_>>()
        };
        let is_young = |program: &ProgramHealth| {
            program
                .up_since
                .is_some_and(|since| clock.elapsed() < since + YOUNG)
        };
        if self.scenario.has_lasting_processes() && watched().iter().any(is_young) {
            clock.sleep(YOUNG).await;
        }
        let before = watched();
        let deadline = clock.elapsed() + self.patience(6 * RECOVERED);
        loop {
            let mut doubtful = watched();
            doubtful.retain(|it| {
                it.crashes > 0
                    && it
                        .up_since
                        .is_none_or(|since| clock.elapsed() < since + RECOVERED)
            });
            let overdue = clock.elapsed() > deadline;
            let keeps_crashing = |program: &&ProgramHealth| {
                let earlier = before
                    .iter()
                    .find(|its| its.name == program.name)
                    .map_or(0, |its| its.crashes);
                let is_down = program.up_since.is_none();
                program.crashes >= earlier + MORE_CRASHES
                    || (overdue && is_down && program.crashes >= MORE_CRASHES)
            };
            if let Some(program) = doubtful.iter().find(keeps_crashing) {
                let ProgramHealth {
                    name,
                    crashes,
                    last_crash,
                    ..
                } = program;
                let (_, code) = last_crash.unwrap_or_default();
                let summary = format!(
                    "{name} keeps crashing: {crashes} times, the last with exit code {code}"
                );
                let mut failure = failure(
                    summary,
                    self.component(&program.component).map(ComponentUse::node),
                );
                failure.expected = Some(
                    "it stays up; if it is meant not to, give its component `mayCrash: true`"
                        .into(),
                );
                return Err(failure);
            }
            if doubtful.is_empty() || overdue {
                return Ok(());
            }
            clock.sleep(Duration::from_secs(5)).await;
        }
    }
}

fn failure(summary: String, node: Option<&Node>) -> Box<Failure> {
    Box::new(Failure {
        site: node.map(|node| node.place.site()),
        ..*Failure::new(Cause::Component, summary)
    })
}
