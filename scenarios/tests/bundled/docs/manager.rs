//! Stands in for `bin/manager`, the Go operator of docs/your-operator.md, as the tests need only
//! Rust.
//!
//! It gives each Memcached a Deployment and a Service. It has the bug that the page describes: the
//! Service is created only when the Deployment is found missing.

use std::{net::TcpListener, time::Duration};

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams},
};
use serde_json::json;

const RESYNC_PERIOD: Duration = Duration::from_secs(60);

type Error = Box<dyn std::error::Error>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    // A scenario's first step waits until a command listens on its webhooks' port.
    let port = std::env::args()
        .skip_while(|argument| argument != "--webhook-port")
        .nth(1);
    let _webhooks = port
        .map(|port| TcpListener::bind(format!("127.0.0.1:{port}")))
        .transpose()?;
    let client = Client::try_default().await?;
    loop {
        if let Err(error) = reconcile_all(&client).await {
            eprintln!("{error}");
        }
        tokio::time::sleep(RESYNC_PERIOD).await;
    }
}

async fn reconcile_all(client: &Client) -> Result<(), Error> {
    let kind = GroupVersionKind::gvk("cache.example.com", "v1alpha1", "Memcached");
    let memcacheds = Api::<DynamicObject>::namespaced_with(
        client.clone(),
        "default",
        &ApiResource::from_gvk(&kind),
    );
    let deployments = Api::<Deployment>::namespaced(client.clone(), "default");
    let services = Api::<Service>::namespaced(client.clone(), "default");
    for memcached in memcacheds.list(&ListParams::default()).await? {
        let name = memcached.name_any();
        if deployments.get_opt(&name).await?.is_some() {
            continue;
        }
        let labels = json!({"app": name});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "memcached", "image": "memcached"}]}});
        let deployment = json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": pod}});
        deployments
            .create(&PostParams::default(), &serde_json::from_value(deployment)?)
            .await?;
        let service = json!({"metadata": {"name": name}, "spec": {"selector": labels, "ports": [{"port": 11211}]}});
        services
            .create(&PostParams::default(), &serde_json::from_value(service)?)
            .await?;
    }
    Ok(())
}
