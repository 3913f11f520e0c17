//! Applies the accepted release, and then keeps it applied.
//!
//! | Mode | Order | Ends when |
//! |---|---|---|
//! | Install | All components at once | Each has started |
//! | Update | Run level by run level. Each pass starts at the first, so an operator that fails again stops the rest. | A pass finds no trouble |
//! | Reconcile | Every few minutes, all of it | Another release is accepted |
//!
//! It follows `pkg/cvo/sync_worker.go` of openshift/cluster-version-operator.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kubestage_openshift::config::{ClusterOperator, ClusterVersion, ComponentOverride, FeatureGate, FeatureGateSpec};
use kubestage_openshift::names;
use kubestage_sim::Wait;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Cvo;
use super::apply::{self, Applied};
use super::capabilities::Capabilities;
use super::health::{self, OperatorState, Trouble};
use super::inclusion::Inclusion;
use super::payload::{self, Id, Manifest, Part, Payload};
use super::status::Progress;
use super::verdict::{self, Failure, Problem, Verdict};
use crate::Release;
use crate::release::Fact;
use kubestage_kubernetes::machinery::{Backoff, Key, Passes};
use tokio::sync::oneshot;

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
/// The first thing that an update replaces is this operator itself.
const RESTART: Duration = Duration::from_secs(30);

/// What earlier releases have put on the cluster.
#[derive(Default)]
pub(super) struct Installed {
    objects: BTreeSet<Id>,
    pub capabilities: BTreeSet<String>,
}

/// How far one part has come.
#[derive(Default)]
pub(super) struct Outcome {
    done: usize,
    problems: Vec<Problem>,
    /// When the first of the problems will be overdue.
    changes_in: Option<Duration>,
}

