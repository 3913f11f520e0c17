//! Development tasks of the kubestage workspace.

mod codegen;
mod control_plane;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Derive the API server's tables from the kube-apiserver on PATH.
    Codegen(codegen::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Codegen(args) => codegen::run(&args),
    }
}
