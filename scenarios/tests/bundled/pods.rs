//! Executables as pods, renders and scripts. The scenarios are under `pods`.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use crate::{kubestage, outside::processes_with, path_with_built_programs};

/// Runs a scenario under `pods`, with node-tuning on the PATH. Nothing if this machine cannot, and
/// need not.
fn run(file: &Path) -> Option<(Option<i32>, String)> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubestage"));
    let output = command
        .arg("run")
        .arg(file)
        .args(["--strict", "--timeout=2m"])
        .env("PATH", path_with_built_programs())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    unless_refused((output.status.code(), text))
}

pub fn unless_refused((code, text): (Option<i32>, String)) -> Option<(Option<i32>, String)> {
    let is_refused =
        text.contains("never run without its isolation") || text.contains("no virtual time");
    (!is_refused || std::env::var_os("KUBESTAGE_REQUIRE_ISOLATION").is_some())
        .then_some((code, text))
}

fn scenarios(folder: &str) -> impl Iterator<Item = std::path::PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/bundled/pods")
        .join(folder);
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

#[test]
fn the_scenarios_that_are_right_pass() {
    for (code, text) in scenarios("pass").map_while(|file| run(&file)) {
        assert_eq!(code, Some(0), "{text}");
    }
}

#[test]
fn a_script_of_the_built_in_suite_runs_in_any_folder() {
    let folder = tempfile::tempdir().unwrap();
    let ran = kubestage(folder.path(), "run --strict --filter operator/node-scripts");
    let Some((code, text)) = unless_refused(ran) else {
        return;
    };
    assert_eq!(code, Some(0), "{text}");
}

/// The description of each is a pattern for what the run must say.
#[test]
fn the_others_fail_and_say_why() {
    for file in scenarios("fail") {
        let Some((code, text)) = run(&file) else {
            return;
        };
        let scenario = fs::read_to_string(file).unwrap();
        let expected = scenario
            .lines()
            .next()
            .unwrap()
            .strip_prefix("description: ")
            .unwrap();
        assert!(
            code == Some(1) && regex::Regex::new(expected).unwrap().is_match(&text),
            "{expected}\n{text}"
        );
    }
}

#[test]
fn what_cannot_run_is_refused_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let other_processor = [b"\x7fELF".as_slice(), &[0; 14], &[22, 0]].concat();
    let files: [(&str, &[u8], u32); 4] = [
        ("plain", b"#!/bin/sh\n", 0o644),
        ("windows", b"#!/bin/sh\r\n", 0o755),
        ("text", b"hello", 0o755),
        ("mainframe", &other_processor, 0o755),
    ];
    for (name, contents, mode) in files {
        fs::write(folder.path().join(name), contents).unwrap();
        fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    let cases = [
        (
            "program: ./missing",
            "cannot start `./missing`: No such file",
        ),
        ("program: plain", "write `./plain`"),
        ("program: ./plain", "not marked as executable"),
        ("program: ./windows", "save it with Unix line ends"),
        ("program: ./text", "neither a Linux program nor a script"),
        ("program: ./mainframe", "built for another processor"),
        ("program: ./", "it is not a file"),
        ("archive: text", "cannot use `text`: it is not a tar"),
        ("program: sh, archive: text", "not both"),
        (
            "program: sh, exit: 1",
            "only `pull` and `pullError` can stand beside `program`",
        ),
    ];
    for (image, expected) in cases {
        let scenario =
            format!("images:\n  mine: {{{image}}}\nsteps: [{{expect: {{resource: ns}}}}]");
        fs::write(folder.path().join("s.yaml"), scenario).unwrap();
        let (code, text) = kubestage(folder.path(), "run s.yaml");
        assert!(
            code == Some(2) && text.contains(expected) && text.contains("s.yaml:2"),
            "{image}: {text}"
        );
    }
}

#[test]
fn with_replaces_a_component_and_refuses_one_that_replaces_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = "cluster: {topology: none}\ncomponents: [node-tuning]\nsteps: [{expect: {resource: cm/theirs}}]";
    let theirs = "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: default}}";
    fs::write(folder.path().join("s.yaml"), scenario).unwrap();
    for (name, expected) in [("node-tuning", 0), ("node-tunning", 2)] {
        fs::write(
            folder.path().join("with.yaml"),
            format!("components: [{{name: {name}, manifests: {theirs}}}]"),
        )
        .unwrap();
        let (code, text) = kubestage(folder.path(), "run s.yaml --with with.yaml");
        assert_eq!(code, Some(expected), "{text}");
    }
}

#[test]
fn no_process_outlives_a_killed_kubestage_on_either_clock() {
    let folder = tempfile::tempdir().unwrap();
    let mark = format!("86398.{}", std::process::id());
    // The mark is put together by the shell, so that only the two `sleep`s have it.
    let script = format!(
        "mark=86398; setsid sleep $mark.{0} & exec sleep $mark.{0}",
        std::process::id()
    );
    let eventually = |count: usize| {
        let mut looks = (0..600).inspect(|_| std::thread::sleep(Duration::from_millis(50)));
        assert!(
            looks.any(|_| processes_with(&mark).len() == count),
            "{:?}",
            processes_with(&mark)
        );
    };
    for (clock, kills_worker) in [("virtual", true), ("real", true), ("real", false)] {
        let components = format!("components: [{{command: [sh, -c, '{script}']}}]");
        let scenario = format!(
            "clock: {clock}\ncluster: {{topology: none}}\n{components}\nsteps: [{{script: sleep 3000}}]"
        );
        fs::write(folder.path().join("s.yaml"), scenario).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_kubestage"));
        command
            .current_dir(&folder)
            .env("TMPDIR", folder.path())
            .args(["run", "s.yaml", "--speed=100"]);
        let mut run = command.stdout(Stdio::null()).spawn().unwrap();
        eventually(2);
        // The run's own process then gets no chance to clean up.
        if kills_worker {
            let children = fs::read_dir(format!("/proc/{}/task", run.id())).unwrap();
            let worker: String = children
                .map(|task| fs::read_to_string(task.unwrap().path().join("children")).unwrap())
                .collect();
            assert!(
                Command::new("sh")
                    .args(["-c", &format!("kill -KILL {worker}")])
                    .status()
                    .unwrap()
                    .success()
            );
        }
        run.kill().unwrap();
        run.wait().unwrap();
        eventually(0);
    }
}
