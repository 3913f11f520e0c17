//! The start of a run's own process.
//!
//! The program finds by an environment variable that it is a worker. It reads its job, compiles the
//! scenario again, and starts a runtime with the right clock. If a process of the run turns out not
//! to keep virtual time, the run starts over in real time.

use std::{fs, io, path::Path, sync::Arc};

use kubestage_cluster::{ClusterConfig, ManifestFile, Processes};
use kubestage_process::Supervisor;
use kubestage_sim::{Clock, Seed, linked};

use super::{
    Job, Outcome,
    process::{JOB_FILE, OUTCOME_FILE},
    run::{End, Run},
    time::fallback_note,
};
use crate::{
    input::{Diagnostic, Files, Manifest, Source},
    outcome::{ClockKind, Exit, Failure, Verdict},
    redact::Redactor,
    scenario::{self, Registry, Scenario, Software},
    system::{Interrupt, WORKER_VARIABLE},
    world::{self, WorldSpec},
};

/// If this process was started for a job, does it.
pub(crate) fn serve_if_worker(registry: &Registry) -> Option<Exit> {
    let folder = std::env::var_os(WORKER_VARIABLE)?;
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::INT));
    match serve(registry, folder.as_ref()) {
        Ok(()) => Some(Exit::Passed),
        Err(error) => {
            eprintln!("error: {error}");
            Some(Exit::BackendBroke)
        }
    }
}

fn serve(registry: &Registry, folder: &Path) -> io::Result<()> {
    let mut job: Job = serde_json::from_slice(&fs::read(folder.join(JOB_FILE))?)?;
    // A run that is told to stop still says how far it has come.
    if job.settings.backend.is_real() {
        // It has a control plane to clean up, whichever signal ends it.
        Interrupt::catch();
    } else {
        Interrupt::catch_sigint();
        linked::allow_signals();
    }
    // While this is kept, compiling the scenario finds the dump here, and does not read it again.
    let _dump = job
        .dump
        .as_ref()
        .and_then(crate::input::dump::Extract::load);
    loop {
        let mut outcome = Outcome {
            report: job.report.clone(),
            ..Outcome::default()
        };
        match attempt(registry, &job, folder, &mut outcome)? {
            End::Judged => return write_outcome(folder, &outcome),
            End::NeedsRealTime(note) => {
                job.report.clock = ClockKind::Real;
                job.report.notes.push(note);
            }
        }
    }
}

pub(super) fn write_outcome(folder: &Path, outcome: &Outcome) -> io::Result<()> {
    fs::write(folder.join(OUTCOME_FILE), serde_json::to_vec(outcome)?)
}

fn attempt(
    registry: &Registry,
    job: &Job,
    scratch: &Path,
    outcome: &mut Outcome,
) -> io::Result<End> {
    let (scenario, mut spec) = match load(registry, job, scratch) {
        Ok(loaded) => loaded,
        Err(mistake) => {
            outcome
                .report
                .fail(*Box::<Failure>::from(Redactor::mistake(&mistake)));
            return Ok(End::Judged);
        }
    };
    if let Some(reason) = job
        .settings
        .backend
        .late_skip_reason(&scenario, &spec.cluster.components)
    {
        outcome.report.verdict = Verdict::Skipped;
        outcome.report.skip_reason = Some(reason);
        return Ok(End::Judged);
    }
    let mut simulation = world::simulation(spec.seed, job.made_at);
    if let Some(taken_at) = scenario
        .dump
        .as_ref()
        .and_then(|dump| dump.snapshot.taken_at())
    {
        // Start the clock when the dump was taken. Its objects are then as old as they were, and no
        // CronJob has missed a run.
        simulation = simulation.starting_at(taken_at);
    }
    let run = Run {
        job,
        scenario: &scenario,
        scratch,
        outcome,
    };
    if !scenario.has_processes() {
        return match job.report.clock {
            ClockKind::Virtual => Ok(simulation.run(|clock| run.perform(spec, clock))),
            ClockKind::Real => in_real_time(run, spec),
        };
    }

    let files = tempfile::tempdir_in(scratch)?;
    // Start the clock now, as the certificates and files that programs bring along have today's
    // dates.
    let now = jiff::Timestamp::now();
    let supervisor = match job.report.clock {
        ClockKind::Real => Supervisor::on_real_time(),
        ClockKind::Virtual => match Supervisor::on_virtual_time(now.into(), files.path()) {
            Ok(supervisor) => supervisor,
            Err(refusal) => return Ok(End::NeedsRealTime(fallback_note(&refusal))),
        },
    };
    let processes = Processes::new(
        supervisor.clone(),
        files.path().to_owned(),
        scenario.directory.clone(),
    );
    spec.cluster.processes = Some(processes);
    let end = match job.report.clock {
        ClockKind::Real => in_real_time(run, spec),
        ClockKind::Virtual => Ok(simulation.starting_at(now).run_with(
            |runtime| supervisor.attach_after(runtime, linked::serve_pending_io),
            |clock| run.perform(spec, clock),
        )),
    };
    supervisor.finish();
    end
}

fn in_real_time(run: Run<'_>, spec: WorldSpec) -> io::Result<End> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    Ok(runtime.block_on(Box::pin(run.perform(spec, Clock::real()))))
}

fn load(
    registry: &Registry,
    job: &Job,
    scratch: &Path,
) -> Result<(Scenario, WorldSpec), Diagnostic> {
    let files = if job.bundled {
        Files::Bundled(registry.bundle.clone())
    } else {
        Files::Disk
    };
    let source = match job.text.clone() {
        Some(text) => Arc::new(Source {
            path: job.file.clone(),
            text,
        }),
        None => files.read(&job.file)?,
    };
    let found = scenario::read_run(&source, &job.report.name, &files)?;
    let mut scenario = found.ok_or_else(|| {
        Diagnostic::new(format!("{} has changed since it was read", job.report.file))
    })?;
    if let Some(path) = &job.settings.with {
        scenario.replace_software(&Software::read(path)?);
    }
    let mut cluster = ClusterConfig::default();
    cluster.release = job.settings.adjust(&scenario.release);
    cluster.nodes.clone_from(&scenario.nodes);
    cluster.snapshot = scenario.dump.as_ref().map(|dump| dump.snapshot.clone());
    cluster.images = scenario
        .images
        .iter()
        .map(|(name, image)| (name.clone(), image.behaviour.clone()))
        .collect();
    cluster.day0 = scenario.day0.iter().map(day0_file).collect();
    cluster.site = scenario.site(&registry.components)?;
    cluster.own_watches = scenario
        .steps
        .iter()
        .filter_map(|step| step.action.watcher_under_fault())
        .collect();
    for used in &scenario.components {
        cluster
            .components
            .extend(used.resolve(&registry.components)?);
    }
    let spec = WorldSpec {
        backend: job.settings.backend.clone(),
        cluster,
        seed: Seed::new(job.report.seed),
        mocks: scenario.mocks.clone(),
        record: true,
        sends_every_renewal: scenario.looks_at_node_leases(),
        scratch: scratch.into(),
    };
    Ok((scenario, spec))
}

fn day0_file(manifest: &Manifest) -> ManifestFile {
    let made_up = || {
        format!(
            "{}_{}.yaml",
            manifest.field("/kind").to_lowercase(),
            manifest.field("/metadata/name")
        )
    };
    ManifestFile::new(
        manifest.file.clone().unwrap_or_else(made_up),
        manifest.object.to_string(),
    )
}
