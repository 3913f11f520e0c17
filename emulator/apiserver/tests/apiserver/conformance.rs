//! Plays and records the cases in `cases/`, whose README describes them.
//!
//! On its own, this plays them against the in-process server. `cargo xtask conformance` points it
//! at a real kube-apiserver or at `kubestage serve`, through the environment variables below.

use std::path::{Path, PathBuf};
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::StreamExt;
use kubestage_apiserver::{ApiServer, https};
use serde_json::{Value, json};

use crate::replay::{Hooks, Mode, Server, play};
use crate::support::{PODS, pod};

/// A kubeconfig as JSON, with an embedded authority and a token.
const SERVER: &str = "KUBESTAGE_CONFORMANCE_SERVER";
/// What that server is: `emulator`, `real`, or `record` for a real one whose answers are written
/// down.
const MODE: &str = "KUBESTAGE_CONFORMANCE_MODE";
/// Set if controllers run on that server.
const CONTROLLERS: &str = "KUBESTAGE_CONFORMANCE_CONTROLLERS";
/// The names of the case files to run, with commas between.
const FILES: &str = "KUBESTAGE_CONFORMANCE_FILES";
/// The key of a case that holds only with the ServiceAccount admission plugin, or only without it.
const PLUGIN: &str = "serviceAccountAdmission";

fn in_process(service_account_admission: bool) -> Server {
    let token = https::new_secret();
    let server = ApiServer::builder()
        .service_account_admission(service_account_admission)
        .build();
    Server {
        service: server.guarded_service(&token),
        token,
    }
}

fn remote(kubeconfig: &str) -> Server {
    let config: Value = serde_json::from_str(kubeconfig).unwrap();
    let text = |pointer| {
        config
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_else(|| panic!("the kubeconfig lacks {pointer}"))
    };
    let authority = BASE64_STANDARD
        .decode(text("/clusters/0/cluster/certificate-authority-data"))
        .unwrap();
    let service = https::connect(
        &text("/clusters/0/cluster/server").parse().unwrap(),
        &authority,
    )
    .unwrap();
    Server {
        service,
        token: text("/users/0/user/token").to_owned(),
    }
}

struct CaseFile {
    path: PathBuf,
    cases: Vec<Value>,
}

fn case_files() -> Vec<CaseFile> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("cases");
    let mut paths: Vec<_> = match env::var(FILES) {
        Ok(names) => names
            .split(',')
            .map(|name| folder.join(name).with_extension("json"))
            .collect(),
        Err(_) => fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect(),
    };
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "json")
    });
    let read = |path: PathBuf| CaseFile {
        cases: serde_json::from_slice(&fs::read(&path).unwrap()).unwrap(),
        path,
    };
    paths.into_iter().map(read).collect()
}

fn steps(case: &Value) -> &[Value] {
    case["steps"].as_array().unwrap()
}

/// Writes cases as the files have them, with one step on each line.
fn render(cases: &[Value]) -> String {
    let cases = cases.iter().map(|case| {
        let others = case
            .as_object()
            .unwrap()
            .iter()
            .filter(|(key, _)| !["name", "steps"].contains(&key.as_str()));
        let others: String = others
            .map(|(key, value)| format!("\"{key}\":{value},"))
            .collect();
        let steps: Vec<_> = steps(case).iter().map(|step| format!("  {step}")).collect();
        format!(
            "{{\"name\":{},{others}\"steps\":[\n{}\n]}}",
            case["name"],
            steps.join(",\n")
        )
    });
    format!("[\n{}\n]\n", cases.collect::<Vec<_>>().join(",\n"))
}

