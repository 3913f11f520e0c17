//! Development tasks of the kubestage workspace.

mod codegen;
mod control_plane;
mod e2e;
mod workspace;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Run the bundled scenarios; takes the options of `kubestage run`.
    E2e(e2e::Args),
    /// Derive the API server's tables from the kube-apiserver on PATH.
    Codegen(codegen::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::E2e(args) => e2e::run(&args),
        Task::Codegen(args) => codegen::run(&args),
    }
}