impl Outcome {
    fn is_unapplied(&self) -> bool {
        self.problems.iter().any(|problem| matches!(problem.trouble, Trouble::Unapplied { .. }))
    }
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
            let parts = Rollout { cvo: self, release: &self.context.release() }.take_over(&mut installed).await;
            start = if self.state.lock().progress.complete { Start::Reached(parts) } else { Start::Update };
            _ = has_taken_over.send(());
        }
        loop {
            let release = accepted.borrow_and_update().release.clone();
            let rollout = Rollout { cvo: self, release: &release };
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
                let failure = Failure { reason: "UpdatePayloadIntegrity".into(), summary: message.clone(), message };
                cvo.update(|state| state.progress.verdict = Verdict::Failed(failure));
                return std::future::pending().await;
            }
        };
        let is_update = matches!(start, Start::Update);
        if is_update {
            self.restart().await;
        } else {
            // The installer may not have come to it yet.
            cvo.context.informer::<FeatureGate>().wait_for(&Key::cluster(names::CLUSTER), |gate| gate).await;
        }
        let needed = payload.capabilities_of(&installed.objects, &Inclusion::new(release, None, &self.features()));
        installed.capabilities.extend(needed);
        let inclusion = self.select(installed).await;
        let mut parts = payload.parts(&inclusion, is_update);
        installed.objects.extend(ids(&parts));
        cvo.update(|state| state.progress.total = parts.iter().map(|part| part.manifests.len()).sum());
        let mut verdict = Verdict::Fine;
        match start {
            Start::Install => verdict = self.install(&mut parts).await,
            Start::Update => self.update(&mut parts).await,
            Start::Reached(applied) => parts = carry_over(&applied, parts),
        }
        cvo.update(|state| state.progress = Progress { complete: true, verdict, ..Progress::default() });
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

    /// Decides what of the payload is for this cluster now, and shows the capabilities that it thereby has.
    pub(super) async fn select(&self, installed: &mut Installed) -> Inclusion {
        let Self { cvo, release } = self;
        let version = cvo.version().await;
        let capabilities = Capabilities::of(release, &version.spec, &installed.capabilities);
        installed.capabilities.extend(capabilities.iter().flat_map(|all| all.enabled.clone()));
        installed.capabilities.extend(release.built_in_capabilities().map(str::to_owned));
        cvo.set(|state| &mut state.capabilities, capabilities.clone());
        Inclusion::new(release, capabilities, &self.features())
    }

    fn features(&self) -> FeatureGateSpec {
        let gate = self.cvo.context.informer::<FeatureGate>().named(names::CLUSTER);
        gate.map(|gate| gate.spec.clone()).unwrap_or_default()
    }

    /// Gives what is to be said of the operators that end it degraded.
    async fn install(&self, parts: &mut [Part]) -> Verdict {
        let outcomes = Mutex::new(BTreeMap::new());
        let show = |component: &str, outcome: Outcome| {
            let mut outcomes = outcomes.lock();
            outcomes.insert(component.to_owned(), outcome);
            self.show(outcomes.values(), false);
        };
        join_all(parts.iter_mut().map(|part| self.install_part(part, &show))).await;

        let overrides = self.overrides().await;
        let mut problems: Vec<_> = parts.iter_mut().flat_map(|part| self.check(part, &overrides).problems).collect();
        let reports_degraded = self.release.is(Fact::REPORTS_DEGRADED_AT_INSTALL);
        problems.retain(|it| {
            reports_degraded && matches!(it.trouble, Trouble::Operator { state: OperatorState::Degraded, .. })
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
            outcome.problems.iter_mut().for_each(|problem| problem.is_overdue = false);
            show(&part.component, Outcome { done: 0, ..outcome });
            context.clock.sleep(RETRY.after(failures)).await;
            failures += 1;
        }
    }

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
                let problems = vec![Problem { trouble, is_overdue: false }];
                show(&part.component, Outcome { done, problems, changes_in: None });
            }
        }
        show(&part.component, Outcome { done: part.manifests.len(), ..Outcome::default() });
    }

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
                    if self.cvo.update_bystanders(part, self.release).await.is_err() {
                        passes.again_within(RETRY.after(0));
                    }
                }
                outcomes.extend(join_all(level.iter_mut().map(|part| self.sync(part, &overrides, repairs))).await);
                if outcomes.iter().any(|outcome| !outcome.problems.is_empty()) {
                    break;
                }
            }
            if outcomes.iter().all(|outcome| outcome.problems.is_empty()) {
                return;
            }
            self.show(outcomes.iter(), false);
            outcomes.iter().filter_map(|outcome| outcome.changes_in).for_each(|time| passes.again_within(time));
            passes.again_within(self.cvo.reconcile_interval.saturating_sub(last_repair.elapsed()));
            passes.finish(if outcomes.iter().any(Outcome::is_unapplied) { Err("an apply failed") } else { Ok(()) });
        }
    }

    /// Never returns. An operator's change does not wake it, but a change of what is for it to manage does.
    async fn reconcile(
        &self,
        payload: &Payload,
        mut inclusion: Inclusion,
        mut parts: Vec<Part>,
        installed: &mut Installed,
    ) {
        let Cvo { context, reconcile_interval: interval, .. } = self.cvo;
        let inputs = [context.informer::<ClusterVersion>().changes(), context.informer::<FeatureGate>().changes()];
        let mut settings = Passes::new(Duration::ZERO, inputs);
        let mut overrides = self.overrides().await;
        let mut failures = 0;
        // A problem becomes overdue by the mere passing of time.
        let mut is_at_rest = false;
        loop {
            let is_failing = self.cvo.state.lock().progress.verdict != Verdict::Fine;
            let pause = if is_failing { Backoff::new(*interval / 8, *interval).after(failures) } else { *interval };
            failures = if is_failing { failures + 1 } else { 0 };
            let settings_change = async {
                settings.next().await;
                while self.select(installed).await == inclusion && self.overrides().await == overrides {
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

    /// Applies what is new in a part, and judges its health. With `repairs`, it also undoes what others have changed.
    async fn sync(&self, part: &mut Part, overrides: &[ComponentOverride], repairs: bool) -> Outcome {
        match self.apply(part, overrides, repairs).await {
            Some(stopped) => stopped,
            None => self.check(part, overrides),
        }
    }

    /// Stops at the first object that cannot be applied, and then says how far it has come.
    async fn apply(&self, part: &mut Part, overrides: &[ComponentOverride], repairs: bool) -> Option<Outcome> {
        let Self { cvo, release } = self;
        let Part { component, is_repaired, manifests, mapper, .. } = part;
        cvo.podless.iter().filter(|operator| operator.name() == component).for_each(|operator| operator.start(release));
        for (done, manifest) in manifests.iter_mut().enumerate() {
            let is_due = match manifest.applied {
                None => true,
                Some(Applied::Deleting) => repairs,
                Some(_) => *is_repaired && (repairs || manifest.unapplied_since.is_some()),
            };
            if !is_due || payload::is_unmanaged(&manifest.object, overrides) {
                continue;
            }
            match apply::apply(&cvo.api, mapper, &manifest.object, manifest.applied, *is_repaired).await {
                Ok(applied) => {
                    self.note_deletion(&manifest.object, applied);
                    manifest.applied = Some(applied);
                    manifest.unapplied_since = None;
                }
                Err(error) => {
                    let mut outcome = Outcome { done, ..Outcome::default() };
                    let trouble = Trouble::unapplied(component, &manifest.object, &error);
                    self.add(&mut outcome, trouble, &mut manifest.unapplied_since);
                    return Some(outcome);
                }
            }
        }
        None
    }

    fn note_deletion(&self, object: &serde_json::Value, applied: Applied) {
        match applied {
            Applied::At(_) => {}
            Applied::Deleting => drop(self.cvo.state.lock().deleting.insert(payload::title(object))),
            Applied::Deleted => drop(self.cvo.state.lock().deleting.remove(&payload::title(object))),
        }
    }

    fn check(&self, part: &mut Part, overrides: &[ComponentOverride]) -> Outcome {
        let mut outcome = Outcome::default();
        for Manifest { object, unhealthy_since, .. } in &mut part.manifests {
            let is_checked = self.is_checked(object, overrides);
            let Some(trouble) = is_checked.then(|| health::check(&self.cvo.context, object, self.release)).flatten()
            else {
                *unhealthy_since = None;
                outcome.done += 1;
                continue;
            };
            // The real operator stops there, and does not come to the ClusterOperator that follows.
            let is_last = matches!(trouble, Trouble::Workload(_));
            self.add(&mut outcome, trouble, unhealthy_since);
            if is_last {
                break;
            }
        }
        outcome
    }

    /// Without machines no pod runs, so there is nothing to judge.
    fn is_checked(&self, object: &serde_json::Value, overrides: &[ComponentOverride]) -> bool {
        matches!(payload::kind(object), "ClusterOperator" | "Deployment" | "DaemonSet")
            && !apply::is_deletion(object)
            && !payload::is_unmanaged(object, overrides)
            && !self.cvo.context.machines.all().is_empty()
    }

    fn add(&self, outcome: &mut Outcome, trouble: Trouble, since: &mut Option<Instant>) {
        let age = since.get_or_insert_with(Instant::now).elapsed();
        let clock = &self.cvo.context.clock;
        let patience = trouble.patience(self.release).map(|patience| clock.time_for(Wait::Deadline, patience));
        let time_left = patience.map(|patience| patience.saturating_sub(age));
        let is_overdue = time_left == Some(Duration::ZERO);
        outcome.changes_in = outcome.changes_in.into_iter().chain(time_left.filter(|_| !is_overdue)).min();
        outcome.problems.push(Problem { trouble, is_overdue });
    }

    fn show<'a>(&self, outcomes: impl Iterator<Item = &'a Outcome> + Clone, is_idle: bool) {
        let verdict = verdict::judge(outcomes.clone().flat_map(|outcome| &outcome.problems), is_idle, self.release);
        self.cvo.set(|state| &mut state.progress.verdict, verdict);
        if !is_idle {
            // A pass that stops earlier than the one before takes nothing back.
            let done = outcomes.map(|outcome| outcome.done).sum::<usize>().max(self.cvo.state.lock().progress.done);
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
    let objects = parts.iter().flat_map(|part| &part.manifests).map(|manifest| &manifest.object);
    objects.filter(|object| !apply::is_deletion(object)).map(Id::of)
}

/// `new`, in which the manifests that `old` has too are as far as they are there.
fn carry_over(old: &[Part], mut new: Vec<Part>) -> Vec<Part> {
    for manifest in new.iter_mut().flat_map(|part| &mut part.manifests) {
        let same = old.iter().flat_map(|part| &part.manifests).find(|other| other.object == manifest.object);
        manifest.applied = same.and_then(|same| same.applied);
    }
    new
}
