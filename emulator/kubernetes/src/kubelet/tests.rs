//! Direct tests of one kubelet. The tests bind their pods themselves, as no scheduler runs.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};

use crate::harness::{Harness, run, seconds};
use crate::host::Machine;
use crate::pod::{NodeExt, PodExt};
use crate::{Programs, plain};

/// Boots a machine with four CPUs, and waits until its node is ready.
async fn boot(cluster: &Harness) -> Arc<Machine> {
    let machine = cluster.add_machines("{role: worker}").remove(0);
    cluster.start_kubelets(&Programs::default());
    plain::boot(&machine);
    cluster
        .wait_for("worker-0", seconds(70), |node: &Node| {
            node.status_of("Ready") == "True"
        })
        .await;
    machine
}

/// Creates the pod `app` on that node. Its container has these further `fields`.
async fn add_pod(cluster: &Harness, fields: &str) {
    let spec = format!("{{nodeName: worker-0, containers: [{{name: app, image: app, {fields}}}]}}");
    cluster
        .create(&format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: app}}, spec: {spec}}}"
        ))
        .await;
}

#[test]
fn a_reboot_restarts_the_container_of_a_running_pod() {
    let restarts = |pod: &Pod| {
        pod.status
            .as_ref()
            .unwrap()
            .container_statuses
            .as_ref()
            .unwrap()[0]
            .restart_count
    };
    run(async |cluster| {
        let machine = boot(cluster).await;
        add_pod(cluster, "").await;
        let pod = cluster
            .wait_for("default/app", seconds(5), Pod::is_ready)
            .await;
        assert_eq!(restarts(&pod), 0);

        machine.reboot("the test asked for it");
        cluster
            .wait_for("default/app", seconds(75), |pod: &Pod| {
                pod.is_ready() && restarts(pod) == 1
            })
            .await;
    });
}

#[test]
fn a_pod_that_asks_for_more_than_the_node_has_is_rejected() {
    run(async |cluster| {
        boot(cluster).await;
        add_pod(cluster, "resources: {requests: {cpu: '5'}}").await;
        let pod = cluster
            .wait_for("default/app", seconds(1), |pod: &Pod| {
                pod.phase() == "Failed"
            })
            .await;
        assert_eq!(
            pod.status.as_ref().unwrap().reason.as_deref(),
            Some("OutOfcpu")
        );
    });
}

#[test]
fn a_missing_config_map_holds_a_pod_up_until_it_is_created() {
    run(async |cluster| {
        boot(cluster).await;
        add_pod(cluster, "envFrom: [{configMapRef: {name: settings}}]").await;
        cluster.sleep(seconds(60)).await;
        assert_eq!(
            cluster.get::<Pod>("default/app").await.unwrap().phase(),
            "Pending"
        );

        cluster
            .create("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}")
            .await;
        cluster
            .wait_for("default/app", seconds(20), Pod::is_ready)
            .await;
    });
}
