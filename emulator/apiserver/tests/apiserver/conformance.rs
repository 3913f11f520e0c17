//! The cases recorded from kube-apiserver. `cargo xtask conformance` points this test at a real server.

use std::path::{Path, PathBuf};
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::StreamExt;
use http::{HeaderValue, Request, header};
use kubestage_apiserver::{ApiServer, https};
use kubestage_sim::{Body, HttpService};
use serde_json::Value;
use tower::ServiceExt;

use crate::replay::{Hooks, play};
use crate::support::{Client, JSON, PODS, pod};

/// A kubeconfig as JSON, with an embedded authority and a token.
const SERVER: &str = "KUBESTAGE_CONFORMANCE_SERVER";
/// The names of the case files to run, with commas between.
const FILES: &str = "KUBESTAGE_CONFORMANCE_FILES";
const RECORD: &str = "KUBESTAGE_CONFORMANCE_RECORD";
/// The key of a case that holds only with the ServiceAccount admission plugin, or only without it.
const PLUGIN: &str = "serviceAccountAdmission";

fn remote(kubeconfig: &str) -> HttpService {
    let config: Value = serde_json::from_str(kubeconfig).unwrap();
    let text = |pointer| {
        config.pointer(pointer).and_then(Value::as_str).unwrap_or_else(|| panic!("the kubeconfig lacks {pointer}"))
    };
    let authority = BASE64_STANDARD.decode(text("/clusters/0/cluster/certificate-authority-data")).unwrap();
    let bearer = HeaderValue::from_str(&format!("Bearer {}", text("/users/0/user/token"))).unwrap();
    let service = https::connect(&text("/clusters/0/cluster/server").parse().unwrap(), &authority).unwrap();
    HttpService::new(service.map_request(move |mut request: Request<Body>| {
        request.headers_mut().insert(header::AUTHORIZATION, bearer.clone());
        request
    }))
}

fn case_files() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("cases");
    if let Ok(names) = env::var(FILES) {
        return names.split(',').map(|name| folder.join(name).with_extension("json")).collect();
    }
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "json")).collect()
}

/// One step a line.
fn render(cases: &[Value]) -> String {
    let cases = cases.iter().map(|case| {
        let steps: Vec<_> = case["steps"].as_array().unwrap().iter().map(|step| format!("  {step}")).collect();
        let hooks = case.get("hooks").map(|hooks| format!(r#""hooks":{hooks},"#)).unwrap_or_default();
        let plugin = case.get(PLUGIN).map(|needed| format!(r#""{PLUGIN}":{needed},"#)).unwrap_or_default();
        format!("{{\"name\":{},{plugin}{hooks}\"steps\":[\n{}\n]}}", case["name"], steps.join(",\n"))
    });
    format!("[\n{}\n]\n", cases.collect::<Vec<_>>().join(",\n"))
}

async fn admits_service_accounts(server: &HttpService) -> bool {
    let mut probe = pod("probe");
    probe["spec"]["serviceAccountName"] = "missing".into();
    let (code, _) = Client(server.clone()).call("POST", &format!("{PODS}?dryRun=All"), JSON, &probe).await;
    code == 403
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_server_answers_as_kube_apiserver_did() {
    let server =
        env::var(SERVER).map_or_else(|_| ApiServer::builder().build().admin_service(), |config| remote(&config));
    let has_plugin = admits_service_accounts(&server).await;
    play_all(server, |case| case[PLUGIN].as_bool().is_none_or(|needed| needed == has_plugin)).await;
}

#[tokio::test]
async fn service_account_admission_answers_as_the_real_plugin_did() {
    let server = ApiServer::builder().service_account_admission(true).build();
    play_all(server.admin_service(), |case| case[PLUGIN] == true).await;
}

async fn play_all(server: HttpService, is_chosen: impl Fn(&Value) -> bool) {
    let (hooks, record) = (Hooks::start().await, env::var_os(RECORD).is_some() && env::var_os(SERVER).is_some());
    let read = |file: PathBuf| (serde_json::from_slice::<Vec<Value>>(&fs::read(&file).unwrap()).unwrap(), file);
    let mut files: Vec<_> = case_files().into_iter().map(read).collect();

    let cases = files.iter_mut().flat_map(|(cases, file)| cases.iter_mut().map(|case| (case, &*file)));
    let runs = cases.filter(|(case, _)| is_chosen(case)).map(|(case, file)| async {
        let name = format!("{}/{}", file.file_stem().unwrap().display(), case["name"].as_str().unwrap());
        play(&server, &hooks, case, record).await.map_err(|cause| format!("{name}: {cause}"))
    });
    let outcomes: Vec<_> = futures::stream::iter(runs).buffer_unordered(16).collect().await;
    let failures: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.clone().err()).collect();
    println!("{} passed, {} failed", outcomes.len() - failures.len(), failures.len());
    assert!(!outcomes.is_empty() && failures.is_empty(), "\n{}", failures.join("\n"));
    for (cases, file) in files.iter().filter(|_| record) {
        fs::write(file, render(cases)).unwrap();
    }
}

#[tokio::test]
async fn a_case_that_expects_the_wrong_thing_fails() {
    let mut case =
        serde_json::json!({"steps": [{"method": "GET", "path": "/version", "expect": {"@code": 200, "minor": "33"}}]});
    let outcome = play(&ApiServer::builder().build().admin_service(), &Hooks::start().await, &mut case, false).await;
    assert_eq!(outcome.unwrap_err(), "step 1 /version\n    minor: want \"33\", got \"34\"");
}
