//! What must hold of the bundled suite as a whole, and of the examples in the docs.

mod docs;
mod outside;
mod payload;
mod pods;
mod served;
mod versions;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use kubestage::{Quirk, Release};
use serde_json::Value;

/// A program that `cargo test --workspace` has built.
fn built(name: &str) -> PathBuf {
    let program = Path::new(env!("CARGO_BIN_EXE_kubestage")).with_file_name(name);
    assert!(
        program.exists(),
        "`cargo test --workspace` builds {}",
        program.display()
    );
    program
}

/// A value for `PATH` that has the built programs first.
fn path_with_built_programs() -> String {
    let program = built("kubestage");
    format!(
        "{}:{}",
        program.parent().unwrap().display(),
        env::var("PATH").unwrap()
    )
}

/// Runs the program in `folder`, and gives its exit code and output.
fn kubestage(folder: &Path, arguments: &str) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubestage"));
    let output = command
        .current_dir(folder)
        .args(arguments.split_whitespace())
        .env_remove("KUBESTAGE_SUITE")
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
    )
}

/// A scenario that shows a bug carries its quirk's name as a tag.
#[test]
fn every_quirk_has_scenarios_that_fail_without_it() {
    for quirk in Quirk::ALL {
        let folder = tempfile::tempdir().unwrap();
        let (code, text) = kubestage(
            folder.path(),
            &format!("run --tag {quirk} --quirk {quirk}=false --out ."),
        );
        assert_eq!(code, Some(1), "{quirk}: {text}");
        let report: Value = fs::read_to_string(folder.path().join("report.json"))
            .unwrap()
            .parse()
            .unwrap();
        for run in report["runs"].as_array().unwrap() {
            let cause = &run["failure"]["cause"];
            assert!(
                cause == "step" || cause == "invariant",
                "{} must fail a check without {quirk}: {text}",
                run["name"]
            );
        }
    }
}

#[test]
fn a_scenario_that_shows_a_quirk_links_to_its_report() {
    let mut folders = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("suite")];
    let mut linked = 0;
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            if path.is_dir() {
                folders.push(path);
                continue;
            }
            let text = fs::read_to_string(&path).unwrap();
            let tags: Vec<_> = text
                .lines()
                .filter(|line| line.contains("tags: ["))
                .collect();
            for quirk in Quirk::ALL
                .iter()
                .filter(|quirk| tags.iter().any(|line| line.contains(quirk.name())))
            {
                // A link to one comment of a report is not required.
                let report = quirk.report().split('#').next().unwrap();
                assert!(
                    text.contains(report),
                    "{} should link to {report}",
                    path.display()
                );
                linked += 1;
            }
        }
    }
    assert!(linked >= Quirk::ALL.len());
}

/// `cargo xtask kubelet --record` writes those scenarios.
#[test]
fn the_fake_kubelet_does_what_real_kubelets_did() {
    let (code, text) = kubestage(
        Path::new(env!("CARGO_MANIFEST_DIR")),
        "run tests/bundled/kubelet",
    );
    assert_eq!(code, Some(0), "{text}");
}

#[test]
fn the_headline_scenarios_replay_in_separate_processes() {
    let folder = tempfile::tempdir().unwrap();
    let (code, text) = kubestage(
        folder.path(),
        "run --tag headline --strict --seed 5 --verify-replay",
    );
    assert_eq!(code, Some(0), "{text}");
}

#[test]
fn the_explorer_finds_the_numa_race_that_no_step_provokes() {
    let folder = tempfile::tempdir().unwrap();
    let (code, text) = kubestage(
        folder.path(),
        "explore --filter explore/pods-get-created/4.4 --runs 40",
    );
    assert!(
        code == Some(1) && text.contains("FOUND   an invariant was broken; podresources/"),
        "{text}"
    );
    let (code, text) = kubestage(folder.path(), "run findings/explore");
    assert!(
        code == Some(1) && text.contains("numaNodes is [0,1]"),
        "{text}"
    );
    let (code, text) = kubestage(
        folder.path(),
        "run findings/explore --quirk late-cpu-allocation=false",
    );
    assert_eq!(code, Some(0), "{text}");
}

/// The suite has them on OpenShift. Here only their `cluster` changes.
#[test]
fn the_workload_scenarios_pass_on_plain_kubernetes_too() {
    let workloads = Path::new(env!("CARGO_MANIFEST_DIR")).join("suite/workloads");
    for version in ["1.17", "1.34"] {
        let folder = tempfile::tempdir().unwrap();
        for file in fs::read_dir(&workloads).unwrap().map(Result::unwrap) {
            let text = fs::read_to_string(file.path()).unwrap();
            let text = text.replacen(
                "cluster:\n",
                &format!("cluster:\n  kubernetes: '{version}'\n"),
                1,
            );
            let text = text.replacen(
                "cluster: {",
                &format!("cluster: {{kubernetes: '{version}', "),
                1,
            );
            fs::write(folder.path().join(file.file_name()), text).unwrap();
        }
        let (code, text) = kubestage(folder.path(), "run . --strict");
        assert_eq!(code, Some(0), "{text}");
        let runs = text.lines().filter(|line| line.starts_with("PASS"));
        assert!(
            runs.clone().count() > 10
                && runs
                    .clone()
                    .all(|line| line.contains(&format!("Kubernetes {version}"))),
            "{text}"
        );
    }
}

#[test]
fn the_starter_for_plain_kubernetes_passes_on_every_minor() {
    let folder = tempfile::tempdir().unwrap();
    for release in Release::all_plain() {
        let (code, text) = kubestage(
            folder.path(),
            &format!("new on-{} --kubernetes {release}", release.minor()),
        );
        assert_eq!(code, Some(0), "{text}");
    }
    let (code, text) = kubestage(folder.path(), "run . --strict");
    assert!(code == Some(0) && text.contains("18 passed"), "{text}");
}
