//! Development tasks of the kubestage workspace, which `cargo xtask TASK` runs.
//!
//! Each [`Task`] has a module of its own. Most compare kubestage with real programs, or try it as a
//! user would, and so need more than `cargo test` may assume. Four modules serve the others:
//! `command` runs programs, `workspace` builds ours, `control_plane` starts a real API server, and
//! `served` starts an emulated one.

mod backends;
mod bench;
mod browser;
mod clients;
mod codegen;
mod command;
mod conformance;
mod control_plane;
mod dist;
mod e2e;
mod kubelet;
mod mutants;
mod node_tuning;
mod oc;
mod package;
mod programs;
mod record_tuning;
mod scheduler;
mod served;
mod soak;
mod spoil;
mod tidy;
mod workspace;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Run the bundled scenarios; takes the options of `kubestage run`.
    E2e(e2e::Args),
    /// Check the dependency rules, the source files and the links in the docs.
    Tidy,
    /// Run the bundled scenarios under many seeds, and many times under one.
    Soak(soak::Args),
    /// Plant a sample of bugs in node-tuning with cargo-mutants, and count those that the scenarios
    /// catch.
    Mutants(mutants::Args),
    /// Install the program from git and from packages, and use it outside the checkout.
    Package(package::Args),
    /// Make the files of a release, and run the headlines from each.
    Dist(dist::Args),
    /// Measure a release build.
    Bench(bench::Args),
    /// Test report.html in the chromium on PATH.
    Browser,
    /// Derive the API server's tables from the kube-apiserver on PATH.
    Codegen(codegen::Args),
    /// Run the API server's cases against the kube-apiserver on PATH, or record them from it.
    Conformance(conformance::Args),
    /// Spoil valid objects field by field, and compare our answers with those of the kube-apiserver
    /// on PATH.
    Spoil(spoil::Args),
    /// Run the scheduler's cases against the kube-scheduler on PATH, or record its verdicts.
    Scheduler(scheduler::Args),
    /// Run random machines, settings and pods on the kubelet on PATH and on ours, and show the
    /// differences.
    Kubelet(kubelet::Args),
    /// Record node-tuning's cases from OpenShift's own operator.
    RecordTuning(record_tuning::Args),
    /// Use `kubestage serve` with the kubectl, oc, helm, kube-scheduler and kube-controller-manager
    /// on PATH.
    Clients,
    /// Run the node-tuning program against the kube-apiserver on PATH.
    NodeTuning,
    /// Roll out a profile and an upgrade with the oc on PATH.
    Oc,
    /// Run node-tuning, a kopf operator, and the kube-controller-manager and kubectl on PATH as
    /// pods.
    Programs(programs::Args),
    /// Run scenarios on the real backends.
    Backends(backends::Args),
    /// Build an image for the container backend from the programs on PATH.
    Image,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::E2e(args) => e2e::run(&args),
        Task::Tidy => tidy::run(),
        Task::Soak(args) => soak::run(&args),
        Task::Mutants(args) => mutants::run(&args),
        Task::Package(args) => package::run(&args),
        Task::Dist(args) => dist::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Browser => browser::run(),
        Task::Codegen(args) => codegen::run(&args),
        Task::Conformance(args) => conformance::run(&args),
        Task::Spoil(args) => spoil::run(&args),
        Task::Scheduler(args) => scheduler::run(&args),
        Task::Kubelet(args) => kubelet::run(&args),
        Task::RecordTuning(args) => record_tuning::run(&args),
        Task::Clients => clients::run(),
        Task::NodeTuning => node_tuning::run(),
        Task::Oc => oc::run(),
        Task::Programs(args) => programs::run(&args),
        Task::Backends(args) => backends::run(&args),
        Task::Image => backends::image(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Most of these tasks need real programs or rewrite files, so they cannot be run here.
    #[test]
    fn the_tasks_in_the_code_blocks_of_the_docs_take_those_options() {
        let mut commands = 0;
        for file in workspace::tracked_files(&["*.md"]).unwrap() {
            let page = std::fs::read_to_string(workspace::root().join(&file)).unwrap();
            let code = page.split("```").skip(1).step_by(2).flat_map(str::lines);
            for (_, command) in code.filter_map(|line| line.split_once("cargo xtask")) {
                let words = shlex::split(&format!("xtask{command}")).unwrap();
                if let Err(error) = Task::try_parse_from(words) {
                    panic!("{file}: {error}");
                }
                commands += 1;
            }
        }
        assert!(commands > 0);
    }
}
