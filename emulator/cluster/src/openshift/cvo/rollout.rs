//! Applies the accepted release, and then keeps it applied.
//!
//! The work has three modes, which differ in their order and in when they end. Each leaves the
//! objects of one part to [`sync`](super::sync).
//!
//! | Mode | Order | Ends when |
//! |---|---|---|
//! | Install | All components at once | Each has started |
//! | Update | Run level by run level. Each pass starts at the first, so an operator that fails again stops the rest. | A pass finds no trouble |
//! | Reconcile | All components, every few minutes | Another release is accepted |
//!
//! Upstream: `openshift/cluster-version-operator/pkg/cvo/sync_worker.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kubestage_kubernetes::machinery::{Backoff, Key, Passes};
use kubestage_openshift::config::{
    ClusterOperator, ClusterVersion, ComponentOverride, FeatureGate, FeatureGateSpec,
};
use kubestage_openshift::names;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Cvo;
use super::apply;
use super::capabilities::Capabilities;
use super::health::{self, OperatorState, Trouble};
use super::inclusion::Inclusion;
use super::payload::{Id, Manifest, Part, Payload};
use super::status::Progress;
use super::sync::Outcome;
use super::verdict::{self, Failure, Problem, Verdict};
use crate::Release;
use crate::release::Fact;

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
/// How long an update takes to replace this operator itself, which is its first step.
const RESTART: Duration = Duration::from_secs(30);

/// What earlier releases have put on the cluster.
#[derive(Default)]
pub(super) struct Installed {
    objects: BTreeSet<Id>,
    pub capabilities: BTreeSet<String>,
}

/// How the work on a release begins.
enum Start {
    Install,
    Update,
    /// A dump has the release already, and these parts have been applied on top of it.
    Reached(Vec<Part>),
}

impl Cvo {
    pub(super) async fn roll_out(&self, has_taken_over: Option<oneshot::Sender<()>>) {
        let mut accepted = self.accepted.subscribe();
        let mut installed = Installed::default();
        let mut start = Start::Install;
        if let Some(has_taken_over) = has_taken_over {
            let parts = Rollout {
                cvo: self,
                release: &self.context.release(),
            }
            .take_over(&mut installed)
            .await;
            start = if self.state.lock().progress.complete {
                Start::Reached(parts)
            } else {
                Start::Update
            };
            _ = has_taken_over.send(());
        }
        loop {
            let release = accepted.borrow_and_update().release.clone();
            let rollout = Rollout {
                cvo: self,
                release: &release,
            };
            tokio::select! {
                biased;
                _ = accepted.changed() => {}
                () = rollout.run(std::mem::replace(&mut start, Start::Update), &mut installed) => {}
            }
        }
    }
}

/// The work on one release.
pub(super) struct Rollout<'a> {
    pub cvo: &'a Cvo,
    pub release: &'a Release,
}

