//! How far a run has come: its steps so far, and the check that it is waiting for.
//!
//! This is kept apart from the runner, where another thread can read it. A run whose own thread is
//! stuck can then still be reported on.

use std::sync::Arc;

use parking_lot::Mutex;

use super::explain;
use crate::{
    check::{Check, Purpose, ServedKind, View},
    journal::{Journal, Logs},
    outcome::{Cause, Failure, StepReport},
};

#[derive(Clone, Default)]
pub(crate) struct Progress(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    steps: Vec<StepReport>,
    /// The check of the step that is under way.
    awaited: Option<(Arc<Check>, Arc<ServedKind>)>,
}

impl Progress {
    /// The steps that were reached.
    pub(crate) fn steps(&self) -> Vec<StepReport> {
        self.0.lock().steps.clone()
    }

    pub(super) fn reached(&self) -> usize {
        self.0.lock().steps.len()
    }

    pub(super) fn begin(&self, step: StepReport) {
        self.0.lock().steps.push(step);
    }

    pub(super) fn waits_for(&self, view: &View) {
        self.0.lock().awaited = Some((view.check.clone(), view.resource.clone()));
    }

    /// Ends the step that is under way, if there is one, at `time` in cluster seconds.
    pub(super) fn end(&self, time: f64, passed: bool) {
        let mut state = self.0.lock();
        state.awaited = None;
        if let Some(step) = state.steps.last_mut().filter(|step| !step.passed) {
            step.end = time;
            step.passed = passed;
        }
    }

    /// The failure of a run that is stopped from outside, with what its check sees now.
    pub(crate) fn interrupted(&self, journal: &Journal, logs: &Logs) -> Box<Failure> {
        let summary = "the run was interrupted".to_owned();
        let awaited = self.0.lock().awaited.clone();
        let now = journal.end();
        self.end(crate::journal::seconds(now.time), false);
        let view = awaited.and_then(|(check, resource)| {
            View::at(check, resource, Purpose::Wait, journal, logs, now).ok()
        });
        let mut failure =
            view.map_or_else(Box::default, |view| explain::unmet(&view, String::new()));
        failure.cause = Cause::Interrupt;
        failure.summary = summary;
        failure
    }
}
