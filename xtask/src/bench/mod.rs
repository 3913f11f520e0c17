//! `cargo xtask bench`: measures a release build, and prints the tables of docs/performance.md.
//!
//! Each [`Section`] has a module, which starts the `kubestage` program as a user would and prints
//! one table in Markdown. Two modules serve the others: `usage` reads a process's time and memory,
//! and `load` sends requests to an API server.

mod api;
mod build;
mod load;
mod plan;
mod programs;
mod rollout;
mod scale;
mod scenarios;
mod start;
mod usage;
mod watchers;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// What to measure. By default, everything.
    sections: Vec<Section>,
    /// The `kubestage` to measure, such as that of a release. By default, one that is built as
    /// `cargo install` does.
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// For `programs`: a file for `kubestage run --with` that replaces node-tuning, such as with
    /// another operator.
    #[arg(long, value_name = "FILE")]
    with: Option<PathBuf>,
    /// For `plan`: a dump of an OpenShift cluster. By default, that of an emulated one.
    #[arg(long, value_name = "PATH")]
    dump: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    /// The API server beside the etcd and kube-apiserver on PATH, under load from wrk.
    Api,
    /// How soon a cluster is ready.
    Start,
    /// The headline scenarios, the suite, and the explorer.
    Scenarios,
    /// A rollout to 10, 100 and 1,000 workers, and a month in which nothing happens.
    Rollout,
    /// Executables as pods.
    Programs,
    /// A plan on a dump, and on one of ten times its size.
    Plan,
    /// 50 and 500 watchers, which wrk holds open.
    Watchers,
    /// Up to 5,000 nodes and 150,000 pods. It takes minutes, and 7 GiB.
    Scale,
    /// `cargo install` and `cargo xtask e2e`, from nothing. It takes twenty minutes of CPU.
    Build,
}

pub fn run(args: &Args) -> Result<()> {
    // The program is built on demand, as the section `build` does not need it. cargo does nothing
    // the second time.
    let kubestage = || match &args.program {
        Some(program) => Ok(std::path::absolute(program)?),
        None => workspace::build_as_installed("kubestage"),
    };
    for section in if args.sections.is_empty() {
        Section::value_variants()
    } else {
        &args.sections
    } {
        match section {
            Section::Api => api::run(&kubestage()?),
            Section::Start => start::run(&kubestage()?),
            Section::Scenarios => scenarios::run(&kubestage()?),
            Section::Programs => programs::run(&kubestage()?, args.with.as_deref()),
            Section::Plan => plan::run(&kubestage()?, args.dump.as_deref()),
            Section::Watchers => watchers::run(&kubestage()?),
            Section::Scale => scale::run(&kubestage()?),
            Section::Rollout => rollout::run(&kubestage()?),
            Section::Build => build::run(),
        }?;
        println!();
    }
    Ok(())
}
