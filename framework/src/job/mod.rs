//! One run as a message to a process of its own, which is what makes a seed decide it and lets it fail alone.

mod files;
mod interrupt;
mod process;
mod replay;
mod run;
mod stuck;
mod time;
mod worker;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

pub(crate) use interrupt::Interrupt;
use kubestage_cluster::{Quirk, Release};
pub(crate) use process::{WORKER_VARIABLE, execute, execute_all};
use serde::{Deserialize, Serialize};
pub(crate) use worker::serve_if_worker;

use crate::{
    backend::BackendOptions,
    dump::Extract,
    explore::Observation,
    input::Files,
    outcome::RunReport,
    plan::Plan,
    report::Timeline,
    scenario::{ClockKind, Scenario},
};

/// How a run goes, whichever scenario it is of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Settings {
    /// Over the release's and the scenario's.
    pub(crate) quirks: BTreeMap<String, bool>,
    pub(crate) strict: bool,
    pub(crate) backend: BackendOptions,
    /// The file of `--with`.
    pub(crate) with: Option<PathBuf>,
    /// At most this many cluster seconds a real second, in a run with processes.
    pub(crate) speed: Option<f64>,
    /// In real time.
    pub(crate) timeout: Option<Duration>,
    pub(crate) pause_on_failure: bool,
    pub(crate) verify_replay: bool,
    pub(crate) show_secrets: bool,
}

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
    /// The scenario's, which only the whole file shows.
    pub(crate) unnamed_images: Vec<String>,
    /// Where the objects of its dump are.
    pub(crate) dump: Option<Extract>,
    pub(crate) wants_plan: bool,
    pub(crate) wants_timeline: bool,
    pub(crate) wants_observation: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) report: RunReport,
    pub(crate) timeline: Option<Timeline>,
    pub(crate) observation: Option<Observation>,
    pub(crate) plan: Option<Plan>,
    /// Stands for the Secrets' values, which the trace hides, so that `--verify-replay` can compare them too.
    pub(crate) secrets_digest: Vec<u8>,
}

impl Settings {
    /// `release` with the quirks of the command line.
    pub(crate) fn adjust(&self, release: &Release) -> Release {
        let switched = self.quirks.iter().filter_map(|(name, on)| Some((name.parse().ok()?, *on)));
        // One command line may run scenarios of both platforms.
        let switched = switched.filter(|(quirk, _): &(Quirk, bool)| release.is_openshift() || !quirk.needs_openshift());
        switched.fold(release.clone(), |release, (quirk, on)| release.with(quirk, on))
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
        let file = if self.report.file.starts_with('-') {
            format!("./{}", self.report.file)
        } else {
            self.report.file.clone()
        };
        let mut words: Vec<String> = (!self.bundled).then_some(file).into_iter().collect();
        words.extend([
            format!("--filter={}", self.report.name),
            "--exact".into(),
            "--seed".into(),
            self.report.seed.to_string(),
        ]);
        words.extend(self.settings.quirks.iter().flat_map(|(name, on)| ["--quirk".into(), format!("{name}={on}")]));
        words.extend(self.settings.with.iter().map(|path| format!("--with={}", path.display())));
        words.extend(self.settings.strict.then(|| "--strict".into()));
        words.extend(self.settings.verify_replay.then(|| "--verify-replay".into()));
        words.extend(self.settings.show_secrets.then(|| "--show-secrets".into()));
        words.extend(self.settings.backend.arguments());
        run_command(&words)
    }
}

/// The command line that gives `words` to this program's `run`.
pub(crate) fn run_command(words: &[String]) -> String {
    let program = std::env::args_os()
        .next()
        .and_then(|path| PathBuf::from(path).file_name().map(|name| name.to_string_lossy().into_owned()));
    // A wrapper, such as a build task, says how it is called.
    let start = std::env::var("KUBESTAGE_RUN_COMMAND")
        .unwrap_or_else(|_| format!("{} run", quoted(&program.unwrap_or_default())));
    words.iter().fold(start, |line, word| format!("{line} {}", quoted(word)))
}

/// `word` as a POSIX shell reads it back.
pub(crate) fn quoted(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:@,+".contains(c));
    if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
