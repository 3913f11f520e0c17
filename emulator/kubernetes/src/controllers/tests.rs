//! Direct tests of the main controllers. Each starts one controller, and plays the other fakes'
//! parts through the API.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use serde_json::json;

use super::{
    cron_job, daemon_set, deployment, discovery, garbage, job, node_lifecycle, replica_set,
    stateful_set,
};
use crate::harness::{Harness, run, seconds};
use crate::machinery::meta::Meta;
use crate::machinery::{Deletion, Key, Optional};
use crate::pod::{NodeExt, PodExt, placement};

/// A workload of `apps/v1` that is called `web`. Its spec has a selector, a template and these
/// `fields`.
fn workload(kind: &str, fields: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: {kind}
metadata: {{name: web}}
spec:
  selector: {{matchLabels: {{app: web}}}}
  template: {{metadata: {{labels: {{app: web}}}}, spec: {{containers: [{{name: web, image: web}}]}}}}
  {fields}"
    )
}

const JOB_TEMPLATE: &str =
    "template: {spec: {restartPolicy: Never, containers: [{name: work, image: work}]}}";

fn names<K: Meta>(objects: &[Arc<K>]) -> Vec<&str> {
    objects.iter().map(|object| object.name_str()).collect()
}

async fn make_ready(cluster: &Harness, pod: &str) {
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    cluster.set_status::<Pod>(pod, status).await;
}

#[test]
fn deleting_a_pod_of_a_replica_set_brings_a_replacement() {
    run(async |cluster| {
        replica_set::start(cluster.context());
        cluster.create(&workload("ReplicaSet", "replicas: 2")).await;
        let pods = cluster
            .wait_for_all::<Pod>(seconds(1), |pods| pods.len() == 2)
            .await;

        cluster.delete::<Pod>(&pods[0].key().to_string()).await;
        let is_replaced =
            |now: &[Arc<Pod>]| now.len() == 2 && !names(now).contains(&pods[0].name_str());
        cluster.wait_for_all(seconds(1), is_replaced).await;
    });
}

#[test]
fn scaling_a_replica_set_down_spares_the_pod_that_is_ready() {
    run(async |cluster| {
        replica_set::start(cluster.context());
        cluster.create(&workload("ReplicaSet", "replicas: 3")).await;
        let pods = cluster
            .wait_for_all::<Pod>(seconds(1), |pods| pods.len() == 3)
            .await;
        make_ready(cluster, &pods[1].key().to_string()).await;

        cluster
            .patch::<ReplicaSet>("default/web", json!({"spec": {"replicas": 1}}))
            .await;
        let left = cluster
            .wait_for_all::<Pod>(seconds(1), |pods| pods.len() == 1)
            .await;
        assert_eq!(names(&left), [pods[1].name_str()]);
    });
}

#[test]
fn a_new_template_surges_by_one_pod_and_waits_until_that_is_available() {
    fn sizes(sets: &[Arc<ReplicaSet>]) -> Vec<i32> {
        let mut sets = sets.to_vec();
        sets.sort_by_key(|set| {
            set.annotation("deployment.kubernetes.io/revision")
                .map(str::to_owned)
        });
        sets.iter()
            .filter_map(|set| set.spec.given()?.replicas)
            .collect()
    }
    let available =
        |pods: i32| json!({"replicas": pods, "readyReplicas": pods, "availableReplicas": pods});

    run(async |cluster| {
        deployment::start(cluster.context());
        cluster.create(&workload("Deployment", "replicas: 2")).await;
        let old = cluster
            .wait_for_all(seconds(1), |sets| sizes(sets) == [2])
            .await
            .remove(0);
        cluster
            .set_status::<ReplicaSet>(&old.key().to_string(), available(2))
            .await;

        let template = json!({"metadata": {"annotations": {"version": "2"}}});
        cluster
            .patch::<Deployment>("default/web", json!({"spec": {"template": template}}))
            .await;
        cluster.sleep(seconds(60)).await;
        let sets = cluster
            .wait_for_all(seconds(1), |sets| sizes(sets) == [2, 1])
            .await;

        let new = sets.iter().find(|set| set.key() != old.key()).unwrap();
        cluster
            .set_status::<ReplicaSet>(&new.key().to_string(), available(1))
            .await;
        cluster
            .wait_for_all(seconds(1), |sets| sizes(sets) == [1, 1])
            .await;
    });
}

