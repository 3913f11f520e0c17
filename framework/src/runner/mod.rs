//! Plays a scenario's steps on a running cluster, with its invariants judged alongside.
//!
//! The runner keeps a cursor in the journal: a write moves it to its result, and a check walks on from it. So no check
//! misses a change, however brief. `hindsight` keeps what is needed to doubt the checks that passed.

mod causes;
mod clean_up;
mod config_diff;
mod expect;
mod explain;
mod faults;
mod guard;
mod health;
mod hindsight;
mod loops;
mod not_modelled;
mod prerequisites;
mod progress;
mod script;
mod settle;
mod timing;
mod unused;
mod writes;

use std::{sync::Arc, time::Duration};

pub(crate) use causes::{add_causes, reboots};
pub(crate) use explain::add_surroundings;
pub(crate) use faults::Injected;
use guard::Guard;
use hindsight::Hindsight;
use kubestage_sim::{Connection, Identity};
pub(crate) use not_modelled::{is_set, not_modelled};
pub(crate) use progress::Progress;
pub(crate) use timing::Timing;

use crate::{
    check::{Catalog, Check, Purpose, Resource, Selection, View},
    input::{Diagnostic, Manifest, Node},
    journal::{GroupResource, Position, seconds},
    outcome::{Cause, Failure, StepReport, Warning, WarningKind},
    scenario::{Action, Scenario, Scope, Step},
    world::World,
};

/// The user, and the field manager, of the steps.
pub(crate) const USER: &str = "kubestage";

/// Further off than any run goes, and within what a timer can hold.
const FAR: Duration = Duration::from_secs(500 * 24 * 3600);

pub(crate) type Result<T = ()> = std::result::Result<T, Box<Failure>>;

