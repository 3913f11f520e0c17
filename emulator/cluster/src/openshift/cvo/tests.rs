//! Direct tests of the CVO, on a payload that has no component with pods.

use std::sync::Arc;

use kubestage_kubernetes::harness::{Harness, seconds};
use kubestage_openshift::config::{ClusterOperator, ClusterVersion};
use kubestage_openshift::{Condition, Conditions};
use serde_json::json;

use super::status::last_completed;
use crate::Release;
use crate::openshift::Context;
use crate::openshift::harness::run;

const MANIFESTS: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-config}}
---
{apiVersion: config.openshift.io/v1, kind: FeatureGate, metadata: {name: cluster}, spec: {}}
---
{apiVersion: config.openshift.io/v1, kind: ClusterOperator, metadata: {name: storage}, spec: {}}
---
apiVersion: config.openshift.io/v1
kind: ClusterVersion
metadata: {name: version}
spec: {clusterID: 11111111-1111-4111-8111-111111111111}
";

/// Starts the operator, and waits until it has installed the cluster's release.
async fn install(cluster: &Harness, context: &Context) {
    cluster.create(MANIFESTS).await;
    context.spawn(super::NAME, super::run(context.clone()));
    wait_until_at(cluster, &context.release()).await;
}

async fn wait_until_at(cluster: &Harness, release: &Release) -> Arc<ClusterVersion> {
    cluster
        .wait_for("version", seconds(900), |version| {
            last_completed(version) == Some(release.version())
        })
        .await
}

/// Waits until the ClusterVersion's condition of this `kind` is `False`, and gives it.
async fn wait_until_false(cluster: &Harness, kind: &str) -> Condition {
    let find = |version: &ClusterVersion| {
        version
            .status
            .as_ref()?
            .conditions
            .find_false(kind)
            .cloned()
    };
    let version = cluster
        .wait_for("version", seconds(300), |version| find(version).is_some())
        .await;
    find(&version).unwrap()
}

/// Sets the condition `Upgradeable` of the ClusterOperator `storage`.
async fn set_upgradeable(cluster: &Harness, context: &Context, is_upgradeable: bool) {
    let mut conditions = Vec::new();
    let condition = Condition::new("Upgradeable", is_upgradeable)
        .reason("Migration")
        .message("volumes are moving");
    conditions.set(condition, context.clock.now());
    cluster
        .set_status::<ClusterOperator>("storage", json!({"conditions": conditions}))
        .await;
}

async fn request_update(cluster: &Harness, release: &Release, force: bool) {
    let update = json!({"image": release.image(), "force": force});
    cluster
        .patch::<ClusterVersion>("version", json!({"spec": {"desiredUpdate": update}}))
        .await;
}

#[test]
fn an_operator_that_is_not_upgradeable_holds_a_minor_update_back_until_it_is() {
    run("4.20", async |cluster, context| {
        let next = "4.21".parse().unwrap();
        install(cluster, context).await;
        set_upgradeable(cluster, context, false).await;
        wait_until_false(cluster, "Upgradeable").await;

        request_update(cluster, &next, false).await;
        let refusal = wait_until_false(cluster, "ReleaseAccepted").await;
        assert_eq!(refusal.reason, "PreconditionChecks");
        assert!(
            refusal.message.contains("volumes are moving"),
            "{refusal:?}"
        );

        set_upgradeable(cluster, context, true).await;
        wait_until_at(cluster, &next).await;
    });
}

#[test]
fn a_forced_update_passes_that_operator_and_the_history_records_the_risk() {
    run("4.20", async |cluster, context| {
        let next = "4.21".parse().unwrap();
        install(cluster, context).await;
        set_upgradeable(cluster, context, false).await;
        wait_until_false(cluster, "Upgradeable").await;

        request_update(cluster, &next, true).await;
        let version = wait_until_at(cluster, &next).await;
        let risks = &version.status.as_ref().unwrap().history[0].accepted_risks;
        assert!(
            risks.starts_with("Forced through blocking failures")
                && risks.contains("volumes are moving"),
            "{risks}"
        );
    });
}
