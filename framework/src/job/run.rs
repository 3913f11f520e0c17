//! One run, inside its own process: from the start of its cluster to its report.
//!
//! [`Run::perform`] starts the world and any outside programs, and has the runner play the steps.
//! Beside that it waits for whatever ends a run early: an interrupt, a control plane that dies, or
//! a process that cannot keep virtual time. It then completes the report, redacts it, and writes
//! the run's files.

use std::{
    convert::Infallible,
    io,
    path::{Path, PathBuf},
};

use kubestage_process::{Notice, Supervisor};
use kubestage_sim::Clock;
use parking_lot::Mutex;

use super::{Job, Outcome, files, stuck::Watchdog, time::fallback_note};
use crate::{
    input::Manifest,
    journal::seconds,
    observation::Observer,
    outcome::{self, Cause, Failure, RunReport, Verdict},
    plan::{self, Period, Plan},
    redact::{Redactor, Secrets},
    report::{Timeline, failure_text},
    runner::{self, Runner, Timing},
    scenario::Scenario,
    system::{Interrupt, quoted, say},
    world::{Capture, World, WorldSpec, endpoint::Endpoint, node_kinds, processes::Program},
};

const LINES_SHOWN: usize = 10;
const LONGEST_LINE: usize = 500;

pub(super) struct Run<'a> {
    pub(super) job: &'a Job,
    pub(super) scenario: &'a Scenario,
    /// A folder that the parent removes.
    pub(super) scratch: &'a Path,
    pub(super) outcome: &'a mut Outcome,
}

/// How a run has ended.
pub(super) enum End {
    /// The outcome has its verdict.
    Judged,
    /// One of its processes cannot be kept on virtual time. This is the note that says why.
    NeedsRealTime(String),
}

