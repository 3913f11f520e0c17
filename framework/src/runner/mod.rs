//! Plays a scenario's steps on a running cluster, with its invariants judged alongside.

mod clean_up;
mod expect;
mod explain;
mod faults;
mod guard;
mod health;
mod script;
mod timing;
mod writes;

use std::sync::Arc;

pub(crate) use explain::add_surroundings;
use guard::Guard;
use kubestage_sim::{Connection, Identity};
pub(crate) use timing::Timing;

use crate::{
    check::{Catalog, Resource, Selection},
    input::{Diagnostic, Manifest, Node},
    journal::{GroupResource, Position, seconds},
    outcome::{Cause, Failure, StepReport, Warning},
    scenario::{Action, Scenario, Scope, Step},
    world::World,
};

/// The user, and the field manager, of the steps.
pub(crate) const USER: &str = "kubestage";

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
    /// Where the last write step began.
    before_last_write: Option<Position>,
    saved: Scope,
    created: Vec<clean_up::Created>,
    faults: Vec<faults::Injected>,
    pub(crate) steps: Vec<StepReport>,
    pub(crate) warnings: Vec<Warning>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(scenario: &'a Scenario, world: &'a World, timing: Timing) -> Self {
        Self {
            scenario,
            world,
            timing,
            connection: world.transport.connect(Identity::admin(USER).spared()),
            catalog: Catalog::new(),
            catalogued: 0,
            cursor: Position::default(),
            before_last_write: None,
            saved: Scope::default(),
            created: Vec::new(),
            faults: Vec::new(),
            steps: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Brings the cluster to where the first step starts.
    pub(crate) async fn prepare(&self) -> Result {
        if self.scenario.installs() {
            return Ok(());
        }
        tokio::select! {
            biased;
            failure = guard::hot_loop(self.world) => Err(failure),
            ready = self.world.cluster.ready() => {
                ready.map_err(|cause| Failure::new(Cause::Install, format!("the cluster did not come up: {cause}")))
            }
        }
    }

    /// Applies an outside program's manifests, which the clean-up takes away again.
    pub(crate) async fn install(&mut self, node: &Node, objects: Vec<Manifest>) -> Result {
        let action = Action::Apply { objects, namespace: None };
        self.write(&Step { node: node.clone(), title: String::new(), action, rejected: None }).await?;
        self.before_last_write = None;
        Ok(())
    }

    /// Runs the steps, and then asks whether every invariant had something to judge.
    pub(crate) async fn play(&mut self) -> Result {
        let journal = &self.world.journal;
        self.cursor = journal.end();
        let mut guards = Vec::new();
        for invariant in &self.scenario.invariants {
            guards.push(Guard::new(
                invariant,
                self.world,
                self.cursor,
                self.resource_if_known(&invariant.check.selection),
            )?);
        }
        let played = tokio::select! {
            biased;
            failure = guard::watch(&mut guards) => Err(failure),
            failure = guard::hot_loop(self.world) => Err(failure),
            played = self.play_steps() => played,
        };
        if let Some(step) = self.steps.last_mut().filter(|step| !step.passed) {
            step.end = seconds(journal.end().time);
        }
        played?;
        for guard in &mut guards {
            let warnings = guard.finish()?;
            warnings.into_iter().for_each(|message| self.warn(&guard.invariant.node, message));
        }
        self.warn_of_idle_faults();
        Ok(())
    }

    async fn play_steps(&mut self) -> Result {
        for written in &self.scenario.steps {
            let (start, site) = (seconds(self.world.clock.elapsed()), written.node.place.site());
            self.steps.push(StepReport {
                title: written.title.clone(),
                site: site.clone(),
                start,
                end: start,
                passed: false,
            });
            self.play_step(written).await.map_err(|mut failure| {
                failure.site.get_or_insert(site);
                failure
            })?;
            if let Some(report) = self.steps.last_mut() {
                (report.end, report.passed) = (seconds(self.world.clock.elapsed()), true);
            }
        }
        Ok(())
    }

    async fn play_step(&mut self, written: &Step) -> Result {
        let recompiled;
        let step = if written.node.to_text().contains("$(") {
            // That a saved object lacks a field is the cluster's doing, and no mistake in the file.
            let finished = self.saved.finish(&written.node).map_err(as_step_failure)?;
            recompiled = Step::compile(written.node.clone(), &finished, &self.scenario.files)?;
            &recompiled
        } else {
            written
        };
        let journal = &self.world.journal;
        match &step.action {
            Action::Expect { check, within, hold, save } => {
                return self.expect(step, check, *within, *hold, save.as_deref()).await;
            }
            Action::Sleep(duration) => self.world.clock.sleep(self.timing.dwell(*duration)).await,
            Action::Settle { quiet, within } => self.settle(*quiet, *within).await?,
            Action::Fault(fault) => return self.inject(fault, &step.node),
            Action::Mock(rules) => {
                return self.world.mocks.replace(rules).map_err(|cause| Failure::new(Cause::Step, cause));
            }
            Action::Script { text, within } => {
                self.script(text, *within).await?;
                self.before_last_write = None;
            }
            Action::Install => self.world.cluster.install(),
            _ => return self.write(step).await,
        }
        self.cursor = journal.end();
        Ok(())
    }

    fn warn(&mut self, node: &Node, message: String) {
        self.warnings.push(Warning { message, site: node.place.site() });
    }

    /// The catalog, with every CRD that the cluster has had so far.
    fn catalog(&mut self) -> &Catalog {
        learn_definitions(&mut self.catalog, &mut self.catalogued, self.world);
        &self.catalog
    }

    fn resource_if_known(&mut self, selection: &Selection) -> Option<Arc<Resource>> {
        self.catalog().of_selection(selection).ok()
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
            catalog.learn(&entry.value());
        }
    }
}

/// Waits for the CRD of a selection's kind, which during an install comes later than the first steps.
async fn await_kind(world: &World, selection: &Selection, deadline: std::time::Duration) -> Result<Arc<Resource>> {
    let (mut catalog, mut index) = (Catalog::new(), 0);
    loop {
        learn_definitions(&mut catalog, &mut index, world);
        let found = catalog.of_selection(selection);
        if found.is_ok() || world.journal.wait(Some(&definitions()), index, deadline).await.is_none() {
            return found.map_err(as_step_failure);
        }
    }
}
