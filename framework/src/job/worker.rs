//! The process of one run.

use std::{
    fs::{self, File},
    io::{self, BufWriter},
    path::Path,
    sync::Arc,
};

use kubestage_cluster::{ClusterConfig, ManifestFile};
use kubestage_sim::{Clock, Seed, Simulation};

use super::{
    Interrupt, Job, Outcome,
    process::{JOB_FILE, OUTCOME_FILE, WORKER_VARIABLE},
    quoted,
};
use crate::{
    Stage,
    endpoint::Endpoint,
    explore::Observer,
    input::{Diagnostic, Files, Manifest, Source},
    journal::seconds,
    outcome::{Cause, Exit, Failure, RunReport, Verdict},
    programs::Program,
    report::{Timeline, failure_text, say},
    runner::{self, Runner, Timing},
    scenario::{self, Scenario},
    world::{Scene, World, WorldSpec},
};

pub(super) const TRACE_FILE: &str = "trace.jsonl";
/// Cluster seconds a real second, with outside programs.
const DEFAULT_SPEED: f64 = 50.0;

/// If this process was started for a job, does it.
pub(crate) fn serve_if_worker(stage: &Stage) -> Option<Exit> {
    let folder = std::env::var_os(WORKER_VARIABLE)?;
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM));
    Some(serve(stage, folder.as_ref()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            Exit::BackendBroke
        },
        |()| Exit::Passed,
    ))
}

fn serve(stage: &Stage, folder: &Path) -> io::Result<()> {
    let job: Job = serde_json::from_slice(&fs::read(folder.join(JOB_FILE))?)?;
    let mut outcome = Outcome { report: job.report.clone(), ..Outcome::default() };
    let mut has_programs = false;
    match load(stage, &job, folder) {
        Ok((scenario, spec))
            if let Some(reason) = job.settings.backend.late_skip_reason(&scenario, &spec.cluster.components) =>
        {
            (outcome.report.verdict, outcome.report.skip_reason) = (Verdict::Skipped, Some(reason));
        }
        Ok((scenario, spec)) => {
            has_programs = scenario.outside_programs().next().is_some();
            let run =
                Run { job: &job, scenario: &scenario, scratch: folder, programs: Vec::new(), outcome: &mut outcome };
            if job.settings.backend.is_real() {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                runtime.block_on(Box::pin(run.perform(spec, Clock::real())));
            } else if has_programs {
                // They read the real clock, so the cluster's had better start near it.
                Simulation::new(spec.seed).starting_at(jiff::Timestamp::now()).run(|clock| run.perform(spec, clock));
            } else {
                Simulation::new(spec.seed).run(|clock| run.perform(spec, clock));
            }
        }
        Err(mistake) => outcome.report.fail(*Box::<Failure>::from(mistake)),
    }
    fs::write(folder.join(OUTCOME_FILE), serde_json::to_vec(&outcome)?)?;
    if has_programs {
        // Ends whatever they started, and this process, even if the parent is no longer there to do it.
        rustix::process::kill_current_process_group(rustix::process::Signal::KILL)?;
    }
    Ok(())
}

fn load(stage: &Stage, job: &Job, scratch: &Path) -> Result<(Scenario, WorldSpec), Diagnostic> {
    let files = if job.bundled { Files::Bundled(stage.bundle.clone()) } else { Files::Disk };
    let scenarios = match job.text.clone() {
        Some(text) => scenario::read_source(&Arc::new(Source { path: job.file.clone(), text }), true, &files),
        None => scenario::read(&job.file, true, &files),
    }?;
    let found = scenarios.into_iter().find(|scenario| scenario.name == job.report.name);
    let scenario =
        found.ok_or_else(|| Diagnostic::new(format!("{} has changed since it was read", job.report.file)))?;
    let mut cluster = ClusterConfig::default();
    cluster.release = job.settings.adjust(&scenario.release);
    cluster.nodes.clone_from(&scenario.nodes);
    cluster.images.clone_from(&scenario.images);
    cluster.day0 = scenario.day0.iter().map(day0_file).collect();
    for used in &scenario.components {
        cluster.components.extend(used.resolve(&stage.components)?);
    }
    let (backend, seed) = (job.settings.backend.clone(), Seed::new(job.report.seed));
    let spec =
        WorldSpec { backend, cluster, seed, mocks: scenario.mocks.clone(), record: true, scratch: scratch.into() };
    Ok((scenario, spec))
}

fn day0_file(manifest: &Manifest) -> ManifestFile {
    let made_up = || format!("{}_{}.yaml", manifest.field("/kind").to_lowercase(), manifest.field("/metadata/name"));
    ManifestFile::new(manifest.file.clone().unwrap_or_else(made_up), manifest.object.to_string())
}

struct Run<'a> {
    job: &'a Job,
    scenario: &'a Scenario,
    /// A folder that the parent removes.
    scratch: &'a Path,
    programs: Vec<Program>,
    outcome: &'a mut Outcome,
}

