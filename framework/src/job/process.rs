//! Starts this program again for each job, and sees that it ends.
//!
//! The job and its outcome pass through files in a temporary folder. At an interrupt or a timeout
//! the worker gets SIGINT, and a minute to clean up. If it dies without an outcome, the failure has
//! the end of its output.

use std::{
    borrow::Cow,
    fs::{self, File},
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    time::{Duration, Instant},
};

use kubestage_sim::Span;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{Job, Outcome, replay};
use crate::{
    backend::{BackendKind, Slot},
    journal::seconds,
    outcome::{Cause, Failure, Verdict},
    redact::{Redactor, Secrets},
    system::{Interrupt, WORKER_VARIABLE},
};

pub(super) const JOB_FILE: &str = "job.json";
pub(super) const OUTCOME_FILE: &str = "outcome.json";
const OUTPUT_FILE: &str = "output.log";

/// A run on virtual time that takes this long is stuck. In real time, each step has its own cap.
const VIRTUAL_TIMEOUT: Duration = Duration::from_secs(120);
/// The limit for a run from a dump, whose cluster may have hundreds of nodes.
const DUMP_TIMEOUT: Duration = Duration::from_secs(3600);
/// How long a worker may take to clean up once it is told to stop.
const GRACE: Duration = Duration::from_secs(60);
/// How often an interrupt and the timeout are looked for.
const POLL: Duration = Duration::from_millis(50);

/// Runs the jobs, so many at once, and gives their outcomes in order. After an interrupt, no more
/// are started.
pub(crate) fn execute_all(
    jobs: &[Job],
    parallel: usize,
    started: impl Fn(&Job) + Sync,
    finished: impl Fn(&Outcome) + Sync,
) -> Vec<Outcome> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut done = Vec::new();
        let mut slot = Slot::default();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(job) = jobs.get(index) else {
                return done;
            };
            if Interrupt::happened() {
                done.push((
                    index,
                    Outcome {
                        report: job.report.clone(),
                        ..Outcome::default()
                    },
                ));
                continue;
            }
            started(job);
            let outcome = execute_in(&mut slot, job);
            finished(&outcome);
            done.push((index, outcome));
        }
    };
    let mut outcomes: Vec<(usize, Outcome)> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..parallel.min(jobs.len()))
            .map(|_| scope.spawn(work))
            .collect();
        threads
            .into_iter()
            .flat_map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    });
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

pub(crate) fn execute(job: &Job) -> Outcome {
    execute_in(&mut Slot::default(), job)
}

fn execute_in(slot: &mut Slot, job: &Job) -> Outcome {
    let mut report = job.report.clone();
    if report.skip_reason.is_some() {
        report.verdict = Verdict::Skipped;
        return Outcome {
            report,
            ..Outcome::default()
        };
    }
    let started = Instant::now();
    let attempt = with_cluster(slot, job).and_then(|job| {
        if job.settings.verify_replay && report.replayable {
            replay::run_twice(&job, once)
        } else {
            once(&job)
        }
    });
    let mut outcome = attempt.unwrap_or_else(|failure| {
        report.fail(*failure);
        Outcome {
            report,
            ..Outcome::default()
        }
    });
    outcome.report.real_seconds = seconds(started.elapsed());
    outcome
}

/// The job, with a cluster from `slot` if it runs on kind.
fn with_cluster<'a>(slot: &mut Slot, job: &'a Job) -> Result<Cow<'a, Job>, Box<Failure>> {
    if job.settings.backend.kind != BackendKind::Kind {
        return Ok(Cow::Borrowed(job));
    }
    let mut job = job.clone();
    match slot.lend(&mut job.settings.backend) {
        Ok(note) => job.report.notes.extend(note),
        Err(_) if Interrupt::happened() => {
            return Err(Failure::new(Cause::Interrupt, "the run was interrupted"));
        }
        Err(error) => return Err(Failure::new(Cause::Backend, error)),
    }
    Ok(Cow::Owned(job))
}