pub(crate) struct Runner<'a> {
    scenario: &'a Scenario,
    world: &'a World,
    timing: Timing,
    connection: Connection,
    catalog: Catalog,
    /// How much of the journal the catalog has learnt its CRDs from.
    catalogued: usize,
    /// Where the last step ended.
    cursor: Position,
    hindsight: Hindsight,
    saved: Scope,
    created: Vec<clean_up::Created>,
    /// Each with its step.
    faults: Vec<(Node, Injected)>,
    pub(crate) progress: Progress,
    pub(crate) warnings: Vec<Warning>,
    /// What was less exact than usual.
    pub(crate) notes: Vec<String>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(scenario: &'a Scenario, world: &'a World, timing: Timing) -> Self {
        Self {
            scenario,
            world,
            timing,
            connection: world.transport.connect(Identity::admin(USER).spared()),
            catalog: Catalog::awaiting(world.later_crds.clone()),
            catalogued: 0,
            cursor: Position::default(),
            hindsight: Hindsight::default(),
            saved: Scope::default(),
            created: Vec::new(),
            faults: Vec::new(),
            progress: Progress::default(),
            warnings: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Brings the cluster to where the first step starts.
    pub(crate) async fn prepare(&self) -> Result {
        if self.scenario.installs() {
            return Ok(());
        }
        tokio::select! {
            biased;
            failure = loops::hot_loop(self.world) => Err(failure),
            ready = self.world.cluster.ready() => {
                ready.map_err(|cause| Failure::new(Cause::Install, format!("the cluster did not come up: {cause}")))
            }
        }
    }

    /// Applies an outside program's manifests, which the clean-up takes away again.
    pub(crate) async fn install(&mut self, node: &Node, objects: Vec<Manifest>) -> Result {
        let action = Action::Apply { objects, namespace: None };
        self.write(&Step { node: node.clone(), title: String::new(), action, rejected: None }).await
    }

    /// Runs the steps, lets the last one have its effect, and then looks for signs of a false pass.
    pub(crate) async fn play(&mut self) -> Result {
        let world = self.world;
        let start = world.journal.end();
        self.cursor = start;
        let mut guards = Vec::new();
        for invariant in &self.scenario.invariants {
            guards.push(Guard::new(invariant, world, start, self.resource_if_known(&invariant.check.selection))?);
        }
        let mut hot_loop = std::pin::pin!(loops::hot_loop(world));
        let played = tokio::select! {
            biased;
            (_, failure) = guard::watch(&mut guards) => Err(failure),
            failure = &mut hot_loop => Err(failure),
            played = self.play_steps() => played,
        };
        self.progress.end(seconds(world.clock.elapsed()), false);
        if played.is_err() {
            // A misspelt name in an earlier check may well be why a later one has failed.
            self.review_unseen()?;
        }
        played?;
        guards.iter_mut().try_for_each(Guard::catch_up)?;
        tokio::select! {
            biased;
            failure = &mut hot_loop => Err(failure),
            followed = self.follow_up(&mut guards, start) => followed,
        }
    }

    async fn follow_up(&mut self, guards: &mut [Guard<'_>], start: Position) -> Result {
        let broken = tokio::select! {
            biased;
            broken = guard::watch(guards) => Some(broken),
            () = self.await_effects() => None,
        };
        let late = || guards.iter_mut().enumerate().find_map(|(index, guard)| Some((index, guard.catch_up().err()?)));
        if let Some((index, failure)) = broken.or_else(late) {
            // A scenario that ends with a check or a wait may mean to end there.
            let ends_with_action =
                self.scenario.steps.last().is_some_and(|step| !step.action.is_passive() && !step.is_check());
            if ends_with_action || failure.cause != Cause::Invariant {
                return Err(failure);
            }
            let seen = failure.last_seen.first().map(|seen| format!(": {}", seen.text)).unwrap_or_default();
            let message =
                format!("this invariant was broken after the last step, by what the steps had set going{seen}");
            self.warn(WarningKind::BrokenLater, &guards[index].invariant.node, message);
        }
        for guard in guards {
            guard.conclude()?.into_iter().for_each(|(kind, message)| self.warn(kind, &guard.invariant.node, message));
        }
        self.review()?;
        self.review_unseen()?;
        self.warn_of_idle_faults();
        self.look_for_slow_loop(start).await;
        Ok(())
    }

    async fn play_steps(&mut self) -> Result {
        for written in &self.scenario.steps {
            if !written.action.is_passive() {
                self.review_before_action().await?;
            }
            let start = seconds(self.world.clock.elapsed());
            let site = written.node.place.site();
            let title = written.title.clone();
            self.progress.begin(StepReport { title, site: site.clone(), start, end: start, passed: false });
            self.play_step(written).await.map_err(|mut failure| {
                failure.site.get_or_insert(site);
                failure
            })?;
            self.progress.end(seconds(self.world.clock.elapsed()), true);
        }
        Ok(())
    }

    async fn play_step(&mut self, written: &Step) -> Result {
        let recompiled;
        let step = if written.node.to_text().contains("$(") {
            // A field that a saved object lacks fails the step. It is no mistake in the file.
            let finished = self.saved.finish(&written.node).map_err(as_step_failure)?;
            recompiled = Step::compile(written.node.clone(), &finished, &self.scenario.files)?;
            &recompiled
        } else {
            written
        };
        let journal = &self.world.journal;
        let before = journal.end();
        match &step.action {
            Action::Expect { check, within, hold, save } => {
                return self.expect(step, check, *within, *hold, save.as_deref()).await;
            }
            Action::Sleep(duration) => self.world.clock.sleep(self.timing.dwell(*duration)).await,
            Action::Settle { quiet, within } => self.settle(*quiet, *within).await?,
            Action::Fault(fault) => {
                self.cursor = before;
                self.inject(fault, &step.node)?;
            }
            Action::Join(group) => {
                self.cursor = before;
                self.world.cluster.join(group).map_err(|error| Failure::new(Cause::Step, error))?;
            }
            Action::Leave(node) => {
                self.world.cluster.leave(node).await.map_err(|error| Failure::new(Cause::Step, error))?;
                self.cursor = journal.end();
            }
            Action::Mock(rules) => self.world.mocks.replace(rules).map_err(|cause| Failure::new(Cause::Step, cause))?,
            Action::Script { text, within } => self.script(text, *within).await?,
            Action::Install => self.world.cluster.install(),
            _ => self.write(step).await?,
        }
        // A write has moved the cursor to its own result, and a fault to its start, so that no check misses what follows.
        if matches!(step.action, Action::Sleep(_) | Action::Settle { .. } | Action::Script { .. } | Action::Install) {
            self.cursor = journal.end();
        }
        match step.action.is_passive() {
            true => self.hindsight.gave_time(),
            false => self.hindsight.acted(step, before),
        }
        Ok(())
    }

    /// Warns of the step or invariant `node`, unless it waives that.
    fn warn(&mut self, kind: WarningKind, node: &Node, message: String) {
        if !self.scenario.waives(kind, node) {
            self.warnings.push(Warning::new(kind, node, message));
        }
    }

    fn view(&self, check: Arc<Check>, resource: Arc<Resource>, purpose: Purpose, position: Position) -> Result<View> {
        Ok(View::at(check, resource, purpose, (&self.world.journal, &self.world.logs), position)?)
    }

    /// For a version that was asked for by name, waits until the journal has its objects, and moves the cursor there.
    async fn await_version(&mut self, resource: &Resource, deadline: Duration) -> Result {
        if resource.is_pinned {
            let position = self.world.versions.catch_up(resource, deadline).await.map_err(|cause| {
                Failure::new(
                    Cause::Step,
                    format!("cannot read {} in version {}: {cause}", resource.id, resource.versions[0]),
                )
            })?;
            self.cursor = position;
        }
        Ok(())
    }

    /// The catalog, with every CRD that the cluster has had so far.
    fn catalog(&mut self) -> &Catalog {
        learn_definitions(&mut self.catalog, &mut self.catalogued, self.world);
        &self.catalog
    }

    fn resource_if_known(&mut self, selection: &Selection) -> Option<Arc<Resource>> {
        let catalog = self.catalog();
        catalog.has_heard_of(&selection.kind).then(|| catalog.of_selection(selection).ok()).flatten()
    }

    /// A kind that was checked before the run, but is not there now, is the cluster's failure.
    fn resource_of(&mut self, selection: &Selection) -> Result<Arc<Resource>> {
        self.catalog().of_selection(selection).map_err(as_step_failure)
    }

    fn resource_of_manifest(&mut self, manifest: &Manifest) -> Result<Arc<Resource>> {
        self.catalog().of_manifest(manifest).map_err(as_step_failure)
    }
}

fn as_step_failure(mistake: Diagnostic) -> Box<Failure> {
    let mut failure = Box::<Failure>::from(mistake);
    failure.cause = Cause::Step;
    failure
}

fn definitions() -> GroupResource {
    GroupResource::new("apiextensions.k8s.io", "customresourcedefinitions")
}

/// Teaches `catalog` the CRDs in the journal from `*index` on.
fn learn_definitions(catalog: &mut Catalog, index: &mut usize, world: &World) {
    while let Some(entry) = world.journal.next(Some(&definitions()), *index) {
        *index = entry.index + 1;
        if entry.subresource.is_empty() {
            catalog.learn_json(&entry.object.json());
        }
    }
}

/// Every kind that the cluster has had so far.
pub(crate) fn catalog_of(world: &World) -> Catalog {
    let mut catalog = Catalog::awaiting(world.later_crds.clone());
    learn_definitions(&mut catalog, &mut 0, world);
    catalog
}

/// Waits for the CRD of a selection's kind, which during an install comes later than the first steps.
async fn await_kind(world: &World, selection: &Selection, deadline: Duration) -> Result<Arc<Resource>> {
    let mut catalog = Catalog::awaiting(world.later_crds.clone());
    let mut index = 0;
    loop {
        learn_definitions(&mut catalog, &mut index, world);
        let is_known = catalog.has_heard_of(&selection.kind) && catalog.of_selection(selection).is_ok();
        if is_known || world.journal.wait(Some(&definitions()), index, deadline).await.is_none() {
            return catalog.of_selection(selection).map_err(as_step_failure);
        }
    }
}