impl Run<'_> {
    pub(super) async fn perform(mut self, spec: WorldSpec, clock: Clock) -> End {
        let capture = Capture::enter();
        let supervisor = spec
            .cluster
            .processes
            .as_ref()
            .map(|processes| processes.supervisor.clone());
        let (world, programs) = match self.start(spec, clock).await {
            Ok(started) => started,
            Err(failure) => {
                if !Interrupt::happened() {
                    self.outcome.report.fail(*failure);
                }
                return End::Judged;
            }
        };
        let shrinks = self.job.settings.backend.is_real() && !self.scenario.has_lasting_processes();
        let mut runner = Runner::new(
            self.scenario,
            &world,
            if shrinks {
                Timing::Shrunk
            } else {
                Timing::Exact
            },
        );
        let notes = Mutex::default();
        let speed = self.job.settings.speed.filter(|_| supervisor.is_some());
        let pace = async {
            match speed {
                Some(speed) => world.clock.pace(speed).await,
                None => std::future::pending().await,
            }
        };
        let progress = runner.progress.clone();
        // The watchdog ends the process without any clean-up, so it is only for a run that has no
        // processes and no real control plane.
        let watchdog = self
            .job
            .report
            .replayable
            .then(|| self.watchdog(&world, &runner).start());
        let played = tokio::select! {
            biased;
            () = Interrupt::wait() => Err(progress.interrupted(&world.journal, &world.logs)),
            cause = world.control_plane.broken() => Err(Failure::new(Cause::Backend, cause)),
            cause = world.cluster.isolation_refused() => Err(isolation_refused(&cause)),
            notice = collect_notices(supervisor.as_ref(), &notes) => return End::NeedsRealTime(fallback_note(&notice)),
            never = pace => match never {},
            played = self.play(&mut runner, &world, &programs) => played,
        };
        drop(watchdog);
        // Look at the control plane once more. If it has died a moment ago, that may be why a `for`
        // passed or a check failed.
        let played = match world
            .control_plane
            .fault()
            .await
            .filter(|_| !Interrupt::happened())
        {
            Some(cause) => Err(Failure::new(Cause::Backend, cause)),
            None => played,
        };
        let report = &mut self.outcome.report;
        report.steps = progress.steps();
        report.warnings.append(&mut runner.warnings);
        report.notes.extend(notes.into_inner());
        report.notes.extend(world.refused_objects.iter().cloned());
        report.notes.append(&mut runner.notes);
        report.not_modelled = runner::not_modelled(self.scenario, &world);
        conclude(
            report,
            played,
            capture.panics(),
            self.job.settings.strict,
            &world,
        );
        if let Some(failure) = &mut report.failure {
            add_last_lines(failure, &world, &programs);
        }
        if let Err(error) = self.publish(&world) {
            let summary = format!(
                "cannot write to {}: {error}",
                self.job.out.clone().unwrap_or_default().display()
            );
            self.outcome
                .report
                .fail(*Failure::new(Cause::Backend, summary));
        }
        if self.job.settings.pause_on_failure && self.outcome.report.verdict == Verdict::Failed {
            self.pause(&world).await;
        }
        if self.job.settings.backend.is_real() {
            drop((runner, programs));
            if let Err(failure) = world.stop().await
                && self.outcome.report.verdict != Verdict::Broken
            {
                self.outcome.report.fail(*failure);
            }
        }
        End::Judged
    }

    /// The scenario's secrets, or `None` under `--show-secrets`.
    fn secrets(&self) -> Option<Secrets> {
        (!self.job.settings.show_secrets).then(|| Secrets::of_scenario(self.scenario))
    }

    fn redactor(&self, world: &World) -> Redactor {
        self.secrets().map_or_else(Redactor::default, |secrets| {
            secrets.and_of(&world.journal).redactor()
        })
    }

    fn watchdog(&self, world: &World, runner: &Runner) -> Watchdog {
        Watchdog {
            job: self.job.clone(),
            scratch: self.scratch.to_owned(),
            journal: world.journal.clone(),
            logs: world.logs.clone(),
            progress: runner.progress.clone(),
            secrets: self.secrets(),
        }
    }

    /// Where outside programs' logs are until they have been redacted.
    fn logs(&self) -> PathBuf {
        self.scratch.join("logs")
    }

    /// Redacts the report, and adds the timeline and the files that the job asks for.
    fn publish(&mut self, world: &World) -> io::Result<()> {
        let report = &self.outcome.report;
        let says_nothing =
            report.failure.is_none() && report.warnings.is_empty() && report.notes.is_empty();
        if self.job.out.is_none() && says_nothing && self.outcome.plan.is_none() {
            return Ok(());
        }
        self.outcome.report.reboots = runner::reboots(&world.journal);
        let redactor = self.redactor(world);
        redactor.report(&mut self.outcome.report);
        if let Some(plan) = &mut self.outcome.plan {
            plan.redact(&redactor);
        }
        let errors = self
            .outcome
            .report
            .failure
            .iter_mut()
            .flat_map(|failure| &mut failure.component_errors);
        for line in errors.filter(|line| line.len() > LONGEST_LINE) {
            line.truncate(line.floor_char_boundary(LONGEST_LINE));
            line.push('…');
        }
        if self.job.wants_timeline && self.outcome.timeline.is_none() {
            self.outcome.timeline = Some(Timeline::draw(
                &world.journal,
                &self.outcome.report.steps,
                &redactor,
            ));
        }
        if self.job.settings.verify_replay {
            self.outcome.secrets_digest = super::replay::digest_of_secrets(&world.journal);
        }

        let Some(folder) = &self.job.out else {
            return Ok(());
        };
        files::write_trace(&world.journal, &redactor, folder)?;
        files::write_pod_logs(world, &redactor, folder)?;
        files::copy_logs(&self.logs(), &redactor, folder)
    }

    async fn start(&self, spec: WorldSpec, clock: Clock) -> outcome::Result<(World, Vec<Program>)> {
        let world = World::start(spec, clock).await?;
        let logs = self.logs();
        let mut programs = Vec::new();
        let Some(outside) = &world.outside else {
            return Ok((world, programs));
        };
        for spec in self.scenario.outside_programs() {
            let prepared =
                Program::prepare(spec, outside, &world.clock, &self.scenario.directory, &logs);
            let broken = |error| {
                Failure::new(
                    Cause::Backend,
                    format!("cannot set up `{}`: {error}", spec.name),
                )
            };
            programs.push(prepared.map_err(broken)?);
        }
        Ok((world, programs))
    }

    /// Serves the cluster, with its clock stopped, until the user interrupts.
    async fn pause(&self, world: &World) {
        let interrupt = Interrupt::catch();
        let server = world.control_plane.emulated.as_ref();
        let _node_kinds = server.map(|server| node_kinds::serve(server, world.cluster.machines()));
        let kubeconfig = self.scratch.join("kubeconfig");
        let _endpoint =
            match Endpoint::open(world.control_plane.service.clone(), "admin", &kubeconfig) {
                Ok(endpoint) => endpoint,
                Err(error) => return say(format_args!("cannot serve the cluster: {error}")),
            };
        let report = &self.outcome.report;
        let path = quoted(&kubeconfig.display().to_string());
        say(format_args!(
            "PAUSED  {}\n\n{}\n  export KUBECONFIG={path}\n\nCtrl-C ends the run.",
            report.name,
            failure_text(report)
        ));
        interrupt.run_until_cancelled(world.clock.pace(0.0)).await;
    }

    /// Plays the steps, lets them run their course, and reads what that has cost.
    async fn plan(
        &mut self,
        runner: &mut Runner<'_>,
        world: &World,
        programs: &[Program],
    ) -> outcome::Result {
        let period = Period::beginning(world);
        let played = async {
            runner.play().await?;
            plan::follow(world, period.change).await?;
            runner.judge_health(programs).await
        };
        let failure = played.await.err();
        if let Some(failure) = failure
            .clone()
            .filter(|it| [Cause::Mistake, Cause::Backend].contains(&it.cause))
        {
            return Err(failure);
        }
        let plan =
            self.outcome
                .plan
                .insert(Plan::read(world, self.scenario, period, failure.as_deref()));
        let blocked = plan.obstacle().map(|it| {
            Failure::new(
                Cause::Unsettled,
                format!("the change does not complete: {it}"),
            )
        });
        failure.or(blocked).map_or(Ok(()), Err)
    }

    async fn play(
        &mut self,
        runner: &mut Runner<'_>,
        world: &World,
        programs: &[Program],
    ) -> outcome::Result {
        runner.prepare().await?;
        // In a run that starts with `install`, outside programs start once the install is done.
        // Their webhooks are held back until then, as nothing would answer them.
        let mut webhooks: Vec<Vec<Manifest>> = Vec::new();
        for program in programs {
            let manifests = program.manifests().into_iter();
            let (late, early): (Vec<_>, Vec<_>) = manifests
                .partition(|it| self.scenario.installs() && it.object["webhooks"].is_array());
            webhooks.push(late);
            runner.install(&early).await?;
            if !self.scenario.installs() {
                program.start().await?;
            }
        }
        let start_after_install = async {
            if self.scenario.installs() {
                world.cluster.installed().await;
                let mut installer = Runner::new(self.scenario, world, Timing::Exact);
                for (program, webhooks) in programs.iter().zip(webhooks) {
                    program.start().await?;
                    installer.install(&webhooks).await?;
                }
            }
            std::future::pending::<outcome::Result<Infallible>>().await
        };
        let steps = async {
            if self.job.wants_plan {
                return self.plan(runner, world, programs).await;
            }
            let observer = self.job.wants_observation.then(|| Observer::start(world));
            let played = runner.play().await;
            self.outcome.observation = observer.map(|observer| observer.finish(world));
            played?;
            runner.warn_of_unused_images(&self.job.unnamed_images);
            runner.warn_of_unused_mocks();
            runner.warn_of_unknown_actors();
            // Draw the timeline now, as the clean-up would take the pods off its CPU map.
            if self.job.wants_timeline {
                let steps = runner.progress.steps();
                self.outcome.timeline = Some(Timeline::draw(
                    &world.journal,
                    &steps,
                    &self.redactor(world),
                ));
            }
            runner.judge_health(programs).await?;
            runner.clean_up().await
        };
        tokio::select! {
            biased;
            Err(failure) = start_after_install => Err(failure),
            played = steps => played,
        }
    }
}

