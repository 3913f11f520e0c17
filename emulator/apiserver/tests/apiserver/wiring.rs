//! Tests that what the builder is given takes effect: the seed, the clock, the observer of writes,
//! the webhook dialer and the source of logs.
//!
//! Those that wait run on a paused clock, so they can assert on how long a thing takes.

use std::sync::Arc;

use kubestage_apiserver::cel::Expression;
use kubestage_apiserver::{ApiServer, ChangeKind};
use kubestage_sim::{Clock, Seed};
use parking_lot::Mutex;
use serde_json::json;

use crate::support::{Client, JSON, MAPS, PODS, config_map, pod};

const SERVICES: &str = "/api/v1/namespaces/default/services";

async fn writes_under(seed: u64) -> Vec<(u64, ChangeKind, bytes::Bytes)> {
    let writes = Arc::new(Mutex::new(Vec::new()));
    let log = writes.clone();
    let clock = Clock::simulated(jiff::Timestamp::UNIX_EPOCH);
    let builder = ApiServer::builder().clock(clock).seed(Seed::new(seed));
    let server = builder
        .on_write(move |write| {
            log.lock()
                .push((write.resource_version, write.change, write.object.clone()))
        })
        .build();
    let service = json!({"metadata": {"generateName": "a-"}, "spec": {"type": "NodePort", "ports": [{"port": 80}]}});
    Client(server.admin_service())
        .create(SERVICES, &service)
        .await;
    writes.lock().clone()
}

#[tokio::test(start_paused = true)]
async fn the_seed_decides_every_byte_of_every_write() {
    let writes = writes_under(1).await;
    assert!(
        writes
            .iter()
            .map(|(version, ..)| *version)
            .eq(1..=writes.len() as u64)
    );
    assert!(writes == writes_under(1).await && writes != writes_under(2).await);
}

#[tokio::test(start_paused = true)]
async fn a_webhook_service_is_dialled_at_a_ready_pod_and_given_up_on_in_time() {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let log = calls.clone();
    let server = ApiServer::builder().webhook_dialer(move |call| {
        log.lock()
            .push(format!("{} at {:?}", call.url, call.endpoint));
        std::future::pending()
    });
    let client = Client(server.build().admin_service());
    client
        .create(
            SERVICES,
            &json!({"metadata": {"name": "hook"}, "spec": {"ports": [{"port": 443}]}}),
        )
        .await;
    let subset = json!({
        "addresses": [{"ip": "192.0.2.1"}], "notReadyAddresses": [{"ip": "192.0.2.2"}], "ports": [{"port": 8443}],
    });
    client
        .create(
            "/api/v1/namespaces/default/endpoints",
            &json!({"metadata": {"name": "hook"}, "subsets": [subset]}),
        )
        .await;
    let hook = json!({
        "name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "default", "name": "hook", "path": "/check"}},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}],
    });
    let configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    client
        .create(
            configurations,
            &json!({"metadata": {"name": "a"}, "webhooks": [hook]}),
        )
        .await;

    let started = tokio::time::Instant::now();
    let (code, status) = client
        .call("POST", MAPS, JSON, &config_map("a", json!({})))
        .await;
    assert!(
        code == 500
            && status["message"]
                .as_str()
                .unwrap()
                .ends_with("context deadline exceeded"),
        "{status}"
    );
    assert_eq!(started.elapsed().as_secs(), 10);
    assert_eq!(
        *calls.lock(),
        ["https://hook.default.svc:443/check?timeout=10s at Some(192.0.2.1:8443)"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_pod_waits_a_moment_for_the_default_account() {
    let client = Client(
        ApiServer::builder()
            .service_account_admission(true)
            .build()
            .admin_service(),
    );
    let (code, status) = client.call("POST", PODS, JSON, &pod("a")).await;
    assert_eq!(code, 403);
    assert!(
        status["message"]
            .as_str()
            .unwrap()
            .ends_with(r#"serviceaccount "default" not found"#),
        "{status}"
    );

    let controller = async {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        client
            .create(
                "/api/v1/namespaces/default/serviceaccounts",
                &json!({"metadata": {"name": "default"}}),
            )
            .await
    };
    let early = pod("a");
    let (created, _) = tokio::join!(client.create(PODS, &early), controller);
    assert_eq!(created["spec"]["serviceAccountName"], "default");
}

#[tokio::test]
async fn logs_come_from_the_source() {
    let server = ApiServer::builder().pod_logs(|query| {
        (!query.previous).then(|| format!("one\n{} {}\n", query.pod, query.container))
    });
    let client = Client(server.build().admin_service());
    client.create_node().await;
    client.create(PODS, &pod("a")).await;
    assert_eq!(
        client.get(&format!("{PODS}/a/log")).await,
        (200, json!("one\na c\n"))
    );
    assert_eq!(
        client
            .get(&format!("{PODS}/a/log?tailLines=1&follow=true"))
            .await,
        (200, json!("a c\n"))
    );
    assert_eq!(
        client.get(&format!("{PODS}/a/log?previous=true")).await.0,
        400
    );
    assert_eq!(
        client.get(&format!("{PODS}/a/log?container=other")).await.0,
        400
    );
}

#[test]
fn an_expression_names_its_paths_and_refuses_unknown_names() {
    let expression = Expression::compile(
        "object.spec.ports.all(p, p.port > 0) && has(object.metadata.labels)",
        &["object"],
    )
    .unwrap();
    let paths: Vec<_> = expression
        .paths("object")
        .iter()
        .map(|path| path.join("."))
        .collect();
    assert_eq!(paths, ["spec.ports.port", "spec.ports", "metadata.labels"]);
    for source in ["objet.spec", "object.nothing()", "1 + 'a'", "object.("] {
        assert!(
            Expression::compile(source, &["object"]).is_err(),
            "{source}"
        );
    }
}
