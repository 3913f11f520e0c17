//! What a run comes to. `report.json` holds these types, so fields may be added but never changed.

use std::{collections::BTreeSet, fmt, process::ExitCode};

use kubestage_cluster::Release;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    input::{Diagnostic, Node, Site},
    scenario::ClockKind,
};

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
    /// Those that were reached.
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
    /// Of kinds that are modelled, each as `Kind.path`.
    pub(crate) fields: BTreeSet<String>,
    /// systemd's.
    pub(crate) units: BTreeSet<String>,
    /// Anything else, such as the keys of `install-config.yaml`.
    pub(crate) settings: BTreeSet<String>,
}

impl NotModelled {
    /// A line for each sort that it has.
    pub(crate) fn lines(&self) -> Vec<String> {
        let sorts =
            [("kinds", &self.kinds), ("fields", &self.fields), ("units", &self.units), ("settings", &self.settings)];
        let line = |(sort, names): (&str, &BTreeSet<String>)| {
            format!("{sort} {}", names.iter().map(String::as_str).collect::<Vec<_>>().join(", "))
        };
        sorts.into_iter().filter(|(_, names)| !names.is_empty()).map(line).collect()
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
        let row = if self.row == self.version { String::new() } else { format!(" (row {})", self.row) };
        let quirks = if self.quirks.is_empty() { "no quirks".to_owned() } else { self.quirks.join(", ") };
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

/// A likely false pass.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Warning {
    pub(crate) kind: WarningKind,
    pub(crate) message: String,
    pub(crate) site: Site,
}

impl Warning {
    pub(crate) fn new(kind: WarningKind, node: &Node, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), site: node.place.site() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {} [{}]", self.site.file, self.site.line, self.message, self.kind)
    }
}

/// A kind of likely false pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WarningKind {
    /// A check passed on the state from before the writes or the fault that it follows.
    AlreadyHeld,
    /// A count held only on the way to another.
    PassingCount,
    /// Nothing with the name, namespace or labels has ever existed.
    NeverExisted,
    /// No object has had a condition of this type, and it looks like a slip.
    UnknownCondition,
    /// A CEL `all` has only had an empty list.
    EmptyAll,
    /// An invariant was broken after the last step, by what the steps had set going.
    BrokenLater,
    /// An object never got the fields that an invariant asks for.
    NeverJudged,
    /// A fault never struck.
    IdleFault,
    /// A component writes one object again and again, and does not stop.
    SlowLoop,
    /// A value, an image, a component or a key has no effect.
    Unused,
    /// A part of a dump could not be read, or does not agree with the fakes.
    Dump,
}

impl fmt::Display for WarningKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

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
        Box::new(Self { cause, summary: summary.to_string(), ..Self::default() })
    }
}

impl From<Diagnostic> for Box<Failure> {
    fn from(mistake: Diagnostic) -> Self {
        let help = mistake.help.map(|help| format!("; {help}")).unwrap_or_default();
        let mut failure = Failure::new(Cause::Mistake, format!("{}{help}", mistake.message));
        failure.site = mistake.place.map(|place| place.site());
        failure
    }
}
