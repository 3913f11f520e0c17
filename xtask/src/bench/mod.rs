//! Measures a release build, and prints the tables of docs/performance.md.

mod api;
mod scale;

use anyhow::Result;

use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// What to measure. By default, everything.
    sections: Vec<Section>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Section {
    /// The API server beside the etcd and kube-apiserver on PATH, under load from wrk.
    Api,
    /// Up to 5,000 nodes and 150,000 pods. It takes minutes, and 4 GiB.
    Scale,
}

pub fn run(args: &Args) -> Result<()> {
    let kubestage = workspace::build_with("kubestage", &["--release", "--no-default-features"])?;
    let wanted = |section| args.sections.is_empty() || args.sections.contains(&section);
    if wanted(Section::Api) {
        api::run(&kubestage)?;
    }
    if wanted(Section::Scale) {
        scale::run(&kubestage)?;
    }
    Ok(())
}
