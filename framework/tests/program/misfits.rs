//! Components that go wrong in the ways that a runner must survive.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::ObjectMeta};
use kubestage::Operator;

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
        Operator::new("aborts", |_| async { std::process::abort() }),
        Operator::new("logs-an-error", |_| async {
            tracing::error!("the widget is out of reach");
            std::future::pending().await
        }),
        Operator::new("writes-its-pid", |container| async move {
            let metadata = ObjectMeta { name: Some("pid".into()), ..ObjectMeta::default() };
            let data = Some([("pid".to_owned(), std::process::id().to_string())].into());
            let map = ConfigMap { metadata, data, ..ConfigMap::default() };
            Api::namespaced(container.client(), "default").create(&Default::default(), &map).await?;
            std::future::pending().await
        }),
    ]
}
