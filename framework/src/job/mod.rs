//! Runs a scenario in a process of its own.
//!
//! A fresh process keeps one run's random state from another's, so that a seed decides the run. It
//! also lets a run crash or hang without taking the others with it.
//!
//! The command's process describes a run as a [`Job`]. `process` writes that to a file, starts this
//! program again, and supervises it. In the new process, `worker` reads the job and the scenario,
//! and `run` starts the cluster and plays the steps. The [`Outcome`] goes back through a second
//! file.

mod files;
mod process;
mod replay;
mod run;
mod stuck;
mod time;
mod worker;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use kubestage_cluster::{Quirk, Release};
pub(crate) use process::{execute, execute_all};
use serde::{Deserialize, Serialize};
pub(crate) use worker::serve_if_worker;

use crate::{
    backend::BackendOptions,
    input::{Files, dump::Extract},
    observation::Observation,
    outcome::{ClockKind, RunReport},
    plan::Plan,
    report::{self, Summary, Timeline},
    scenario::Scenario,
    system::quoted,
};

/// How a run goes, whichever scenario it is of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Settings {
    /// The quirks of `--quirk`, which override the release's and the scenario's.
    pub(crate) quirks: BTreeMap<String, bool>,
    pub(crate) strict: bool,
    pub(crate) backend: BackendOptions,
    /// The file of `--with`.
    pub(crate) with: Option<PathBuf>,
    /// At most this many cluster seconds a real second, in a run with processes.
    pub(crate) speed: Option<f64>,
    /// The limit of a run, in real time.
    pub(crate) timeout: Option<Duration>,
    pub(crate) pause_on_failure: bool,
    pub(crate) verify_replay: bool,
    pub(crate) show_secrets: bool,
}

/// One run of one scenario under one seed: all that its process needs to know.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    /// The report as it stands before the run, which names the scenario and the seed.
    pub(crate) report: RunReport,
    pub(crate) file: PathBuf,
    pub(crate) bundled: bool,
    /// The text of `file`, if it is not on the disk.
    pub(crate) text: Option<String>,
    pub(crate) settings: Settings,
    /// Where the clock starts if it cannot start on a fixed date. Both runs of a replay share it.
    pub(crate) made_at: jiff::Timestamp,
    /// Where `trace.jsonl` goes.
    pub(crate) out: Option<PathBuf>,
    /// The scripted images that no step asks for. Only the whole file shows those, and the run
    /// reads just its own variant.
    pub(crate) unnamed_images: Vec<String>,
    /// Where the objects of its dump are.
    pub(crate) dump: Option<Extract>,
    pub(crate) wants_plan: bool,
    pub(crate) wants_timeline: bool,
    pub(crate) wants_observation: bool,
}

/// What a run's process sends back.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) report: RunReport,
    pub(crate) timeline: Option<Timeline>,
    pub(crate) observation: Option<Observation>,
    pub(crate) plan: Option<Plan>,
    /// A hash of the Secrets' values, which the trace hides, so that `--verify-replay` can compare
    /// them too.
    pub(crate) secrets_digest: Vec<u8>,
}

pub(crate) fn summary(outcomes: &[Outcome]) -> Summary {
    Summary::of(outcomes.iter().map(|outcome| &outcome.report))
}

/// Writes the reports of these runs into `folder`. With `name_seeds`, a scenario has a run for each
/// of several seeds.
pub(crate) fn write_reports(
    folder: &Path,
    outcomes: &[Outcome],
    name_seeds: bool,
) -> io::Result<()> {
    let runs = outcomes.iter().map(|it| report::Run {
        report: &it.report,
        timeline: it.timeline.as_ref(),
    });
    report::write_all(folder, &runs.collect::<Vec<_>>(), name_seeds)
}
impl Settings {
    /// `release` with the quirks of the command line.
    pub(crate) fn adjust(&self, release: &Release) -> Release {
        let mut adjusted = release.clone();
        for (name, on) in &self.quirks {
            let quirk: Quirk = name.parse().expect("the command line has checked the name");
            // One command line may run scenarios of both platforms.
            if release.is_openshift() || !quirk.needs_openshift() {
                adjusted = adjusted.with(quirk, *on);
            }
        }
        adjusted
    }
}

impl Job {
    /// A run of `scenario`, under the seed that it names unless `seed` is another.
    pub(crate) fn new(scenario: &Scenario, settings: &Settings, seed: Option<u64>) -> Self {
        let (clock, note) = time::choose(scenario, settings);
        let report = RunReport {
            name: scenario.name.clone(),
            file: scenario.file().display().to_string(),
            description: scenario.description.clone(),
            tags: scenario.tags.clone(),
            seed: seed.or(scenario.seed).unwrap_or(0),
            backend: settings.backend.kind.to_string(),
            release: (&settings.adjust(&scenario.release)).into(),
            replayable: clock == ClockKind::Virtual && !scenario.has_processes(),
            skip_reason: settings.backend.skip_reason(scenario, clock),
            clock,
            warnings: scenario.warnings.clone(),
            notes: note.into_iter().chain(scenario.notes.clone()).collect(),
            ..RunReport::default()
        };
        let mut job = Self {
            report,
            file: scenario.file().to_owned(),
            bundled: matches!(scenario.files, Files::Bundled(_)),
            text: None,
            settings: settings.clone(),
            made_at: jiff::Timestamp::now(),
            out: None,
            unnamed_images: scenario.unnamed_images.clone(),
            dump: scenario.dump.as_ref().and_then(|dump| dump.extract()),
            wants_plan: false,
            wants_timeline: false,
            wants_observation: false,
        };
        job.report.command = job.command();
        job
    }

    /// The command line that runs this job alone.
    fn command(&self) -> String {
        let mut words = Vec::new();
        if !self.bundled {
            // A file whose name starts with a dash would be read as a flag.
            let prefix = if self.report.file.starts_with('-') {
                "./"
            } else {
                ""
            };
            words.push(format!("{prefix}{}", self.report.file));
        }
        words.extend([format!("--filter={}", self.report.name), "--exact".into()]);
        words.extend(["--seed".into(), self.report.seed.to_string()]);
        for (name, on) in &self.settings.quirks {
            words.extend(["--quirk".into(), format!("{name}={on}")]);
        }
        if let Some(path) = &self.settings.with {
            words.push(format!("--with={}", path.display()));
        }
        let switches = [
            ("--strict", self.settings.strict),
            ("--verify-replay", self.settings.verify_replay),
            ("--show-secrets", self.settings.show_secrets),
        ];
        for (flag, is_on) in switches {
            if is_on {
                words.push(flag.into());
            }
        }
        words.extend(self.settings.backend.arguments());
        run_command(&words)
    }
}

/// The command line that gives `words` to this program's `run`.
pub(crate) fn run_command(words: &[String]) -> String {
    // A wrapper, such as a build task, says here how it is called.
    let start = std::env::var("KUBESTAGE_RUN_COMMAND")
        .unwrap_or_else(|_| format!("{} run", quoted(&program_name())));
    words
        .iter()
        .fold(start, |line, word| format!("{line} {}", quoted(word)))
}

fn program_name() -> String {
    let path = std::env::args_os().next().map(PathBuf::from);
    let name = path.as_deref().and_then(Path::file_name);
    name.map_or_else(
        || "kubestage".to_owned(),
        |name| name.to_string_lossy().into_owned(),
    )
}
