//! Runs the scenarios in this folder, which check what only the `node-tuning` executable does: its
//! files, sockets and signals. They are kept apart from the bundled suite, which needs no program
//! but `kubestage`.

use std::path::Path;
use std::process::Command;

/// Passes without a verdict on a machine that cannot run executables as pods, unless
/// `KUBESTAGE_REQUIRE_ISOLATION` is set.
fn passes(scenario: &str) {
    let programs = Path::new(env!("CARGO_BIN_EXE_node-tuning"))
        .parent()
        .unwrap();
    let kubestage = programs.join("kubestage");
    assert!(
        kubestage.exists(),
        "`cargo test --workspace` builds {}",
        kubestage.display()
    );
    let file = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/executable")
        .join(scenario);
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new(kubestage);
    let output = command
        .args(["run", "--strict", "--timeout=2m"])
        .arg(file)
        .env("PATH", path)
        .output()
        .unwrap();

    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let is_refused =
        text.contains("never run without its isolation") || text.contains("no virtual time");
    let is_excused = is_refused && std::env::var_os("KUBESTAGE_REQUIRE_ISOLATION").is_none();
    assert!(output.status.success() || is_excused, "{text}");
}

#[test]
fn the_operator_and_the_agent_work_as_pods() {
    passes("pods.yaml");
}

#[test]
fn apply_saved_says_how_it_went() {
    passes("apply-saved.yaml");
}

#[test]
fn the_render_commands_work_on_files() {
    passes("render.yaml");
}
