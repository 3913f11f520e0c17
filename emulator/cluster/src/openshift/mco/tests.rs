//! Direct tests of the render controller and of the node controller, each by itself.
//!
//! No daemon runs. The nodes are only objects, and the tests write the annotations that their
//! daemons would.

use k8s_openapi::api::core::v1::Node;
use kubestage_kubernetes::harness::{Harness, seconds};
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigPool};
use kubestage_openshift::{Conditions, names};
use serde_json::{Value, json};

use super::{CONTROLLER, Shared, nodes, render};
use crate::openshift::Context;
use crate::openshift::harness::{run, start_in_pod};

const API_VERSION: &str = "machineconfiguration.openshift.io/v1";

async fn start_render_controller(cluster: &Harness, context: &Context) {
    start_in_pod(cluster, context, CONTROLLER, |operand| async move {
        // No generator runs, so the controller must not wait for any.
        let shared = Shared::default();
        shared.stock_done.send_replace(true);
        shared.kubelet_configs_done.send_replace(true);
        shared.runtime_configs_done.send_replace(true);
        render::run(&operand, &shared).await;
        Ok(())
    })
    .await;
}

async fn start_node_controller(cluster: &Harness, context: &Context) {
    start_in_pod(cluster, context, CONTROLLER, |operand| async move {
        nodes::run(&operand).await;
        Ok(())
    })
    .await;
}

/// Creates the pool `worker`, which selects the nodes and the configs that have the label
/// `pool: worker`.
async fn add_pool(cluster: &Harness, mut spec: Value) {
    let selector = json!({"matchLabels": {"pool": "worker"}});
    spec["nodeSelector"] = selector.clone();
    spec["machineConfigSelector"] = selector;
    let pool = json!({
        "apiVersion": API_VERSION,
        "kind": "MachineConfigPool",
        "metadata": {"name": "worker"},
        "spec": spec
    });
    cluster.create(&pool.to_string()).await;
}

async fn add_config(cluster: &Harness, name: &str, spec: Value) {
    let metadata = json!({"name": name, "labels": {"pool": "worker"}});
    let config = json!({
        "apiVersion": API_VERSION,
        "kind": "MachineConfig",
        "metadata": metadata,
        "spec": spec
    });
    cluster.create(&config.to_string()).await;
}

/// Creates ready nodes in the pool, which all run the config `old`.
async fn add_nodes(cluster: &Harness, nodes: &[&str]) {
    for name in nodes {
        let annotations = json!({
            names::CURRENT_CONFIG: "old",
            names::DESIRED_CONFIG: "old",
            names::DAEMON_STATE: "Done"
        });
        let metadata =
            json!({"name": name, "labels": {"pool": "worker"}, "annotations": annotations});
        cluster
            .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}).to_string())
            .await;
        cluster
            .set_status::<Node>(
                name,
                json!({"conditions": [{"type": "Ready", "status": "True"}]}),
            )
            .await;
    }
}

async fn report_as_daemon(cluster: &Harness, node: &str, annotations: Value) {
    cluster
        .patch::<Node>(node, json!({"metadata": {"annotations": annotations}}))
        .await;
}

/// Gives the controller time to act, and lists the nodes that it has told to run the config `new`.
async fn targeted_nodes(cluster: &Harness) -> Vec<String> {
    cluster.sleep(seconds(60)).await;
    let nodes = cluster.context().informer::<Node>().list();
    let targeted = nodes
        .iter()
        .filter(|node| node.annotation(names::DESIRED_CONFIG) == Some("new"));
    targeted.map(|node| node.name_str().to_owned()).collect()
}

/// Waits until the pool has another target than `previous`, and gives it.
async fn next_target(cluster: &Harness, previous: &str) -> String {
    let has_changed = |pool: &MachineConfigPool| pool.spec.configuration.name != previous;
    cluster
        .wait_for("worker", seconds(15), has_changed)
        .await
        .spec
        .configuration
        .name
        .clone()
}

fn has(pool: &MachineConfigPool, condition: &str) -> bool {
    pool.status
        .as_ref()
        .is_some_and(|status| status.conditions.is_true(condition))
}

