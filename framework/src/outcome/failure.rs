//! Why a run has failed, with all that helps to find the cause.
//!
//! The runner's functions return a [`Failure`] as their error, and it is completed on its way up.
//! Its [`Cause`] decides the verdict: a mistake in the scenario or a broken backend is no failure
//! of the software under test.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::input::{Diagnostic, Site};

/// The result of anything that can fail a run.
pub(crate) type Result<T = ()> = std::result::Result<T, Box<Failure>>;

/// What failed a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Cause {
    #[default]
    Step,
    Invariant,
    /// The cluster did not come up before the first step.
    Install,
    Panic,
    /// A component keeps crashing, or never started.
    Component,
    HotLoop,
    Unsettled,
    CleanUp,
    /// A warning, under `--strict`.
    Strict,
    /// The run's process died or hung.
    Process,
    /// Two runs of one seed differed.
    Replay,
    Mistake,
    Backend,
    Interrupt,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Failure {
    pub(crate) cause: Cause,
    pub(crate) summary: String,
    pub(crate) site: Option<Site>,
    /// In cluster seconds.
    pub(crate) time: f64,
    pub(crate) expected: Option<String>,
    pub(crate) last_seen: Vec<Sighting>,
    /// What the install, the pools and the operators say is wrong.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) troubles: Vec<String>,
    /// How rendered configs differ, where a pool goes from one to another.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) config_differences: Vec<String>,
    pub(crate) warning_events: Vec<String>,
    pub(crate) unready_pods: Vec<String>,
    pub(crate) component_errors: Vec<String>,
}

/// An object as a failing check last saw it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sighting {
    pub(crate) text: String,
    /// Who last wrote it, and when.
    pub(crate) author: Option<String>,
    pub(crate) time: Option<f64>,
}

impl Failure {
    pub(crate) fn new(cause: Cause, summary: impl fmt::Display) -> Box<Self> {
        Box::new(Self {
            cause,
            summary: summary.to_string(),
            ..Self::default()
        })
    }
}

impl From<Diagnostic> for Box<Failure> {
    fn from(mistake: Diagnostic) -> Self {
        let mut failure = Failure::new(Cause::Mistake, mistake.one_line());
        failure.site = mistake.place.map(|place| place.site());
        failure
    }
}