/// Adds the supervisor's notices to `notes`. It ends with the first notice of something that
/// virtual time cannot go on with.
async fn collect_notices(supervisor: Option<&Supervisor>, notes: &Mutex<Vec<String>>) -> Notice {
    let Some(supervisor) = supervisor else {
        return std::future::pending().await;
    };
    loop {
        match supervisor.next_notice().await {
            notice if notice.needs_real_time() => return notice,
            notice => notes.lock().push(notice.to_string()),
        }
    }
}

fn isolation_refused(cause: &str) -> Box<Failure> {
    let summary = format!(
        "a pod's program is never run without its isolation, which this machine refuses: {cause}"
    );
    let cure = "unprivileged user namespaces\n\
                on Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0\n\
                in Docker: --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
                --security-opt systempaths=unconfined\n\
                a `command` component needs none";
    Box::new(Failure {
        expected: Some(cure.to_owned()),
        ..*Failure::new(Cause::Backend, summary)
    })
}

/// Gives the report its verdict, and a failure what the cluster shows of its causes.
fn conclude(
    report: &mut RunReport,
    played: outcome::Result,
    panics: Vec<String>,
    strict: bool,
    world: &World,
) {
    report.cluster_seconds = seconds(world.clock.elapsed());
    report.writes = world
        .journal
        .entries(None)
        .iter()
        .filter(|entry| entry.is_write())
        .count();
    let mut failure = match (
        played,
        panics.first(),
        report.warnings.first().filter(|_| strict),
    ) {
        // Whatever else failed is likely to have followed from the panic.
        (_, Some(panic), _) => Failure::new(Cause::Panic, format!("a component panicked: {panic}")),
        (Err(failure), ..) => failure,
        (_, _, Some(warning)) => {
            let summary = format!("a likely false pass: {}", warning.message);
            let site = Some(warning.site.clone());
            let expected = format!(
                "no warning; if this is meant, add `waive: [{}]`",
                warning.kind
            );
            let time = report.cluster_seconds;
            report.fail(Failure {
                site,
                expected: Some(expected),
                time,
                ..*Failure::new(Cause::Strict, summary)
            });
            return;
        }
        (Ok(()), None, None) => {
            report.verdict = Verdict::Passed;
            return;
        }
    };
    if failure.time == 0.0 {
        failure.time = report.cluster_seconds;
    }
    if failure.cause != Cause::Mistake {
        let first_step = report.steps.first().map_or(0.0, |step| step.start);
        runner::add_cluster_state(&mut failure, world, first_step);
        runner::add_causes(&mut failure, &world.journal, first_step);
    }
    report.fail(*failure);
}

/// Adds what each outside program printed last, and what each container that has crashed did before
/// that.
fn add_last_lines(failure: &mut Failure, world: &World, programs: &[Program]) {
    let mut containers = world.cluster.machines().programs();
    // The pods of one workload mostly print the same, so keep only the latest crash of each image.
    containers.sort_by_key(|container| {
        (
            container.image.clone(),
            std::cmp::Reverse(container.last_crash),
        )
    });
    containers.dedup_by(|a, b| a.image == b.image);
    let crashed = containers
        .into_iter()
        .map(|container| (container.component, container.last_lines));
    for (name, mut lines) in crashed.chain(
        programs
            .iter()
            .map(|it| (it.spec().name.clone(), it.last_lines())),
    ) {
        lines.dedup();
        let shown = lines[lines.len().saturating_sub(LINES_SHOWN)..].iter();
        let plain = shown.map(|line| anstream::adapter::strip_str(line).to_string());
        failure
            .component_errors
            .extend(plain.map(|line| format!("{name}: {line}")));
    }
}
