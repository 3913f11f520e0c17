//! Plays a scenario's steps on a running cluster, with its invariants judged alongside.
//!
//! The runner keeps a *cursor* in the journal. A write moves the cursor to its own result, and a
//! check walks on from there. So no check misses a change, however brief, and none passes on a
//! state from before the last write.
//!
//! `Runner::play_step` hands each step to its module: `writes`, `expect`, `settle`, `faults` or
//! `script`. Meanwhile `invariants` and `loops` watch the journal, and can fail the run at any
//! time. After the last step come the warnings (`false_passes`, `unused`), the `health` of the
//! software under test, and the `clean_up`. `explain` and `causes` put a failure into words.

mod causes;
mod clean_up;
mod config_diff;
mod expect;
mod explain;
mod false_passes;
mod faults;
mod health;
mod invariants;
mod loops;
mod not_modelled;
mod prerequisites;
mod progress;
mod requests;
mod script;
mod settle;
mod timing;
mod unused;
mod writes;

use std::{sync::Arc, time::Duration};

pub(crate) use causes::{add_causes, reboots};
pub(crate) use explain::add_cluster_state;
use false_passes::FalsePasses;
pub(crate) use faults::Injected;
use invariants::Monitor;
use kubestage_sim::{Connection, Identity};
pub(crate) use not_modelled::{is_set, not_modelled};
pub(crate) use progress::Progress;
pub(crate) use timing::Timing;

use crate::{
    check::{Catalog, Check, Purpose, Selection, ServedKind, View},
    input::{Diagnostic, Manifest, Node},
    journal::{GroupResource, Position, USER, seconds},
    outcome::{Cause, Failure, Result, StepReport, Warning, WarningKind},
    scenario::{Action, Effect, Scenario, Scope, Step},
    world::World,
};

