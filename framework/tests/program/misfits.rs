//! Components that go wrong in the ways that a runner must survive.

use std::time::Duration;

use k8s_openapi::api::{core::v1::ConfigMap, rbac::v1::ClusterRole};
use kube::{
    Api,
    api::{ObjectMeta, Patch, PatchParams},
};
use kubestage::{BoxError, Container, Operator};
use serde_json::{Value, json};

/// Writes `told` once the map `trigger` is there, and wrongly with another word if it was there
/// from the start.
async fn write_after_trigger<K: Clone + std::fmt::Debug + serde::de::DeserializeOwned>(
    api: Api<K>,
    container: &Container,
    object: impl Fn(&str) -> Value,
) -> Result<(), BoxError> {
    let maps = Api::<ConfigMap>::namespaced(container.client(), "default");
    let mut word = "list";
    while maps.get_opt("trigger").await?.is_none() {
        word = "get";
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let mut object = object(word);
    object["metadata"] = json!({"name": "told"});
    api.patch("told", &PatchParams::apply("teller"), &Patch::Apply(object))
        .await?;
    std::future::pending().await
}

async fn keep_writing(container: Container, pause: Duration) -> Result<(), BoxError> {
    let maps = Api::<ConfigMap>::namespaced(container.client(), "default");
    for tick in 0u64.. {
        let data = json!({"tick": tick.to_string()});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tick"}, "data": data});
        maps.patch("tick", &PatchParams::apply("ticker"), &Patch::Apply(map))
            .await?;
        tokio::time::sleep(pause).await;
    }
    Ok(())
}

pub fn all() -> Vec<Operator> {
    vec![
        Operator::new("panics-in-a-task", |_| async {
            tokio::spawn(async { panic!("nobody awaits this task") });
            std::future::pending().await
        }),
        Operator::new("blocks-its-thread", |_| async {
            loop {
                std::thread::sleep(Duration::from_secs(1));
            }
        }),
        Operator::new("exits", |_| async { std::process::exit(1) }),
        Operator::new("heeds-sigterm", |_| async {
            let maps = Api::<ConfigMap>::namespaced(kube::Client::try_default().await?, "default");
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?
                .recv()
                .await;
            tokio::time::sleep(Duration::from_secs(10)).await;
            let map =
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "farewell"}});
            maps.patch(
                "farewell",
                &PatchParams::apply("heeder"),
                &Patch::Apply(map),
            )
            .await?;
            Ok(())
        }),
        Operator::new("aborts", |_| async { std::process::abort() }),
        Operator::new("logs-an-error", |_| async {
            tracing::error!("the widget is out of reach");
            std::future::pending().await
        }),
        Operator::new("keeps-writing", |container| {
            keep_writing(container, Duration::from_secs(2))
        }),
        // Its account's name has that of a fake in it.
        Operator::new("my-machine-config", |container| {
            keep_writing(container, Duration::from_secs(2))
        }),
        // Named so, it runs in that namespace, beside the accounts of the fake controllers.
        Operator::new("kube-system", |container| {
            keep_writing(container, Duration::ZERO)
        }),
        Operator::new("blocks-on-a-map", |container| async move {
            let maps = Api::<ConfigMap>::namespaced(container.client(), "default");
            while maps.get_opt("block").await?.is_none() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            loop {
                std::thread::sleep(Duration::from_secs(1));
            }
        }),
        Operator::new("role-tells-restarts", |container| async move {
            let role = |verb: &str| {
                let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]);
                json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": rules})
            };
            write_after_trigger(
                Api::<ClusterRole>::all(container.client()),
                &container,
                role,
            )
            .await
        }),
        Operator::new("reason-tells-restarts", |container| async move {
            let map = |reason: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"reason": reason}});
            write_after_trigger(
                Api::<ConfigMap>::namespaced(container.client(), "default"),
                &container,
                map,
            )
            .await
        }),
        Operator::new("writes-its-pid", |container| async move {
            let metadata = ObjectMeta {
                name: Some("pid".into()),
                ..ObjectMeta::default()
            };
            let data = Some([("pid".to_owned(), std::process::id().to_string())].into());
            let map = ConfigMap {
                metadata,
                data,
                ..ConfigMap::default()
            };
            Api::namespaced(container.client(), "default")
                .create(&Default::default(), &map)
                .await?;
            std::future::pending().await
        }),
    ]
}
