//! What people and CI systems read: the terminal, `report.json`, `junit.xml` and `report.html`.

mod console;
mod cpu_map;
mod html;
mod junit;
mod terminal;
mod timeline;

use std::{fs, io, path::Path};

pub(crate) use console::{Console, failure_text};
use serde::Serialize;
pub(crate) use terminal::{complain, printable, say, warn};
pub(crate) use timeline::Timeline;

use crate::{
    job::Outcome,
    outcome::{Exit, RunReport, Verdict},
};

/// The version of `report.json`.
const FORMAT_VERSION: u32 = 1;

/// How many runs got each verdict.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Summary {
    passed: usize,
    failed: usize,
    skipped: usize,
    invalid: usize,
    broken: usize,
    interrupted: usize,
}

impl Summary {
    pub(crate) fn of(outcomes: &[Outcome]) -> Self {
        let count = |verdict| outcomes.iter().filter(|outcome| outcome.report.verdict == verdict).count();
        Self {
            passed: count(Verdict::Passed),
            failed: count(Verdict::Failed),
            skipped: count(Verdict::Skipped),
            invalid: count(Verdict::Invalid),
            broken: count(Verdict::Broken),
            interrupted: count(Verdict::Interrupted),
        }
    }

    pub(crate) fn exit(self) -> Exit {
        match self {
            Self { interrupted: 1.., .. } => Exit::Interrupted,
            Self { invalid: 1.., .. } => Exit::InvalidInput,
            Self { broken: 1.., .. } => Exit::BackendBroke,
            Self { failed: 1.., .. } => Exit::Failed,
            Self { passed: 1.., .. } => Exit::Passed,
            _ => Exit::NothingRun,
        }
    }
}

impl std::fmt::Display for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} passed, {} failed", self.passed, self.failed)?;
        let others = [
            (self.skipped, "skipped"),
            (self.invalid, "invalid"),
            (self.broken, "broken"),
            (self.interrupted, "stopped"),
        ];
        others.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, word)| write!(f, ", {count} {word}"))
    }
}

#[derive(Serialize)]
struct Report<'a> {
    version: u32,
    summary: Summary,
    runs: Vec<&'a RunReport>,
}

/// Removes the reports of an earlier run, which would be taken for this one's if it never got to write its own.
pub(crate) fn remove_all(folder: &Path) {
    for name in ["report.json", "junit.xml", "report.html"] {
        // If the folder cannot be changed, writing to it says so.
        let _ = fs::remove_file(folder.join(name));
    }
}

/// Writes the three reports into `folder`. With `name_seeds`, a scenario has a run for each of several seeds.
pub(crate) fn write_all(folder: &Path, outcomes: &[Outcome], name_seeds: bool) -> io::Result<()> {
    let runs = outcomes.iter().map(|outcome| &outcome.report).collect();
    let report = Report { version: FORMAT_VERSION, summary: Summary::of(outcomes), runs };
    fs::write(folder.join("report.json"), serde_json::to_string_pretty(&report)? + "\n")?;
    fs::write(folder.join("junit.xml"), junit::render(&report.runs, name_seeds).map_err(io::Error::other)?)?;
    fs::write(folder.join("report.html"), html::render(outcomes)?)
}