#[test]
fn a_daemon_set_gets_a_pod_for_a_tainted_node_only_once_the_taint_is_removed() {
    fn targets(pods: &[Arc<Pod>]) -> Vec<String> {
        let target = |pod: &Arc<Pod>| {
            let term = &placement::required_node_affinity(pod.pod_spec())
                .unwrap()
                .node_selector_terms[0];
            term.match_fields.as_ref().unwrap()[0]
                .values
                .as_ref()
                .unwrap()[0]
                .clone()
        };
        let mut nodes: Vec<_> = pods.iter().map(target).collect();
        nodes.sort();
        nodes
    }

    run(async |cluster| {
        for node in ["a", "b"] {
            cluster
                .create(&format!(
                    "{{apiVersion: v1, kind: Node, metadata: {{name: {node}}}}}"
                ))
                .await;
        }
        let taints = |taints| json!({"spec": {"taints": taints}});
        cluster.patch::<Node>("a", taints(json!([]))).await;
        cluster
            .patch::<Node>(
                "b",
                taints(json!([{"key": "example.com/busy", "effect": "NoSchedule"}])),
            )
            .await;
        daemon_set::start(cluster.context());
        cluster.create(&workload("DaemonSet", "")).await;
        cluster.sleep(seconds(60)).await;
        cluster
            .wait_for_all(seconds(1), |pods| targets(pods) == ["a"])
            .await;

        cluster.patch::<Node>("b", taints(json!([]))).await;
        cluster
            .wait_for_all(seconds(1), |pods| targets(pods) == ["a", "b"])
            .await;
    });
}

#[test]
fn a_stateful_set_creates_its_second_pod_only_once_the_first_is_ready() {
    run(async |cluster| {
        stateful_set::start(cluster.context());
        cluster
            .create(&workload("StatefulSet", "replicas: 2"))
            .await;
        cluster.sleep(seconds(60)).await;
        cluster
            .wait_for_all::<Pod>(seconds(1), |pods| names(pods) == ["web-0"])
            .await;

        make_ready(cluster, "default/web-0").await;
        cluster
            .wait_for_all::<Pod>(seconds(1), |pods| names(pods) == ["web-0", "web-1"])
            .await;
    });
}

#[test]
fn a_failed_pod_is_replaced_after_a_backoff_until_the_limit_fails_the_job() {
    run(async |cluster| {
        job::start(cluster.context());
        let spec = format!("{{backoffLimit: 1, {JOB_TEMPLATE}}}");
        cluster
            .create(&format!(
                "{{apiVersion: batch/v1, kind: Job, metadata: {{name: work}}, spec: {spec}}}"
            ))
            .await;

        for attempt in 1..=2 {
            let pods = cluster
                .wait_for_all::<Pod>(seconds(15), |pods| pods.len() == attempt)
                .await;
            let active = pods.iter().find(|pod| pod.is_active()).unwrap();
            cluster
                .set_status::<Pod>(&active.key().to_string(), json!({"phase": "Failed"}))
                .await;
        }
        assert!(cluster.context().clock.elapsed() >= seconds(10));
        let job = cluster
            .wait_for("default/work", seconds(1), |job: &Job| {
                job::ending(job) == Some("Failed")
            })
            .await;
        assert_eq!(job.status.as_ref().unwrap().failed, Some(2));
    });
}

