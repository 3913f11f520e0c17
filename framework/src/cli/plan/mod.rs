//! `kubestage plan`: plays a change on a cluster, and tells what it costs.
//!
//! The command writes a scenario that only applies the change (`document`), and runs it like any
//! other job. The run sends a [`Plan`] back, which is printed with some `advice`, and may be saved
//! as a scenario.

mod advice;
mod document;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use advice::IdleComponents;
use document::Document;
use kubestage_cluster::{Release, Topology};
use kubestage_sim::Span;
use serde_json::json;

use super::{Done, Refusal, prepare_folder};
use crate::{
    input::{Diagnostic, Files, Source, dump::Dump},
    job::{self, Job, Outcome, Settings},
    outcome::Exit,
    plan::Plan,
    report::{self, failure_text},
    scenario::{self, Registry, Scenario, Software, Validator},
    system::{Interrupt, complain, printable, quoted, say, warn},
};

/// What the run's report calls the scenario's file, which is on no disk.
const FILE: &str = "the command line";

#[derive(clap::Args)]
pub(crate) struct Command {
    /// A must-gather, a folder of `oc adm inspect`, the output of `kubectl get -o yaml`, or an
    /// archive of one
    #[arg(long, value_name = "PATH", conflicts_with_all = ["topology", "release", "kubernetes"])]
    from: Option<PathBuf>,
    /// The change: files, folders or kustomizations to apply
    #[arg(short = 'f', long = "filename", value_name = "CHANGE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Update the cluster to this release, after the files
    #[arg(long, value_name = "RELEASE")]
    upgrade: Option<Release>,
    /// Update although the preconditions fail
    #[arg(long, requires = "upgrade")]
    force: bool,
    /// Without a dump, the machines: sno, compact or standard [default: standard]
    #[arg(long)]
    topology: Option<Topology>,
    /// Without a dump, the OpenShift release [default: the newest]
    #[arg(long)]
    release: Option<Release>,
    /// Without a dump, plain Kubernetes of this version
    #[arg(long, value_name = "VERSION", value_parser = Release::plain, conflicts_with = "release")]
    kubernetes: Option<Release>,
    /// Run a registered component; may be repeated
    #[arg(long = "component", value_name = "NAME")]
    components: Vec<String>,
    /// Run the `components` and `images` of this file
    #[arg(long, value_name = "FILE")]
    with: Option<PathBuf>,
    /// How long a machine takes to boot [default: 1m]
    #[arg(long, value_name = "DURATION")]
    boot: Option<Span>,
    /// Decides between orders of events that are equally likely
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
    /// Write plan.json, and the run's reports with the timeline, here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write the plan as a scenario
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Do not redact Secrets' values, tokens, and the keys in MachineConfigs
    #[arg(long)]
    show_secrets: bool,
}

fn mistake(cause: impl std::fmt::Display) -> Refusal {
    Refusal::from(Diagnostic::new(cause))
}

impl Command {
    pub(crate) fn run(&self, registry: &Registry) -> Done {
        if let Some(folder) = &self.out {
            report::remove_all(folder);
            // If the folder cannot be changed, preparing it says so.
            let _ = fs::remove_file(folder.join("plan.json"));
        }
        self.check_paths()?;
        let dump = self.from.as_deref().map(Dump::load).transpose()?;
        let document = self.document(dump.as_deref()).map_err(without_place)?;
        let text = format!("{:#}", document.to_run());
        let mut scenario = compile(&text).map_err(without_place)?;
        let mut validator = Validator::new(&registry.components, false);
        validator.reads_objects = true;
        let idle = IdleComponents::find(registry, &scenario);
        if let Err(mistakes) = validator.validate(&mut scenario) {
            if let Some(dump) = &dump {
                warn_of_gaps(dump);
            }
            let explained = mistakes
                .into_iter()
                .map(|mistake| idle.explain(mistake, &scenario));
            return Err(Refusal {
                exit: Exit::InvalidInput,
                mistakes: explained.map(without_place).collect(),
            });
        }
        for executable in scenario.executables() {
            executable.check().map_err(without_place)?;
        }
        self.out.as_deref().map_or(Ok(()), prepare_folder)?;

        Interrupt::catch();
        let mut outcome = job::execute(&self.job(&scenario, text));
        let plan = outcome.plan.take();
        let exit = job::summary(std::slice::from_ref(&outcome)).exit();
        let Some(mut plan) = plan else {
            self.write_reports(outcome, None)?;
            return Ok(exit);
        };
        plan.warnings.extend(idle.warnings(&plan));
        plan.warnings.extend(advice::skipped_minor(
            &scenario.release,
            self.upgrade.as_ref(),
        ));
        plan.warnings.iter().for_each(warn);
        if self.json {
            say(format_args!("{:#}", json!(plan)))
        } else {
            say(&plan)
        }
        self.write_reports(outcome, Some(&plan))?;
        self.save(&document, &plan)?;
        Ok(exit)
    }

    fn check_paths(&self) -> Result<(), Refusal> {
        for file in &self.files {
            file.metadata()
                .map_err(|error| mistake(format!("cannot read {}: {error}", file.display())))?;
        }
        let is_input = |save: &&PathBuf| {
            let mut inputs = self.files.iter().chain(&self.from).chain(&self.with);
            save.canonicalize().is_ok_and(|save| {
                inputs.any(|input| input.canonicalize().is_ok_and(|it| it == save))
            })
        };
        match self.save.as_ref().filter(is_input) {
            Some(save) => Err(mistake(format!(
                "--save would overwrite {}, which the plan reads",
                save.display()
            ))),
            None => Ok(()),
        }
    }

