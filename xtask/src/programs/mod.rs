//! `cargo xtask programs`: runs real executables as pods, on virtual time and as a user who is not
//! root.
//!
//! The programs are our own `node-tuning`, and three that were not written for kubestage:
//! kube-controller-manager (Go), a kopf operator (Python), and kubectl in an image that `archive`
//! makes. The checks on each are the scenarios in `scenarios/`. This module has `kubestage run`
//! play them from a [`Workbench`], and reads the verdicts from `report.json`.

mod archive;
mod workbench;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::workbench::{Run, Workbench};
use crate::command::find_program;
use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// A conda prefix that has Python, and the packages of xtask/src/programs/requirements.txt
    #[arg(long, value_name = "DIR", default_value_os_t = workspace::root().join("target/tools/python"))]
    python: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let python = &args.python;
    ensure!(
        python.join("bin/kopf").is_file(),
        "{} has no kopf; .ci/run shows how to install it",
        python.display()
    );
    let kubectl = find_program("kubectl")?;
    let controller_manager = find_program("kube-controller-manager")?;

    let bench = Workbench::new(&workspace::build("kubestage")?)?;
    bench.add(&workspace::root().join("xtask/src/programs/scenarios"), "")?;
    bench.add(&workspace::build("node-tuning")?, "bin/node-tuning")?;
    bench.add(&controller_manager, "bin/kube-controller-manager")?;
    bench.add(&kubectl, "bin/kubectl")?;
    bench.add(python, "python")?;
    bench.write("archive/greeter.tar", &archive::greeter(&kubectl)?)?;

    check(&bench).with_context(|| {
        format!(
            "the programs, scenarios and reports are kept in {}",
            bench.keep().display()
        )
    })
}

fn check(bench: &Workbench) -> Result<()> {
    all_pass(bench, "archive").context("an image archive")?;
    println!("ok: kubectl runs from an image archive, and sees only the image's files");
    commands_are_judged(bench).context("kubectl in commands and scripts")?;
    println!(
        "ok: a command starts after the install, feels an outage, and is caught in a hot loop"
    );
    all_pass(bench, "controller-manager").context("kube-controller-manager")?;
    println!(
        "ok: kube-controller-manager runs a CronJob, and its second copy takes over from a lost leader"
    );
    kopf_timer_fires(bench).context("a kopf operator")?;
    println!("ok: a kopf timer fires on time, and fails a check that it never does");
    node_tuning_passes(bench).context("the node-tuning executable")?;
    println!("ok: the node-tuning executable passes the headline and tuning scenarios");
    Ok(())
}

fn all_pass(bench: &Workbench, folder: &str) -> Result<()> {
    bench.run(&[folder])?.iter().try_for_each(Run::passed)
}

fn commands_are_judged(bench: &Workbench) -> Result<()> {
    println!("commands/hot-loop is meant to fail.");
    let runs = bench.run(&["commands"])?;
    named(&runs, "commands/after-the-install")?.passed()?;
    named(&runs, "commands/outage")?.passed()?;
    let failure = named(&runs, "commands/hot-loop")?
        .failure
        .as_ref()
        .context("the hot loop passed")?;
    ensure!(
        failure.cause == "hotLoop",
        "the hot loop failed for another reason: {}",
        failure.summary
    );
    Ok(())
}

fn kopf_timer_fires(bench: &Workbench) -> Result<()> {
    println!("kopf/timer/never is meant to fail.");
    let runs = bench.run(&["kopf"])?;
    named(&runs, "kopf/timer/on-time")?.passed()?;
    let failure = named(&runs, "kopf/timer/never")?
        .failure
        .as_ref()
        .context("`never` passed over the timer")?;
    ensure!(
        failure.cause == "invariant",
        "`never` failed for another reason: {}",
        failure.summary
    );
    Ok(())
}

fn node_tuning_passes(bench: &Workbench) -> Result<()> {
    let runs = bench.run(&["--tag=headline", "--tag=tuning", "--with=node-tuning.yaml"])?;
    runs.iter().try_for_each(Run::passed)?;
    for headline in workspace::HEADLINES {
        named(&runs, headline)?;
    }
    // The linked operator would pass them too, so check that it was replaced. Only a run without
    // processes is replayable.
    for name in ["day0/profile-on-sno/4.16", "tuning/custom-pool"] {
        ensure!(!named(&runs, name)?.replayable, "{name} started no process");
    }
    Ok(())
}

fn named<'a>(runs: &'a [Run], name: &str) -> Result<&'a Run> {
    runs.iter()
        .find(|run| run.name == name)
        .with_context(|| format!("{name} was not run"))
}