impl Run<'_> {
    async fn perform(mut self, spec: WorldSpec, clock: Clock) {
        let scene = Scene::enter();
        // A run on virtual time leaves nothing behind, so a signal may simply end it.
        if !self.job.report.replayable {
            Interrupt::catch();
        }
        let world = match World::start(spec, clock).await {
            Ok(world) => world,
            Err(_) if Interrupt::happened() => return,
            Err(failure) => return self.outcome.report.fail(*failure),
        };
        let timing = match self.job.report.replayable {
            _ if self.job.settings.backend.is_real() => Timing::Real,
            true => Timing::Virtual,
            false => Timing::Paced(self.job.settings.speed.unwrap_or(DEFAULT_SPEED)),
        };
        let mut runner = Runner::new(self.scenario, &world, timing);
        let played = tokio::select! {
            biased;
            () = Interrupt::wait() => Err(Failure::new(Cause::Interrupt, "the run was interrupted")),
            played = self.play(&mut runner, &world, timing) => played,
        };
        let report = &mut self.outcome.report;
        (report.steps, report.warnings) = (std::mem::take(&mut runner.steps), std::mem::take(&mut runner.warnings));
        conclude(report, played, scene.panics(), self.job.settings.strict, &world);
        if let Some(failure) = &mut report.failure {
            failure.component_errors.extend(self.programs.iter().flat_map(Program::last_lines));
        }
        if self.job.wants_timeline && self.outcome.timeline.is_none() {
            self.outcome.timeline = Some(Timeline::draw(&world.journal, &self.outcome.report.steps));
        }
        if let Some(folder) = &self.job.out
            && let Err(error) = write_trace(&world, folder)
        {
            self.outcome
                .report
                .fail(*Failure::new(Cause::Backend, format!("cannot write to {}: {error}", folder.display())));
        }
        if self.job.settings.pause_on_failure && self.outcome.report.verdict == Verdict::Failed {
            self.pause(&world).await;
        }
        if self.job.settings.backend.is_real() {
            drop((runner, self.programs));
            if let Err(failure) = world.stop().await {
                self.outcome.report.fail(*failure);
            }
        }
    }

    /// Serves the cluster, with its clock stopped, until the user interrupts.
    async fn pause(&self, world: &World) {
        let (interrupt, kubeconfig) = (Interrupt::catch(), self.scratch.join("kubeconfig"));
        let _endpoint = match Endpoint::open(world.control_plane.service.clone(), "admin", &kubeconfig) {
            Ok(endpoint) => endpoint,
            Err(error) => return say(format_args!("cannot serve the cluster: {error}")),
        };
        let (report, path) = (&self.outcome.report, quoted(&kubeconfig.display().to_string()));
        say(format_args!(
            "PAUSED  {}\n\n{}\n  export KUBECONFIG={path}\n\nCtrl-C ends the run.",
            report.name,
            failure_text(report)
        ));
        interrupt.run_until_cancelled(world.clock.pace(0.0)).await;
    }

    async fn play(&mut self, runner: &mut Runner<'_>, world: &World, timing: Timing) -> runner::Result {
        runner.prepare().await?;
        let Timing::Paced(speed) = timing else { return self.play_prepared(runner, world).await };
        tokio::select! {
            biased;
            never = world.clock.pace(speed) => match never {},
            played = self.play_prepared(runner, world) => played,
        }
    }

    async fn play_prepared(&mut self, runner: &mut Runner<'_>, world: &World) -> runner::Result {
        for spec in self.scenario.outside_programs() {
            let prepared = Program::prepare(spec, world, self.scratch, self.job.out.as_deref().unwrap_or(self.scratch));
            let program = prepared
                .map_err(|error| Failure::new(Cause::Backend, format!("cannot set up `{}`: {error}", spec.name)))?;
            runner.install(&spec.node, program.manifests()).await?;
            self.programs.push_mut(program).start(&world.transport).await?;
        }
        let observer = self.job.wants_observation.then(|| Observer::start(world));
        let played = runner.play().await;
        self.outcome.observation = observer.map(|observer| observer.finish(world));
        played?;
        // The clean-up would take the pods off the CPU map.
        self.outcome.timeline = self.job.wants_timeline.then(|| Timeline::draw(&world.journal, &runner.steps));
        runner.clean_up().await
    }
}

fn conclude(report: &mut RunReport, played: runner::Result, panics: Vec<String>, strict: bool, world: &World) {
    report.cluster_seconds = seconds(world.clock.elapsed());
    report.writes = world.journal.entries(None).iter().filter(|entry| entry.is_write()).count();
    let mut failure = match (played, panics.first(), report.warnings.first().filter(|_| strict)) {
        // Whatever else failed is likely to have followed from the panic.
        (_, Some(panic), _) => Failure::new(Cause::Panic, format!("a component panicked: {panic}")),
        (Err(failure), ..) => failure,
        (_, _, Some(warning)) => {
            let summary = format!("a likely false pass: {}", warning.message);
            let site = Some(warning.site.clone());
            return report.fail(Failure {
                site,
                time: report.cluster_seconds,
                ..*Failure::new(Cause::Strict, summary)
            });
        }
        _ => return report.verdict = Verdict::Passed,
    };
    if failure.time == 0.0 {
        failure.time = report.cluster_seconds;
    }
    if failure.cause != Cause::Mistake {
        runner::add_surroundings(&mut failure, world, report.steps.first().map_or(0.0, |step| step.start));
    }
    report.fail(*failure);
}

fn write_trace(world: &World, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    world.journal.write_trace(BufWriter::new(File::create(folder.join(TRACE_FILE))?))
}