    fn document(&self, dump: Option<&Dump>) -> Result<Document, Diagnostic> {
        let mut document = Document {
            from: self.from.clone(),
            files: self.files.clone(),
            seed: self.seed,
            ..Document::default()
        };
        let release = self
            .kubernetes
            .clone()
            .or(self.release.clone())
            .unwrap_or_default();
        let platform = if release.is_openshift() {
            "release"
        } else {
            "kubernetes"
        };
        if dump.is_none() {
            document
                .cluster
                .insert(platform.to_owned(), release.version().into());
            document.cluster.insert(
                "topology".to_owned(),
                json!(self.topology.unwrap_or_default()),
            );
        }
        if let Some(boot) = self.boot {
            document
                .cluster
                .insert("boot".to_owned(), boot.to_string().into());
        }
        document.upgrade = self
            .upgrade
            .as_ref()
            .map(|to| json!({"to": to.version(), "force": self.force}));

        let software = self.with.as_deref().map(Software::read).transpose()?;
        let mut names: indexmap::IndexSet<&str> =
            self.components.iter().map(String::as_str).collect();
        names.extend(software.iter().flat_map(Software::names));
        if !names.is_empty() {
            document
                .software
                .insert("components".to_owned(), json!(names));
        }
        // The scenario is compiled once as a draft, to read the user's files and the file of
        // `--with`.
        let mut draft = compile(&document.to_run().to_string())?;
        if let Some(software) = &software {
            draft.add_software(software);
            let exported = draft.export();
            let keys = ["components", "images", "workingDir"].into_iter();
            document
                .software
                .extend(keys.filter_map(|key| Some((key.to_owned(), exported.get(key)?.clone()))));
        }
        let manifests = draft.steps.iter().flat_map(|step| step.action.objects());
        document.removals = manifests
            .filter_map(|manifest| document::removal(manifest, dump?))
            .collect();
        Ok(document)
    }

    fn job(&self, scenario: &Scenario, text: String) -> Job {
        let settings = Settings {
            show_secrets: self.show_secrets,
            ..Settings::default()
        };
        let mut job = Job::new(scenario, &settings, Some(self.seed));
        job.text = Some(text);
        job.wants_plan = true;
        job.wants_timeline = self.out.is_some();
        job.out = self.out.as_ref().map(|out| out.join(document::NAME));
        job.report.command = std::env::args()
            .map(|word| quoted(&word))
            .collect::<Vec<_>>()
            .join(" ");
        job
    }

    /// Writes the reports of `--out`. Without a plan, the run has failed before the change, and its
    /// failure is printed instead.
    fn write_reports(&self, outcome: Outcome, plan: Option<&Plan>) -> Result<(), Refusal> {
        if plan.is_none() {
            let report = &outcome.report;
            report.warnings.iter().for_each(warn);
            report
                .notes
                .iter()
                .for_each(|note| complain(&printable(&format!("note: {note}"))));
            complain(&printable(&failure_text(report)));
        }
        let Some(folder) = &self.out else {
            return Ok(());
        };
        let write_plan = || {
            plan.map_or(Ok(()), |plan| {
                fs::write(folder.join("plan.json"), format!("{:#}\n", json!(plan)))
            })
        };
        job::write_reports(folder, &[outcome], false)
            .and_then(|()| write_plan())
            .map_err(|error| {
                Refusal::new(
                    Exit::BackendBroke,
                    format!("cannot write the reports to {}: {error}", folder.display()),
                )
            })?;
        complain(&printable(&format!(
            "timeline: {}",
            folder.join("report.html").display()
        )));
        Ok(())
    }

    fn save(&self, document: &Document, plan: &Plan) -> Result<(), Refusal> {
        let Some(file) = &self.save else {
            return Ok(());
        };
        let folder = file
            .parent()
            .filter(|folder| *folder != "")
            .unwrap_or(Path::new("."));
        let write = || fs::write(file, scenario::to_yaml(&document.to_save(folder, plan)));
        let written = fs::create_dir_all(folder).and_then(|()| write());
        written.map_err(|error| mistake(format!("cannot write {}: {error}", file.display())))?;
        complain(&printable(&format!(
            "wrote {0}; run it with `kubestage run {0}`",
            quoted(&file.to_string_lossy())
        )));
        Ok(())
    }
}

/// A kind may be unknown only because a part of the dump could not be read, so say that. The dump's
/// warnings themselves may hold secrets, and only a run can redact them.
fn warn_of_gaps(dump: &Dump) {
    if !dump.warnings.is_empty() {
        warn("parts of the dump could not be used; a plan without a change lists them");
    }
}

fn compile(text: &str) -> Result<Scenario, Diagnostic> {
    let source = Arc::new(Source {
        path: FILE.into(),
        text: text.to_owned(),
    });
    scenario::read_run(&source, document::NAME, &Files::Disk)?
        .ok_or_else(|| Diagnostic::new("the plan is no scenario"))
}

/// The user has never seen the scenario, so a mistake does not point into it.
fn without_place(mut mistake: Diagnostic) -> Diagnostic {
    mistake
        .place
        .take_if(|place| place.source.path == Path::new(FILE));
    mistake
}