/// Whether the server runs the ServiceAccount admission plugin, which refuses a pod whose account
/// is missing.
async fn admits_service_accounts(server: &Server, hooks: &Hooks) -> bool {
    let mut probe = pod("probe");
    probe["spec"]["serviceAccountName"] = "missing".into();
    let refused = json!({"method": "POST", "path": format!("{PODS}?dryRun=All"), "body": probe, "expect": {"@code": 403}});
    play(server, hooks, &mut json!({"steps": [refused]}), Mode::Real)
        .await
        .is_empty()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_server_answers_as_kube_apiserver_did() {
    let (server, mode) = match (env::var(SERVER), env::var(MODE).as_deref()) {
        (Err(_), _) => (in_process(false), Mode::Emulator),
        (Ok(config), Ok("emulator")) => (remote(&config), Mode::Emulator),
        (Ok(config), Ok("real")) => (remote(&config), Mode::Real),
        (Ok(config), Ok("record")) => (remote(&config), Mode::Record),
        (Ok(_), other) => panic!("{MODE} must be emulator, real or record, not {other:?}"),
    };
    let hooks = Hooks::start().await;
    let has_plugin = admits_service_accounts(&server, &hooks).await;
    let has_controllers = env::var_os(CONTROLLERS).is_some();
    let fits = |case: &Value| {
        case[PLUGIN]
            .as_bool()
            .is_none_or(|needed| needed == has_plugin)
            && (has_controllers || case["controllers"] != true)
    };
    play_all(&server, &hooks, mode, fits).await;
}

#[tokio::test]
async fn service_account_admission_answers_as_the_real_plugin_did() {
    play_all(
        &in_process(true),
        &Hooks::start().await,
        Mode::Emulator,
        |case| case[PLUGIN] == true,
    )
    .await;
}

#[tokio::test]
async fn policies_are_type_checked_as_the_real_controller_did() {
    let token = https::new_secret();
    let service = ApiServer::builder()
        .policy_type_checking(true)
        .build()
        .guarded_service(&token);
    let is_of_a_policy = |case: &Value| {
        case["controllers"] == true && steps(case)[0]["body"]["kind"] == "ValidatingAdmissionPolicy"
    };
    play_all(
        &Server { service, token },
        &Hooks::start().await,
        Mode::Emulator,
        is_of_a_policy,
    )
    .await;
}

async fn play_all(server: &Server, hooks: &Hooks, mode: Mode, is_chosen: impl Fn(&Value) -> bool) {
    let mut files = case_files();
    let mut runs = Vec::new();
    for CaseFile { path, cases } in &mut files {
        for case in cases.iter_mut().filter(|case| is_chosen(case)) {
            let name = format!(
                "{}/{}",
                path.file_stem().unwrap().display(),
                case["name"].as_str().unwrap()
            );
            runs.push(async move {
                let failures = play(server, hooks, case, mode).await;
                failures
                    .iter()
                    .map(|failure| format!("{name}: {failure}"))
                    .collect::<Vec<_>>()
            });
        }
    }
    let outcomes: Vec<_> = futures::stream::iter(runs)
        .buffer_unordered(16)
        .collect()
        .await;
    let failed = outcomes
        .iter()
        .filter(|failures| !failures.is_empty())
        .count();
    println!("{} cases played, {failed} failed", outcomes.len());
    assert!(
        !outcomes.is_empty() && failed == 0,
        "\n{}",
        outcomes.concat().join("\n")
    );
    if mode == Mode::Record {
        for file in &files {
            fs::write(&file.path, render(&file.cases)).unwrap();
        }
    }
}

#[test]
fn every_step_compares_more_than_the_status_code() {
    for CaseFile { path, cases } in case_files() {
        for case in &cases {
            for (step, number) in steps(case).iter().zip(1..) {
                let mut keys = ["expect", "until"]
                    .iter()
                    .filter_map(|part| step[part].as_object())
                    .flatten();
                assert!(
                    keys.any(|(key, _)| key != "@code"),
                    "{}: {}: step {number}",
                    path.display(),
                    case["name"]
                );
            }
        }
    }
}

/// What is wrong with a step that asks for the version, which is 1.34.
async fn judge(mode: Mode, expect: Value, differs_at: &[&str]) -> String {
    let mut step = json!({"method": "GET", "path": "/version", "expect": expect});
    step["expect"]["@code"] = 200.into();
    if !differs_at.is_empty() {
        step["differs"] = json!({"at": differs_at, "why": "a reason"});
    }
    let failures = play(
        &in_process(false),
        &Hooks::start().await,
        &mut json!({"steps": [step]}),
        mode,
    )
    .await;
    failures.concat().replace("step 1 /version\n    ", "")
}

#[tokio::test]
async fn a_case_that_expects_the_wrong_thing_fails() {
    assert_eq!(
        judge(Mode::Emulator, json!({"minor": "33"}), &[]).await,
        r#"minor: want "33", got "34""#
    );
}

#[tokio::test]
async fn a_known_difference_excuses_only_its_own_places() {
    assert_eq!(
        judge(Mode::Emulator, json!({"minor": "33"}), &["minor"]).await,
        ""
    );
    let both = json!({"major": "2", "minor": "33"});
    assert_eq!(
        judge(Mode::Emulator, both, &["minor"]).await,
        r#"major: want "2", got "1""#
    );
}

#[tokio::test]
async fn a_known_difference_that_agrees_fails() {
    let failure = judge(Mode::Emulator, json!({"minor": "34"}), &["minor"]).await;
    assert_eq!(
        failure,
        "minor: now agrees, so take it out of `differs` (a reason)"
    );
}

#[tokio::test]
async fn a_known_difference_does_not_excuse_the_real_server() {
    assert_eq!(
        judge(Mode::Real, json!({"minor": "33"}), &["minor"]).await,
        r#"minor: want "33", got "34""#
    );
}
