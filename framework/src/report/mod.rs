//! What people and CI systems read: the terminal, `report.json`, `junit.xml` and `report.html`.
//!
//! All are made from the runs' [`RunReport`]s, which are redacted by then. `console` prints each
//! run as it ends, and [`write_all`] writes the three files when all have ended. The HTML page also
//! has each run's [`Timeline`], which the run's own process draws from its journal.

mod console;
mod cpu_map;
mod html;
mod junit;
mod timeline;

use std::{fs, io, path::Path};

pub(crate) use console::{Console, failure_text};
use serde::Serialize;
pub(crate) use timeline::Timeline;

use crate::outcome::{Exit, RunReport, Verdict};

/// The version of `report.json`.
const FORMAT_VERSION: u32 = 1;

/// What the reports have of one run.
pub(crate) struct Run<'a> {
    pub(crate) report: &'a RunReport,
    pub(crate) timeline: Option<&'a Timeline>,
}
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
    pub(crate) fn of<'a>(runs: impl Iterator<Item = &'a RunReport> + Clone) -> Self {
        let count = |verdict| runs.clone().filter(|run| run.verdict == verdict).count();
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
            Self {
                interrupted: 1.., ..
            } => Exit::Interrupted,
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
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, word)| write!(f, ", {count} {word}"))
    }
}

#[derive(Serialize)]
struct Report<'a> {
    version: u32,
    summary: Summary,
    runs: Vec<&'a RunReport>,
}

/// Removes the reports of an earlier run, which would be taken for this one's if it never got to
/// write its own.
pub(crate) fn remove_all(folder: &Path) {
    for name in ["report.json", "junit.xml", "report.html"] {
        // If the folder cannot be changed, writing to it says so.
        let _ = fs::remove_file(folder.join(name));
    }
}

/// Writes the three reports into `folder`. With `name_seeds`, a scenario has a run for each of
/// several seeds.
pub(crate) fn write_all(folder: &Path, runs: &[Run<'_>], name_seeds: bool) -> io::Result<()> {
    let reports = runs.iter().map(|run| run.report);
    let summary = Summary::of(reports.clone());
    let report = Report {
        version: FORMAT_VERSION,
        summary,
        runs: reports.collect(),
    };
    fs::write(
        folder.join("report.json"),
        serde_json::to_string_pretty(&report)? + "\n",
    )?;
    fs::write(
        folder.join("junit.xml"),
        junit::render(&report.runs, name_seeds).map_err(io::Error::other)?,
    )?;
    fs::write(folder.join("report.html"), html::render(runs, summary)?)
}
