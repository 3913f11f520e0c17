//! `kubestage serve`, as a client that keeps real time meets it.

use std::{
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, SystemTime},
};

use k8s_openapi::api::{authentication::v1::TokenReview, core::v1::Secret};
use kube::{Api, Client, api::PostParams, config::Kubeconfig};
use serde_json::{Value, json};

/// Far less than a head start that the cluster had failed to make up.
const LAG_SECONDS: i64 = 30;

struct Served(Child);

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

async fn serve(folder: &Path, options: &str) -> (Served, Client) {
    let path = folder.join("kubeconfig");
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubestage"));
    command
        .args(["serve", "--kubeconfig"])
        .arg(&path)
        .args(options.split_whitespace());
    let mut served = Served(command.stdout(Stdio::null()).spawn().unwrap());
    while !path.exists() {
        assert!(
            served.0.try_wait().unwrap().is_none(),
            "serve {options} has ended"
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let kubeconfig = Kubeconfig::read_from(&path).unwrap();
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default())
        .await
        .unwrap();
    (served, config.try_into().unwrap())
}

async fn create_secret(client: &Client, secret: Value) -> Secret {
    let secrets = Api::<Secret>::namespaced(client.clone(), "default");
    secrets
        .create(
            &PostParams::default(),
            &serde_json::from_value(secret).unwrap(),
        )
        .await
        .unwrap()
}

fn wall_clock() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap()
        .as_secs()
        .cast_signed()
}

#[tokio::test]
async fn a_served_cluster_stamps_objects_with_the_wall_clock() {
    for options in [
        "--topology sno",
        "--topology none",
        "--kubernetes 1.34",
        "--topology compact --speed 0",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let before = wall_clock();
        let (_served, client) = serve(folder.path(), options).await;
        let secret = create_secret(&client, json!({"metadata": {"name": "now"}})).await;
        let stamp = secret.metadata.creation_timestamp.unwrap().0.as_second();
        assert!(
            (before - LAG_SECONDS..=wall_clock()).contains(&stamp),
            "{options}: {} s off",
            stamp - before
        );
    }
}

#[tokio::test]
async fn the_token_in_a_secret_stands_for_its_account_until_the_secret_is_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let (_served, client) = serve(folder.path(), "--kubernetes 1.34").await;
    let metadata =
        json!({"name": "token", "annotations": {"kubernetes.io/service-account.name": "default"}});
    create_secret(
        &client,
        json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"}),
    )
    .await;
    let secrets = Api::<Secret>::namespaced(client.clone(), "default");
    let filled = async {
        loop {
            match secrets.get("token").await.unwrap().data {
                Some(data) => break String::from_utf8(data["token"].0.clone()).unwrap(),
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    let token = tokio::time::timeout(Duration::from_secs(60), filled)
        .await
        .unwrap();
    let bearer = async || {
        let review = serde_json::from_value(json!({"spec": {"token": token}})).unwrap();
        let answer = Api::<TokenReview>::all(client.clone())
            .create(&PostParams::default(), &review)
            .await
            .unwrap();
        answer.status?.user?.username
    };
    assert_eq!(
        bearer().await.as_deref(),
        Some("system:serviceaccount:default:default")
    );
    secrets.delete("token", &Default::default()).await.unwrap();
    assert_eq!(bearer().await, None);
}

#[tokio::test]
async fn an_openapi_document_is_not_sent_to_a_client_that_has_it() {
    let folder = tempfile::tempdir().unwrap();
    let (_served, client) = serve(folder.path(), "--api-only").await;
    let get = async |path: &str, known: &[u8]| {
        let request = axum::http::Request::get(path).header("if-none-match", known);
        client
            .send(request.body(kube::client::Body::empty()).unwrap())
            .await
            .unwrap()
    };
    let first = get("/openapi/v3/apis/batch/v1", b"\"other\"").await;
    let tag = first.headers()["etag"].as_bytes();
    assert_eq!(first.status(), 200);
    assert_eq!(get("/openapi/v3/apis/batch/v1", tag).await.status(), 304);
    assert_eq!(get("/openapi/v3/apis/apps/v1", tag).await.status(), 200);
}
