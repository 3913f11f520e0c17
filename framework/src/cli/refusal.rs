//! A command that ends before it has run anything, and the reports that say so.
//!
//! A CI system reads `junit.xml` whatever the exit code was. So each mistake becomes a run of its
//! own in the reports.

use std::{collections::BTreeMap, fs, path::Path};

use crate::{
    input::Diagnostic,
    job::{self, Outcome},
    outcome::{Cause, Exit, Failure, RunReport},
    redact::Redactor,
    report,
    system::{complain, printable},
};

/// Why a command does not go on.
pub(crate) struct Refusal {
    pub(crate) exit: Exit,
    pub(crate) mistakes: Vec<Diagnostic>,
}

impl From<Diagnostic> for Refusal {
    fn from(mistake: Diagnostic) -> Self {
        Self {
            exit: Exit::InvalidInput,
            mistakes: vec![mistake],
        }
    }
}

impl Refusal {
    pub(crate) fn new(exit: Exit, cause: impl std::fmt::Display) -> Self {
        Self {
            exit,
            mistakes: vec![Diagnostic::new(cause)],
        }
    }

    pub(crate) fn print(self) -> Exit {
        for mistake in &self.mistakes {
            complain(&format!(
                "{}\n",
                Redactor::mistake(mistake).rewritten(printable).styled()
            ));
        }
        self.exit
    }

    /// Writes the reports into `folder`. If that fails, nothing is said, as the refusal itself is
    /// what the user must see.
    pub(super) fn write_reports(&self, folder: &Path) {
        let mut in_file: BTreeMap<String, usize> = BTreeMap::new();
        let outcome = |mistake: &Diagnostic| {
            let mut failure = Box::<Failure>::from(Redactor::mistake(mistake));
            failure.cause = if self.exit == Exit::BackendBroke {
                Cause::Backend
            } else {
                Cause::Mistake
            };
            let file = failure
                .site
                .as_ref()
                .map(|site| site.file.clone())
                .unwrap_or_default();
            let number = in_file
                .entry(file.clone())
                .and_modify(|count| *count += 1)
                .or_insert(1);
            let subject = if file.is_empty() {
                "the command"
            } else {
                &file
            };
            let name = if *number == 1 {
                subject.to_owned()
            } else {
                format!("{subject} ({number})")
            };
            let mut report = RunReport {
                name,
                file,
                ..RunReport::default()
            };
            report.fail(*failure);
            Outcome {
                report,
                ..Outcome::default()
            }
        };
        let outcomes: Vec<Outcome> = self.mistakes.iter().map(outcome).collect();
        report::remove_all(folder);
        let _ =
            fs::create_dir_all(folder).and_then(|()| job::write_reports(folder, &outcomes, false));
    }
}