#[test]
fn a_job_that_still_runs_holds_up_the_next_one_of_a_cron_job_that_forbids_overlap() {
    run(async |cluster| {
        cron_job::start(cluster.context());
        let spec = format!(
            "{{schedule: '*/5 * * * *', concurrencyPolicy: Forbid, jobTemplate: {{spec: {{{JOB_TEMPLATE}}}}}}}"
        );
        cluster
            .create(&format!(
                "{{apiVersion: batch/v1, kind: CronJob, metadata: {{name: work}}, spec: {spec}}}"
            ))
            .await;
        let first = cluster
            .wait_for_all::<Job>(seconds(301), |jobs| jobs.len() == 1)
            .await
            .remove(0);

        cluster.sleep(seconds(3600)).await;
        cluster
            .wait_for_all::<Job>(seconds(1), |jobs| names(jobs) == [first.name_str()])
            .await;

        // By default a Job waits for the garbage collector to orphan its pods.
        let at_once = Deletion {
            propagation: Some("Background"),
            ..Deletion::default()
        };
        cluster
            .api()
            .delete::<Job>(&first.key(), at_once)
            .await
            .unwrap();
        cluster
            .wait_for_all::<Job>(seconds(301), |jobs| {
                jobs.iter().any(|job| job.key() != first.key())
            })
            .await;
    });
}

/// Starts the garbage collector, and creates the ConfigMap `owner` with the ConfigMap `dependent`.
async fn start_collecting(cluster: &Harness) {
    garbage::start(
        cluster.context(),
        &discovery::Discovery::start(cluster.context()),
    );
    for name in ["owner", "dependent"] {
        cluster
            .create(&format!(
                "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"
            ))
            .await;
    }
    let owner = cluster.get::<ConfigMap>("default/owner").await.unwrap();
    let reference =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner.uid_str()});
    cluster
        .patch::<ConfigMap>(
            "default/dependent",
            json!({"metadata": {"ownerReferences": [reference]}}),
        )
        .await;
    cluster.sleep(seconds(60)).await;
    assert!(
        cluster
            .get::<ConfigMap>("default/dependent")
            .await
            .is_some()
    );
}

#[test]
fn deleting_an_owner_gets_its_dependent_collected_and_an_event_says_why() {
    run(async |cluster| {
        start_collecting(cluster).await;
        cluster.delete::<ConfigMap>("default/owner").await;
        cluster
            .wait_for_all::<ConfigMap>(seconds(1), |maps| !names(maps).contains(&"dependent"))
            .await;

        let why = "deleting the object, as none of its owners remains kind=ConfigMap object=default/dependent";
        let events = cluster.tracing_events();
        assert!(
            events.iter().any(|event| event.starts_with(why)),
            "{events:#?}"
        );
    });
}

#[test]
fn deleting_an_owner_with_the_orphan_policy_only_takes_the_reference_off_its_dependent() {
    run(async |cluster| {
        start_collecting(cluster).await;
        let orphaning = Deletion {
            propagation: Some("Orphan"),
            ..Deletion::default()
        };
        cluster
            .api()
            .delete::<ConfigMap>(&Key::new("default", "owner"), orphaning)
            .await
            .unwrap();
        cluster
            .wait_for_all::<ConfigMap>(seconds(1), |maps| !names(maps).contains(&"owner"))
            .await;
        let dependent = cluster.get::<ConfigMap>("default/dependent").await.unwrap();
        assert_eq!(dependent.metadata.owner_references, None);
    });
}

#[test]
fn a_node_that_stays_silent_for_its_grace_period_is_declared_unknown_and_tainted() {
    run(async |cluster| {
        node_lifecycle::start(cluster.context());
        cluster.add_machines("{role: worker}");
        let status = "{conditions: [{type: Ready, status: 'True'}]}";
        cluster
            .create(&format!(
                "{{apiVersion: v1, kind: Node, metadata: {{name: worker-0}}, status: {status}}}"
            ))
            .await;
        cluster.sleep(seconds(49)).await;
        assert_eq!(
            cluster
                .get::<Node>("worker-0")
                .await
                .unwrap()
                .status_of("Ready"),
            "True"
        );

        let is_tainted = |node: &Node| {
            node.taints()
                .iter()
                .any(|taint| taint.key == "node.kubernetes.io/unreachable")
        };
        let node = cluster.wait_for("worker-0", seconds(7), is_tainted).await;
        assert_eq!(node.status_of("Ready"), "Unknown");
    });
}
