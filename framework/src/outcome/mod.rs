//! What a run comes to: its verdict, its steps, its warnings, and its failure if it has one.
//!
//! A run's process fills in a [`RunReport`], and sends it back to be printed and written.
//! `report.json` holds these types, so fields may be added but never changed.

mod failure;
mod warning;

use std::{collections::BTreeSet, fmt, process::ExitCode};

pub(crate) use failure::{Cause, Failure, Result, Sighting};
use kubestage_cluster::Release;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub(crate) use warning::{Warning, WarningKind};

use crate::input::Site;

/// The time that a run keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ClockKind {
    /// It jumps whenever the cluster and every process wait.
    #[default]
    Virtual,
    /// This machine's.
    Real,
}

/// The exit codes of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Passed = 0,
    Failed = 1,
    InvalidInput = 2,
    BackendBroke = 3,
    NothingRun = 4,
    /// As a shell reports a program that SIGINT ended.
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Passed,
    Failed,
    /// The backend lacks something that the scenario needs.
    Skipped,
    /// The scenario has a mistake that only showed when it ran.
    Invalid,
    /// The backend broke, so the scenario was not judged.
    Broken,
    /// It was not reached, or was stopped.
    #[default]
    Interrupted,
}

impl Verdict {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Passed => "PASS",
            Self::Failed => "FAIL",
            Self::Skipped => "SKIP",
            Self::Invalid => "INVALID",
            Self::Broken => "BROKEN",
            Self::Interrupted => "STOPPED",
        }
    }
}

/// One run of one scenario.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RunReport {
    pub(crate) name: String,
    pub(crate) file: String,
    pub(crate) description: String,
    pub(crate) tags: Vec<String>,
    pub(crate) seed: u64,
    pub(crate) backend: String,
    pub(crate) release: ReleaseReport,
    pub(crate) verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) skip_reason: Option<String>,
    /// Since power-on.
    pub(crate) cluster_seconds: f64,
    pub(crate) real_seconds: f64,
    pub(crate) writes: usize,
    /// The steps that were reached.
    pub(crate) steps: Vec<StepReport>,
    pub(crate) warnings: Vec<Warning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failure: Option<Failure>,
    /// The command that runs it again.
    pub(crate) command: String,
    /// Whether that command repeats it exactly.
    pub(crate) replayable: bool,
    pub(crate) clock: ClockKind,
    /// What was less exact than usual, and why. These fail nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<String>,
    /// From power-on, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) reboots: Vec<Reboot>,
    #[serde(skip_serializing_if = "NotModelled::is_empty")]
    pub(crate) not_modelled: NotModelled,
}

/// What a run has taken in, and nothing has acted on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NotModelled {
    /// Each as `Kind.group`.
    pub(crate) kinds: BTreeSet<String>,
    /// The fields of kinds that are otherwise modelled, each as `Kind.path`.
    pub(crate) fields: BTreeSet<String>,
    /// The names of systemd units.
    pub(crate) units: BTreeSet<String>,
    /// Anything else, such as the keys of `install-config.yaml`.
    pub(crate) settings: BTreeSet<String>,
}

impl NotModelled {
    /// A line for each sort that it has.
    pub(crate) fn lines(&self) -> Vec<String> {
        let sorts = [
            ("kinds", &self.kinds),
            ("fields", &self.fields),
            ("units", &self.units),
            ("settings", &self.settings),
        ];
        let line = |(sort, names): (&str, &BTreeSet<String>)| {
            format!(
                "{sort} {}",
                names
                    .iter()
                    .map(String::as_str)
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        };
        sorts
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .map(line)
            .collect()
    }

    fn is_empty(&self) -> bool {
        self.lines().is_empty()
    }
}

/// One reboot of one node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reboot {
    pub(crate) node: String,
    /// In cluster seconds.
    pub(crate) time: f64,
    pub(crate) cause: String,
}

impl RunReport {
    pub(crate) fn fail(&mut self, failure: Failure) {
        self.verdict = match failure.cause {
            Cause::Mistake => Verdict::Invalid,
            Cause::Backend => Verdict::Broken,
            Cause::Interrupt => Verdict::Interrupted,
            _ => Verdict::Failed,
        };
        self.failure = Some(failure);
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ReleaseReport {
    pub(crate) version: String,
    /// The row of the release table.
    pub(crate) row: String,
    pub(crate) quirks: Vec<String>,
    /// Whether it is plain Kubernetes, and not OpenShift.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) plain: bool,
}

impl From<&Release> for ReleaseReport {
    fn from(release: &Release) -> Self {
        let quirks = release.quirks().map(|quirk| quirk.to_string()).collect();
        Self {
            version: release.version().to_owned(),
            row: release.row().to_owned(),
            quirks,
            plain: !release.is_openshift(),
        }
    }
}

impl fmt::Display for ReleaseReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = if self.row == self.version {
            String::new()
        } else {
            format!(" (row {})", self.row)
        };
        let quirks = if self.quirks.is_empty() {
            "no quirks".to_owned()
        } else {
            self.quirks.join(", ")
        };
        match self.plain {
            true => write!(f, "Kubernetes {}: {quirks}", self.version),
            false => write!(f, "{}{row}: {quirks}", self.version),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StepReport {
    pub(crate) title: String,
    pub(crate) site: Site,
    /// In cluster seconds.
    pub(crate) start: f64,
    pub(crate) end: f64,
    pub(crate) passed: bool,
}
