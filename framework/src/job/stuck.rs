//! Reports for a run whose own thread is stuck, as when a linked component blocks or spins.
//!
//! A run that is told to stop normally ends its report by itself. This waits on another thread, and
//! if the run does not answer, writes what the journal and the progress show, and ends the process.

use std::{path::PathBuf, time::Duration};

use kubestage_sim::outside;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Job, Outcome, files, worker::write_outcome};
use crate::{
    journal::{Journal, Logs, seconds},
    redact::{Redactor, Secrets},
    runner::Progress,
    system::Interrupt,
};

const PATIENCE: Duration = Duration::from_secs(2);

/// All that is needed of a run, and can be read from another thread.
pub(super) struct Watchdog {
    pub(super) job: Job,
    pub(super) scratch: PathBuf,
    pub(super) journal: Journal,
    pub(super) logs: Logs,
    pub(super) progress: Progress,
    /// `None` under `--show-secrets`.
    pub(super) secrets: Option<Secrets>,
}

impl Watchdog {
    /// Starts to wait for an interrupt. Dropping the result calls the watchdog off.
    pub(super) fn start(self) -> DropGuard {
        let answered = CancellationToken::new();
        let overdue = answered.clone().run_until_cancelled_owned(async {
            Interrupt::wait().await;
            tokio::time::sleep(PATIENCE).await;
        });
        outside::handle().spawn(async move {
            if overdue.await.is_some() {
                std::process::exit(i32::from(self.report().is_err()));
            }
        });
        answered.drop_guard()
    }

    fn report(self) -> std::io::Result<()> {
        let Self {
            job,
            scratch,
            journal,
            logs,
            progress,
            secrets,
        } = self;
        let mut report = job.report;
        let mut failure = progress.interrupted(&journal, &logs);
        report.cluster_seconds = seconds(journal.end().time);
        failure.time = report.cluster_seconds;
        let cause = "the run's thread is stuck; does a linked component block or spin? Such code must run as a `program`";
        failure.component_errors.push(cause.to_owned());
        report.steps = progress.steps();
        report.fail(*failure);
        let redactor = secrets.map_or_else(Redactor::default, |secrets| {
            secrets.and_of(&journal).redactor()
        });
        redactor.report(&mut report);
        if let Some(folder) = &job.out {
            files::write_trace(&journal, &redactor, folder)?;
        }
        write_outcome(
            &scratch,
            &Outcome {
                report,
                ..Outcome::default()
            },
        )
    }
}