/// Further off than any run goes, and within what a timer can hold.
const FAR: Duration = Duration::from_secs(500 * 24 * 3600);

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
    false_passes: FalsePasses,
    saved: Scope,
    created: Vec<clean_up::Created>,
    /// The faults so far, each with its step.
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
            false_passes: FalsePasses::default(),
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
    pub(crate) async fn install(&mut self, objects: &[Manifest]) -> Result {
        self.cursor = self.world.journal.end();
        self.apply(objects, None, None).await
    }

    /// Runs the steps, lets the last one have its effect, and then looks for signs of a false pass.
    pub(crate) async fn play(&mut self) -> Result {
        let world = self.world;
        let start = world.journal.end();
        self.cursor = start;
        let mut monitors = Vec::new();
        for invariant in &self.scenario.invariants {
            monitors.push(Monitor::new(
                invariant,
                world,
                start,
                self.resource_if_known(&invariant.check.selection),
            )?);
        }
        let mut hot_loop = std::pin::pin!(loops::hot_loop(world));
        let played = tokio::select! {
            biased;
            (_, failure) = invariants::watch(&mut monitors) => Err(failure),
            failure = &mut hot_loop => Err(failure),
            played = self.play_steps() => played,
        };
        self.progress.end(seconds(world.clock.elapsed()), false);
        if played.is_err() {
            // A misspelt name in an earlier check may well be why a later one has failed.
            self.review_unseen()?;
        }
        played?;
        monitors.iter_mut().try_for_each(Monitor::catch_up)?;
        tokio::select! {
            biased;
            failure = &mut hot_loop => Err(failure),
            followed = self.follow_up(&mut monitors, start) => followed,
        }
    }

    /// Watches the invariants until the last step has had its effect, and then gives the warnings
    /// that need the whole run.
    async fn follow_up(&mut self, monitors: &mut [Monitor<'_>], start: Position) -> Result {
        let broken = tokio::select! {
            biased;
            broken = invariants::watch(monitors) => Some(broken),
            () = self.await_effects() => None,
        };
        let late = || {
            monitors
                .iter_mut()
                .enumerate()
                .find_map(|(index, monitor)| Some((index, monitor.catch_up().err()?)))
        };
        if let Some((index, failure)) = broken.or_else(late) {
            // A scenario that ends with a check or a wait may mean to end there.
            let ends_with_action = self
                .scenario
                .steps
                .last()
                .is_some_and(|step| !step.action.is_passive() && !step.is_check());
            if ends_with_action || failure.cause != Cause::Invariant {
                return Err(failure);
            }
            let seen = failure
                .last_seen
                .first()
                .map(|seen| format!(": {}", seen.text))
                .unwrap_or_default();
            let message = format!(
                "this invariant was broken after the last step, by what the steps had set going{seen}"
            );
            self.warn(
                WarningKind::BrokenLater,
                &monitors[index].invariant.node,
                message,
            );
        }
        for monitor in monitors {
            monitor
                .conclude()?
                .into_iter()
                .for_each(|(kind, message)| self.warn(kind, &monitor.invariant.node, message));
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
            self.progress.begin(StepReport {
                title,
                site: site.clone(),
                start,
                end: start,
                passed: false,
            });
            self.play_step(written).await.map_err(|mut failure| {
                failure.site.get_or_insert(site);
                failure
            })?;
            self.progress.end(seconds(self.world.clock.elapsed()), true);
        }
        Ok(())
    }

    async fn play_step(&mut self, written: &Step) -> Result {
        let with_saved_fields;
        let step = if written.node.to_text().contains("$(") {
            // The step may name fields of saved objects, which are known only now. If such an
            // object lacks the field, the step fails, and the scenario is not at fault.
            let finished = self.saved.finish(&written.node).map_err(as_step_failure)?;
            with_saved_fields =
                Step::compile(written.node.clone(), &finished, &self.scenario.files)?;
            &with_saved_fields
        } else {
            written
        };
        let before = self.world.journal.end();
        let footprint = step.action.footprint();
        if matches!(footprint.effect, Effect::Changes | Effect::Disrupts) {
            // The next check starts here at the latest, so that it misses nothing that this step
            // sets off.
            self.cursor = before;
            self.await_versions(footprint.targets).await?;
        }
        self.carry_out(step).await?;
        if footprint.effect != Effect::Waits {
            self.false_passes.acted(step, before);
        }
        Ok(())
    }

    async fn carry_out(&mut self, step: &Step) -> Result {
        let world = self.world;
        let rejected = step.rejected.as_ref();
        match &step.action {
            // A write and a check move the cursor to their own result.
            Action::Apply { objects, namespace } => {
                self.apply(objects, namespace.as_deref(), rejected).await?
            }
            Action::Create {
                objects,
                namespace,
                copies,
            } => {
                self.create(objects, namespace.as_deref(), *copies, rejected)
                    .await?;
            }
            Action::Patch {
                targets,
                patch,
                patch_type,
                subresource,
            } => {
                self.patch(
                    targets,
                    patch,
                    *patch_type,
                    subresource.as_deref(),
                    rejected,
                )
                .await?;
            }
            Action::Taint { targets, taints } => self.taint(targets, taints, rejected).await?,
            Action::Delete {
                targets,
                cascade,
                within,
            } => {
                for selection in targets {
                    self.delete(selection, *cascade, *within, rejected).await?;
                }
            }
            Action::Upgrade { to, force } => self.upgrade(to, *force, &step.node, rejected).await?,
            Action::Expect {
                check,
                within,
                hold,
                save,
            } => {
                self.expect(step, check, *within, *hold, save.as_deref())
                    .await?;
            }

            // These only set something going, and leave the cursor where it is.
            Action::Fault(fault) => self.inject(fault, &step.node)?,
            Action::Join(group) => {
                _ = world
                    .cluster
                    .join(group)
                    .map_err(|error| Failure::new(Cause::Step, error))?
            }
            Action::Mock(rules) => world
                .mocks
                .replace(rules)
                .map_err(|error| Failure::new(Cause::Step, error))?,

            // After these, the next check starts from the present.
            Action::Sleep(duration) => {
                world.clock.sleep(self.timing.scale(*duration)).await;
                self.false_passes.gave_time();
                self.skip_to_now();
            }
            Action::Settle { quiet, within } => {
                self.settle(*quiet, *within).await?;
                self.false_passes.gave_time();
                self.skip_to_now();
            }
            Action::Reboot(targets) => {
                self.reboot(targets)?;
                self.skip_to_now();
            }
            Action::Leave(node) => {
                world
                    .cluster
                    .leave(node)
                    .await
                    .map_err(|error| Failure::new(Cause::Step, error))?;
                self.skip_to_now();
            }
            Action::Script { text, within } => {
                self.script(text, *within).await?;
                self.skip_to_now();
            }
            Action::Install => {
                world.cluster.install();
                self.skip_to_now();
            }
        }
        Ok(())
    }

    fn skip_to_now(&mut self) {
        self.cursor = self.world.journal.end();
    }

    /// Warns of the step or invariant `node`, unless it waives that.
    fn warn(&mut self, kind: WarningKind, node: &Node, message: String) {
        if !self.scenario.waives(kind, node) {
            self.warnings.push(Warning::new(kind, node, message));
        }
    }

    fn view(
        &self,
        check: Arc<Check>,
        resource: Arc<ServedKind>,
        purpose: Purpose,
        position: Position,
    ) -> Result<View> {
        Ok(View::at(
            check,
            resource,
            purpose,
            &self.world.journal,
            &self.world.logs,
            position,
        )?)
    }

    /// For a version that was asked for by name, waits until the journal has its objects, and moves
    /// the cursor there.
    async fn await_version(&mut self, resource: &ServedKind, deadline: Duration) -> Result {
        if resource.is_pinned {
            let position = self
                .world
                .versions
                .catch_up(resource, deadline)
                .await
                .map_err(|cause| {
                    Failure::new(
                        Cause::Step,
                        format!(
                            "cannot read {} in version {}: {cause}",
                            resource.id, resource.versions[0]
                        ),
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

    fn resource_if_known(&mut self, selection: &Selection) -> Option<Arc<ServedKind>> {
        let catalog = self.catalog();
        catalog
            .has_heard_of(&selection.kind)
            .then(|| catalog.of_selection(selection).ok())
            .flatten()
    }

    /// The kind of a selection. It was checked before the run, so if it is missing now, the step
    /// fails and the scenario is not at fault.
    fn resource_of(&mut self, selection: &Selection) -> Result<Arc<ServedKind>> {
        self.catalog()
            .of_selection(selection)
            .map_err(as_step_failure)
    }

    fn resource_of_manifest(&mut self, manifest: &Manifest) -> Result<Arc<ServedKind>> {
        self.catalog()
            .of_manifest(manifest)
            .map_err(as_step_failure)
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

/// Waits for the CRD of a selection's kind, which during an install comes later than the first
/// steps.
async fn await_kind(
    world: &World,
    selection: &Selection,
    deadline: Duration,
) -> Result<Arc<ServedKind>> {
    let mut catalog = Catalog::awaiting(world.later_crds.clone());
    let mut index = 0;
    loop {
        learn_definitions(&mut catalog, &mut index, world);
        let is_known =
            catalog.has_heard_of(&selection.kind) && catalog.of_selection(selection).is_ok();
        if is_known
            || world
                .journal
                .wait(Some(&definitions()), index, deadline)
                .await
                .is_none()
        {
            return catalog.of_selection(selection).map_err(as_step_failure);
        }
    }
}
