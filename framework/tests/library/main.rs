//! The library, as the author of a kube-rs operator uses it.

mod background;
mod controls;
mod leases;
mod ordinary;

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Api, Client, api::ObjectMeta, runtime::wait::await_condition};
use kubestage::{Emulator, Topology};

fn one_node() -> Emulator {
    Emulator::new().kubernetes("1.34").topology(Topology::Sno)
}

fn config_map(name: &str) -> ConfigMap {
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            ..Default::default()
        },
        ..Default::default()
    }
}

fn config_maps(client: Client) -> Api<ConfigMap> {
    Api::namespaced(client, "default")
}

async fn await_config_map(client: Client, name: &str) -> ConfigMap {
    let found = await_condition(config_maps(client), name, |found: Option<&ConfigMap>| {
        found.is_some()
    });
    tokio::time::timeout(Duration::from_secs(600), found)
        .await
        .unwrap()
        .unwrap()
        .unwrap()
}

async fn pods_in(client: Client, namespace: &str) -> Vec<Pod> {
    Api::<Pod>::namespaced(client, namespace)
        .list(&Default::default())
        .await
        .unwrap()
        .items
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