fn once(job: &Job) -> Result<Outcome, Box<Failure>> {
    let broken = |error: io::Error| {
        Failure::new(
            Cause::Backend,
            format!("cannot run the scenario's process: {error}"),
        )
    };
    let folder = tempfile::Builder::new()
        .prefix("kubestage-")
        .tempdir()
        .map_err(broken)?;
    let child = spawn(job, folder.path()).map_err(broken)?;
    let timeout = timeout_of(job);
    let (status, timed_out) = supervise(child, timeout).map_err(broken)?;
    let outcome = fs::read(folder.path().join(OUTCOME_FILE))
        .ok()
        .and_then(|json| serde_json::from_slice(&json).ok());
    let mut failure = match (outcome, timeout.filter(|_| timed_out)) {
        (Some(outcome), None) => return Ok(outcome),
        (Some(outcome), Some(timeout)) => return Ok(stopped(outcome, timeout)),
        (None, Some(timeout)) => overdue(timeout),
        _ if Interrupt::happened() => {
            return Err(Failure::new(Cause::Interrupt, "the run was interrupted"));
        }
        _ if status.code().is_some() => Failure::new(
            Cause::Process,
            format!(
                "the run's process died, with {status}; linked code that calls `exit` must run as a `program`"
            ),
        ),
        _ => Failure::new(
            Cause::Process,
            format!("the run's process died, with {status}"),
        ),
    };
    let output = fs::read(folder.path().join(OUTPUT_FILE));
    // There is no such file if the worker has written to the terminal.
    let output = String::from_utf8_lossy(output.as_deref().unwrap_or(&[]));
    let lines: Vec<&str> = output
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    // The values of the run's Secrets are lost with its process, but tokens can still be recognised
    // by their form.
    let redactor = if job.settings.show_secrets {
        Redactor::default()
    } else {
        Secrets::default().redactor()
    };
    failure.component_errors = lines[lines.len().saturating_sub(10)..]
        .iter()
        .map(|line| redactor.text(line))
        .collect();
    Err(failure)
}

fn timeout_of(job: &Job) -> Option<Duration> {
    if job.settings.timeout.is_some() {
        return job.settings.timeout;
    }
    if !job.report.replayable || job.settings.pause_on_failure {
        return None;
    }
    Some(if job.dump.is_some() {
        DUMP_TIMEOUT
    } else {
        VIRTUAL_TIMEOUT
    })
}
fn overdue(timeout: Duration) -> Box<Failure> {
    Failure::new(
        Cause::Process,
        format!(
            "the run did not end within {} of real time",
            Span::from(timeout)
        ),
    )
}

/// The outcome of a run that was stopped at its timeout. The run took the signal for an interrupt,
/// so the cause is corrected here.
fn stopped(mut outcome: Outcome, timeout: Duration) -> Outcome {
    let report = &mut outcome.report;
    let Failure { cause, summary, .. } = *overdue(timeout);
    let site = report
        .steps
        .last()
        .filter(|step| !step.passed)
        .map(|step| step.site.clone());
    let interruption = report.failure.take().unwrap_or_default();
    report.fail(Failure {
        cause,
        summary,
        site,
        ..interruption
    });
    outcome
}

fn spawn(job: &Job, folder: &Path) -> io::Result<Child> {
    fs::write(folder.join(JOB_FILE), serde_json::to_vec(job)?)?;
    let mut command = Command::new(std::env::current_exe()?);
    // The worker gets a process group of its own. Ctrl-C then reaches it only through this process,
    // and whatever it starts can be killed with it.
    command
        .env(WORKER_VARIABLE, folder)
        .stdin(Stdio::null())
        .process_group(0);
    if !job.settings.pause_on_failure && std::env::var_os("KUBESTAGE_LOG").is_none() {
        let output = File::create(folder.join(OUTPUT_FILE))?;
        command.stdout(output.try_clone()?).stderr(output);
    }
    command.spawn()
}

/// Waits for the worker, and stops it at an interrupt or the timeout. Says whether it was the
/// timeout.
fn supervise(mut child: Child, timeout: Option<Duration>) -> io::Result<(ExitStatus, bool)> {
    let pid = Pid::from_child(&child);
    let started = Instant::now();
    let (end, ended) = mpsc::channel();
    std::thread::Builder::new().spawn(move || end.send(child.wait()))?;
    let mut told_to_stop = None::<Instant>;
    let mut timed_out = false;
    loop {
        if let Ok(status) = ended.recv_timeout(POLL) {
            let _ = kill_process_group(pid, Signal::KILL);
            return Ok((status?, timed_out));
        }
        match told_to_stop {
            Some(since) if since.elapsed() > GRACE => _ = kill_process_group(pid, Signal::KILL),
            Some(_) => {}
            None => {
                timed_out = timeout.is_some_and(|timeout| started.elapsed() > timeout);
                if timed_out || Interrupt::happened() {
                    let _ = kill_process(pid, Signal::INT);
                    told_to_stop = Some(Instant::now());
                }
            }
        }
    }
}
