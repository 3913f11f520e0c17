//! Direct tests of the running scheduler. The tests write the Nodes themselves, as no kubelet runs.

use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::json;

use crate::harness::{Harness, run, seconds};
use crate::machinery::meta::Meta;
use crate::pod::PodExt;

async fn add_node(cluster: &Harness, name: &str, cpus: u32) {
    let status = format!("{{allocatable: {{cpu: '{cpus}', memory: 8Gi, pods: '10'}}}}");
    cluster
        .create(&format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: {name}}}, status: {status}}}"
        ))
        .await;
    // Admission taints a new node as not ready, and no node lifecycle controller runs to undo that.
    cluster
        .patch::<Node>(name, json!({"spec": {"taints": []}}))
        .await;
}

/// Creates a pod that asks for two CPUs, and has these further `fields` in its spec.
async fn add_pod(cluster: &Harness, name: &str, fields: &str) {
    let spec = format!(
        "{{containers: [{{name: app, image: app, resources: {{requests: {{cpu: '2'}}}}}}], {fields}}}"
    );
    cluster
        .create(&format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {spec}}}"
        ))
        .await;
}

#[test]
fn a_pod_that_fits_nowhere_is_told_why_and_is_bound_once_a_larger_node_joins() {
    run(async |cluster| {
        super::start(cluster.context());
        add_node(cluster, "small", 1).await;
        add_pod(cluster, "app", "").await;
        let pod = cluster
            .wait_for("default/app", seconds(1), |pod: &Pod| {
                pod.condition("PodScheduled").is_some()
            })
            .await;
        let message = pod
            .condition("PodScheduled")
            .unwrap()
            .message
            .as_deref()
            .unwrap();
        assert!(
            message.starts_with("0/1 nodes are available: 1 Insufficient cpu."),
            "{message}"
        );

        add_node(cluster, "large", 4).await;
        cluster
            .wait_for("default/app", seconds(11), |pod: &Pod| {
                pod.node_name() == Some("large")
            })
            .await;
    });
}

#[test]
fn a_pod_of_higher_priority_preempts_the_one_that_fills_the_node() {
    run(async |cluster| {
        super::start(cluster.context());
        add_node(cluster, "only", 2).await;
        cluster
            .create("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}")
            .await;
        add_pod(cluster, "filler", "").await;
        cluster
            .wait_for("default/filler", seconds(1), |pod: &Pod| {
                pod.node_name().is_some()
            })
            .await;

        add_pod(cluster, "urgent", "priorityClassName: high").await;
        cluster
            .wait_for("default/filler", seconds(1), |pod: &Pod| pod.is_deleting())
            .await;
        let nominated =
            |pod: &Pod| pod.status.as_ref().unwrap().nominated_node_name.as_deref() == Some("only");
        cluster
            .wait_for("default/urgent", seconds(1), nominated)
            .await;
    });
}