impl Rollout<'_> {
    /// Never returns.
    async fn run(&self, start: Start, installed: &mut Installed) {
        let Self { cvo, release } = self;
        let payload = match cvo.read_payload(release) {
            Ok(payload) => payload,
            Err(error) => {
                let message = format!("the payload is invalid: {error}");
                tracing::debug!(%release, %error, "the payload is invalid");
                let failure = Failure {
                    reason: "UpdatePayloadIntegrity".into(),
                    summary: message.clone(),
                    message,
                };
                cvo.update(|state| state.progress.verdict = Verdict::Failed(failure));
                return std::future::pending().await;
            }
        };
        let is_update = matches!(start, Start::Update);
        if is_update {
            self.restart().await;
        } else {
            // The installer may not have come to it yet.
            // Which manifests are included depends on the feature set.
            cvo.context
                .informer::<FeatureGate>()
                .wait_for(&Key::cluster(names::CLUSTER), |gate| gate)
                .await;
        }
        let needed = payload.capabilities_of(
            &installed.objects,
            &Inclusion::new(release, None, &self.features()),
        );
        installed.capabilities.extend(needed);
        let inclusion = self.select(installed).await;
        let mut parts = payload.parts(&inclusion, is_update);
        installed.objects.extend(ids(&parts));
        tracing::debug!(%release, is_update, parts = parts.len(), "applying the payload");
        cvo.update(|state| {
            state.progress.total = parts.iter().map(|part| part.manifests.len()).sum()
        });
        let mut verdict = Verdict::Fine;
        match start {
            Start::Install => verdict = self.install(&mut parts).await,
            Start::Update => self.update(&mut parts).await,
            Start::Reached(applied) => parts = carry_over(&applied, parts),
        }
        tracing::debug!(%release, "the release is applied");
        cvo.update(|state| {
            state.progress = Progress {
                complete: true,
                verdict,
                ..Progress::default()
            }
        });
        self.reconcile(&payload, inclusion, parts, installed).await;
    }

    /// Takes the time in which the operator of the new release replaces the old one.
    async fn restart(&self) {
        let Self { cvo, release } = self;
        cvo.context.clock.work(RESTART).await;
        cvo.context.set_release((*release).clone());
        cvo.update(|state| state.deleting.clear());
        cvo.recompute_upgradeable.notify_one();
        // The new release's operators look for its entry as soon as they start.
        let mut failures = 0;
        while cvo.feature_gates.report().await.is_err() {
            cvo.context.clock.sleep(RETRY.after(failures)).await;
            failures += 1;
        }
    }

    /// Decides which of the payload's manifests are for this cluster, and shows the resulting
    /// capabilities in the status.
    pub(super) async fn select(&self, installed: &mut Installed) -> Inclusion {
        let Self { cvo, release } = self;
        let version = cvo.version().await;
        let capabilities = Capabilities::of(release, &version.spec, &installed.capabilities);
        installed
            .capabilities
            .extend(capabilities.iter().flat_map(|all| all.enabled.clone()));
        installed
            .capabilities
            .extend(release.built_in_capabilities().map(str::to_owned));
        cvo.set(|state| &mut state.capabilities, capabilities.clone());
        Inclusion::new(release, capabilities, &self.features())
    }

    fn features(&self) -> FeatureGateSpec {
        let gate = self
            .cvo
            .context
            .informer::<FeatureGate>()
            .named(names::CLUSTER);
        gate.map(|gate| gate.spec.clone()).unwrap_or_default()
    }

    /// Installs all parts at once. Returns the verdict on the operators that are degraded at the
    /// end.
    async fn install(&self, parts: &mut [Part]) -> Verdict {
        let outcomes = Mutex::new(BTreeMap::new());
        let show = |component: &str, outcome: Outcome| {
            let mut outcomes = outcomes.lock();
            outcomes.insert(component.to_owned(), outcome);
            self.show(outcomes.values(), false);
        };
        join_all(parts.iter_mut().map(|part| self.install_part(part, &show))).await;

        let overrides = self.overrides().await;
        let mut problems: Vec<_> = parts
            .iter_mut()
            .flat_map(|part| self.check(part, &overrides).problems)
            .collect();
        let reports_degraded = self.release.is(Fact::REPORTS_DEGRADED_AT_INSTALL);
        problems.retain(|it| {
            reports_degraded
                && matches!(
                    it.trouble,
                    Trouble::Operator {
                        state: OperatorState::Degraded,
                        ..
                    }
                )
        });
        verdict::judge(problems.iter(), true, self.release)
    }

    /// Tries until every object of `part` has been applied.
    pub(super) async fn apply_all(&self, part: &mut Part, show: &impl Fn(&str, Outcome)) {
        let context = &self.cvo.context;
        let overrides = self.overrides().await;
        let mut failures = 0;
        let mut applied = 0;
        while let Some(mut outcome) = self.apply(part, &overrides, false).await {
            if outcome.done > applied {
                failures = 0;
                applied = outcome.done;
            }
            // An install has no deadline, and what an object needs may be yet to come.
            outcome
                .problems
                .iter_mut()
                .for_each(|problem| problem.is_overdue = false);
            show(&part.component, Outcome { done: 0, ..outcome });
            context.clock.sleep(RETRY.after(failures)).await;
            failures += 1;
        }
    }

    /// Applies `part`, and waits until its operators and workloads have started.
    pub(super) async fn install_part(&self, part: &mut Part, show: &impl Fn(&str, Outcome)) {
        self.apply_all(part, show).await;
        let context = &self.cvo.context;
        let overrides = self.overrides().await;
        for (done, Manifest { object, .. }) in part.manifests.iter().enumerate() {
            let trouble = || health::check_start(context, &part.component, object, self.release);
            if !self.is_checked(object, &overrides) || trouble().is_none() {
                continue;
            }
            let mut passes = self.passes();
            loop {
                passes.next().await;
                let Some(trouble) = trouble() else { break };
                tracing::debug!(component = part.component, ?trouble, "the install waits");
                let problems = vec![Problem {
                    trouble,
                    is_overdue: false,
                }];
                show(
                    &part.component,
                    Outcome {
                        done,
                        problems,
                        changes_in: None,
                    },
                );
            }
        }
        show(
            &part.component,
            Outcome {
                done: part.manifests.len(),
                ..Outcome::default()
            },
        );
    }

    /// Makes passes over the run levels until one pass finds no trouble.
    async fn update(&self, parts: &mut [Part]) {
        let mut passes = self.passes();
        let mut last_repair = Instant::now();
        loop {
            passes.next().await;
            let repairs = last_repair.elapsed() >= self.cvo.reconcile_interval;
            if repairs {
                last_repair = Instant::now();
            }
            let overrides = self.overrides().await;
            let mut outcomes: Vec<Outcome> = Vec::new();
            for level in parts.chunk_by_mut(|a, b| a.level == b.level) {
                for part in level.iter() {
                    if self.cvo.update_stand_ins(part, self.release).await.is_err() {
                        passes.again_within(RETRY.after(0));
                    }
                }
                outcomes.extend(
                    join_all(
                        level
                            .iter_mut()
                            .map(|part| self.sync(part, &overrides, repairs)),
                    )
                    .await,
                );
                if outcomes.iter().any(|outcome| !outcome.problems.is_empty()) {
                    break;
                }
            }
            if outcomes.iter().all(|outcome| outcome.problems.is_empty()) {
                return;
            }
            tracing::debug!(
                release = %self.release,
                problems = ?outcomes.iter().flat_map(|it| &it.problems).collect::<Vec<_>>(),
                "the update waits"
            );
            self.show(outcomes.iter(), false);
            outcomes
                .iter()
                .filter_map(|outcome| outcome.changes_in)
                .for_each(|time| passes.again_within(time));
            passes.again_within(
                self.cvo
                    .reconcile_interval
                    .saturating_sub(last_repair.elapsed()),
            );
            passes.finish(if outcomes.iter().any(Outcome::is_unapplied) {
                Err("an apply failed")
            } else {
                Ok(())
            });
        }
    }

    /// Applies the payload again at intervals, and never returns. A change of the overrides,
    /// capabilities or feature gates starts a pass at once, but a change of a ClusterOperator does
    /// not.
    async fn reconcile(
        &self,
        payload: &Payload,
        mut inclusion: Inclusion,
        mut parts: Vec<Part>,
        installed: &mut Installed,
    ) {
        let Cvo {
            context,
            reconcile_interval: interval,
            ..
        } = self.cvo;
        let inputs = [
            context.informer::<ClusterVersion>().changes(),
            context.informer::<FeatureGate>().changes(),
        ];
        let mut settings = Passes::new(Duration::ZERO, inputs);
        let mut overrides = self.overrides().await;
        let mut failures = 0;
        // Only without problems may the loop sleep through idle time, because a problem becomes
        // overdue as time passes.
        let mut is_at_rest = false;
        loop {
            let is_failing = self.cvo.state.lock().progress.verdict != Verdict::Fine;
            let pause = if is_failing {
                Backoff::new(*interval / 8, *interval).after(failures)
            } else {
                *interval
            };
            failures = if is_failing { failures + 1 } else { 0 };
            let settings_change = async {
                settings.next().await;
                while self.select(installed).await == inclusion
                    && self.overrides().await == overrides
                {
                    settings.next().await;
                }
            };
            tokio::select! {
                biased;
                () = settings_change => {}
                () = context.clock.next_round(pause), if is_at_rest => {}
                () = context.clock.sleep(pause), if !is_at_rest => {}
            }

            overrides = self.overrides().await;
            let selected = self.select(installed).await;
            if selected != inclusion {
                parts = carry_over(&parts, payload.parts(&selected, false));
                installed.objects.extend(ids(&parts));
                inclusion = selected;
            }
            let mut outcomes = Vec::new();
            for part in &mut parts {
                outcomes.push(self.sync(part, &overrides, true).await);
            }
            is_at_rest = outcomes.iter().all(|outcome| outcome.problems.is_empty());
            self.show(outcomes.iter(), true);
        }
    }

    fn show<'a>(&self, outcomes: impl Iterator<Item = &'a Outcome> + Clone, is_idle: bool) {
        let verdict = verdict::judge(
            outcomes.clone().flat_map(|outcome| &outcome.problems),
            is_idle,
            self.release,
        );
        self.cvo.set(|state| &mut state.progress.verdict, verdict);
        if !is_idle {
            // The count never goes down, even if this pass stopped earlier than the last one.
            let done = outcomes
                .map(|outcome| outcome.done)
                .sum::<usize>()
                .max(self.cvo.state.lock().progress.done);
            self.cvo.set(|state| &mut state.progress.done, done);
        }
    }

    /// A pass for each change of something that is waited for, or of the overrides.
    fn passes(&self) -> Passes {
        let context = &self.cvo.context;
        let inputs = [
            context.informer::<ClusterOperator>().changes(),
            context.informer::<Deployment>().changes(),
            context.informer::<DaemonSet>().changes(),
            context.informer::<ClusterVersion>().changes(),
        ];
        Passes::new(Duration::ZERO, inputs)
    }

    async fn overrides(&self) -> Vec<ComponentOverride> {
        self.cvo.version().await.spec.overrides.clone()
    }
}

fn ids(parts: &[Part]) -> impl Iterator<Item = Id> {
    let objects = parts
        .iter()
        .flat_map(|part| &part.manifests)
        .map(|manifest| &manifest.object);
    objects
        .filter(|object| !apply::is_deletion(object))
        .map(Id::of)
}

/// Returns `new`, with each manifest marked as applied if the same manifest is so in `old`.
fn carry_over(old: &[Part], mut new: Vec<Part>) -> Vec<Part> {
    for manifest in new.iter_mut().flat_map(|part| &mut part.manifests) {
        let same = old
            .iter()
            .flat_map(|part| &part.manifests)
            .find(|other| other.object == manifest.object);
        manifest.applied = same.and_then(|same| same.applied);
    }
    new
}
