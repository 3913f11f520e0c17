//! What must hold of the bundled suite as a whole, and of the examples in the docs.

mod docs;
mod outside;
mod payload;
mod pods;

use std::{fs, path::Path, process::Command};

use kubestage::Quirk;
use serde_json::Value;

/// Runs the program in `folder`, and gives its exit code and output.
fn kubestage(folder: &Path, arguments: &str) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubestage"));
    let output =
        command.current_dir(folder).args(arguments.split_whitespace()).env_remove("KUBESTAGE_SUITE").output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

/// A scenario that shows a bug carries its quirk's name as a tag.
#[test]
fn every_quirk_has_scenarios_that_fail_without_it() {
    for quirk in Quirk::ALL {
        let folder = tempfile::tempdir().unwrap();
        let (code, text) = kubestage(folder.path(), &format!("run --tag {quirk} --quirk {quirk}=false --out ."));
        assert_eq!(code, Some(1), "{quirk}: {text}");
        let report: Value = fs::read_to_string(folder.path().join("report.json")).unwrap().parse().unwrap();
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
fn the_headline_scenarios_replay_in_separate_processes() {
    let folder = tempfile::tempdir().unwrap();
    let (code, text) = kubestage(folder.path(), "run --tag headline --strict --seed 5 --verify-replay");
    assert_eq!(code, Some(0), "{text}");
}

#[test]
fn the_explorer_finds_the_numa_race_that_no_step_provokes() {
    let folder = tempfile::tempdir().unwrap();
    let (code, text) = kubestage(folder.path(), "explore --filter explore/pods-get-created/4.4 --runs 40");
    assert!(code == Some(1) && text.contains("FOUND   an invariant was broken; podresources/"), "{text}");
    let (code, text) = kubestage(folder.path(), "run findings/explore");
    assert!(code == Some(1) && text.contains("numaNodes is [0,1]"), "{text}");
    let (code, text) = kubestage(folder.path(), "run findings/explore --quirk late-cpu-allocation=false");
    assert_eq!(code, Some(0), "{text}");
}