#[test]
fn a_new_config_gives_its_pool_a_merged_target_and_deleting_it_brings_the_old_one_back() {
    run("4.20", async |cluster, context| {
        add_pool(cluster, json!({})).await;
        add_config(cluster, "00-base", json!({"kernelArguments": ["quiet"]})).await;
        start_render_controller(cluster, context).await;
        let first = next_target(cluster, "").await;

        add_config(cluster, "50-extra", json!({"kernelArguments": ["nosmt"]})).await;
        let second = next_target(cluster, &first).await;
        let rendered = cluster.get::<MachineConfig>(&second).await.unwrap();
        assert_eq!(rendered.spec.kernel_arguments, ["quiet", "nosmt"]);

        cluster.delete::<MachineConfig>("50-extra").await;
        assert_eq!(next_target(cluster, &second).await, first);
    });
}

#[test]
fn a_config_that_cannot_be_merged_degrades_the_render_and_leaves_the_target() {
    run("4.20", async |cluster, context| {
        add_pool(cluster, json!({})).await;
        add_config(cluster, "00-base", json!({})).await;
        start_render_controller(cluster, context).await;
        let target = next_target(cluster, "").await;

        add_config(
            cluster,
            "50-bad",
            json!({"config": {"ignition": {"version": "9.9.9"}}}),
        )
        .await;
        let pool = cluster
            .wait_for("worker", seconds(15), |pool| has(pool, "RenderDegraded"))
            .await;
        assert_eq!(pool.spec.configuration.name, target);

        cluster.delete::<MachineConfig>("50-bad").await;
        cluster
            .wait_for("worker", seconds(15), |pool| !has(pool, "RenderDegraded"))
            .await;
    });
}

#[test]
fn a_new_target_goes_to_the_next_node_only_when_the_last_one_is_done() {
    run("4.20", async |cluster, context| {
        add_nodes(cluster, &["a", "b"]).await;
        add_pool(cluster, json!({"configuration": {"name": "new"}})).await;
        start_node_controller(cluster, context).await;
        assert_eq!(targeted_nodes(cluster).await, ["a"]);
        let events = cluster.tracing_events();
        assert!(
            events
                .iter()
                .any(|event| event.starts_with(r#"chose a node to update pool="worker" node="a""#)),
            "{events:?}"
        );

        report_as_daemon(cluster, "a", json!({names::CURRENT_CONFIG: "new"})).await;
        assert_eq!(targeted_nodes(cluster).await, ["a", "b"]);
        assert!(has(&cluster.get("worker").await.unwrap(), "Updating"));

        report_as_daemon(cluster, "b", json!({names::CURRENT_CONFIG: "new"})).await;
        cluster
            .wait_for("worker", seconds(15), |pool| has(pool, "Updated"))
            .await;
    });
}

#[test]
fn a_paused_pool_updates_no_node_until_it_is_resumed() {
    run("4.20", async |cluster, context| {
        add_nodes(cluster, &["a", "b", "c"]).await;
        add_pool(
            cluster,
            json!({"configuration": {"name": "new"}, "paused": true, "maxUnavailable": 2}),
        )
        .await;
        start_node_controller(cluster, context).await;
        assert!(targeted_nodes(cluster).await.is_empty());

        cluster
            .patch::<MachineConfigPool>("worker", json!({"spec": {"paused": false}}))
            .await;
        assert_eq!(targeted_nodes(cluster).await, ["a", "b"]);
    });
}

#[test]
fn a_degraded_node_degrades_its_pool_and_stops_the_rollout() {
    run("4.20", async |cluster, context| {
        add_nodes(cluster, &["a", "b"]).await;
        add_pool(cluster, json!({"configuration": {"name": "new"}})).await;
        start_node_controller(cluster, context).await;
        assert_eq!(targeted_nodes(cluster).await, ["a"]);

        report_as_daemon(
            cluster,
            "a",
            json!({names::DAEMON_STATE: "Degraded", names::DAEMON_REASON: "disk full"}),
        )
        .await;
        let pool = cluster
            .wait_for("worker", seconds(15), |pool| has(pool, "Degraded"))
            .await;
        let condition = pool
            .status
            .as_ref()
            .unwrap()
            .conditions
            .find_true("NodeDegraded")
            .unwrap();
        assert_eq!(condition.message, r#"Node a is reporting: "disk full""#);
        assert_eq!(targeted_nodes(cluster).await, ["a"]);
    });
}
