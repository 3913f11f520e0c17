//! The drain controller: cordons, drains and uncordons nodes when their daemons ask.
//!
//! A daemon writes its request into the Node's annotation `desiredDrain`, and the controller copies
//! it to `lastAppliedDrain` when it is done. Nodes are served concurrently. Pods leave by eviction,
//! so a PodDisruptionBudget can hold a drain for as long as the request stands.
//!
//! Upstream: `openshift/machine-config-operator/pkg/controller/drain/drain_controller.go`,
//! `k8s.io/kubectl/pkg/drain/drain.go`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use k8s_openapi::api::core::v1::{Node, Pod};
use kubestage_kubernetes::machinery::meta::{self, Meta};
use kubestage_kubernetes::machinery::{ApiResult, ErrorExt, Key};
use kubestage_openshift::names::{DESIRED_DRAIN, LAST_APPLIED_DRAIN};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::config_node::{self, Stage};
use super::{DELAY, annotate};
use crate::openshift::operand::Operand;

/// How long one attempt waits for the pods to go.
const ATTEMPT: Duration = Duration::from_secs(90);
const MINUTE: Duration = Duration::from_secs(60);

/// Why an attempt failed.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Api(#[from] kube::Error),
    #[error("error when evicting pods {}: global timeout reached: 1m30s", .0.join(", "))]
    PodsRemain(Vec<String>),
}

/// The node's request, unless it has been carried out.
fn open_request(node: &Node) -> Option<&str> {
    node.annotation(DESIRED_DRAIN)
        .filter(|request| node.annotation(LAST_APPLIED_DRAIN) != Some(request))
}

pub(super) async fn run(operand: &Operand) {
    let nodes = operand.context.informer::<Node>();
    let asking = nodes.index("open drain request", |node| {
        open_request(node)
            .map(|_| String::new())
            .into_iter()
            .collect()
    });
    let mut changes = nodes.changes();
    let mut busy = BTreeSet::new();
    let mut tasks = FuturesUnordered::new();
    loop {
        for node in asking.get("") {
            if busy.insert(node.key()) {
                tasks.push(serve(operand, node));
            }
        }
        tokio::select! {
            biased;
            Some(key) = tasks.next() => {
                busy.remove(&key);
            }
            _ = changes.changed() => {}
        }
    }
}

/// Works on one node's request until it is done or withdrawn, and returns the node's key.
async fn serve(operand: &Operand, node: Arc<Node>) -> Key {
    let key = node.key();
    let name = node.name_str();
    let Some(request) = open_request(&node) else {
        return key;
    };
    let attempts = async {
        let started = Instant::now();
        sleep(DELAY).await;
        while let Err(error) = attempt(operand, &node, request).await {
            let pause = if started.elapsed() < 10 * MINUTE {
                MINUTE
            } else {
                5 * MINUTE
            };
            tracing::debug!(
                node = name,
                request,
                %error,
                ?pause,
                "the drain controller will try again"
            );
            operand.log(format!(
                "node {name}: Drain failed. Waiting {pause:?} then retrying. Error: {error}"
            ));
            sleep(pause).await;
        }
    };
    let nodes = operand.context.informer::<Node>();
    let withdrawn = nodes.wait_for(&key, |now| {
        (now.as_deref().and_then(open_request) != Some(request)).then_some(())
    });
    tokio::select! {
        biased;
        () = attempts => {}
        () = withdrawn => {}
    }
    key
}

async fn attempt(operand: &Operand, asking: &Node, request: &str) -> Result<(), Error> {
    let node = asking.name_str();
    let drain = request.starts_with("drain-");
    operand.log(format!(
        "node {node}: {}",
        if drain { "cordoning" } else { "uncordoning" }
    ));
    let patch = json!({"spec": {"unschedulable": drain.then_some(true)}});
    operand
        .api
        .patch::<Node>(&Key::cluster(node), &patch)
        .await?;
    if drain {
        config_node::note(operand, asking, Stage::Draining).await;
        let emptied = async {
            // A pod may have been bound just before the cordon.
            while let pods @ [_, ..] = &evictable(operand, node)[..] {
                futures::future::join_all(pods.iter().map(|pod| evict(operand, pod))).await;
            }
        };
        if timeout(ATTEMPT, emptied).await.is_err() {
            return Err(Error::PodsRemain(
                evictable(operand, node)
                    .iter()
                    .map(|pod| pod.key().to_string())
                    .collect(),
            ));
        }
    }
    config_node::note(
        operand,
        asking,
        if drain {
            Stage::Drained
        } else {
            Stage::Uncordoned
        },
    )
    .await;
    operand.log(format!(
        "node {node}: operation successful; applying completion annotation"
    ));
    tracing::debug!(
        node,
        request,
        "{}",
        if drain {
            "drained the node"
        } else {
            "uncordoned the node"
        }
    );
    Ok(annotate(operand, node, &[(LAST_APPLIED_DRAIN, request)]).await?)
}

/// All of a node's pods but those that would come straight back: DaemonSets' and static ones.
fn evictable(operand: &Operand, node: &str) -> Vec<Arc<Pod>> {
    let by_node = operand.context.informer::<Pod>().index("node", |pod| {
        pod.spec
            .as_ref()
            .and_then(|spec| spec.node_name.clone())
            .into_iter()
            .collect()
    });
    let mut pods = by_node.get(node);
    pods.retain(|pod| {
        pod.annotation("kubernetes.io/config.mirror").is_none()
            && meta::controller(&pod.metadata).is_none_or(|owner| owner.kind != "DaemonSet")
    });
    pods
}

/// Requests the pod's eviction until it is granted, and then waits until the pod is gone.
async fn evict(operand: &Operand, pod: &Pod) {
    let namespace = pod.namespace_str();
    let name = pod.name_str();
    operand.log(format!("evicting pod {namespace}/{name}"));
    while let Err(error) = request_eviction(operand, pod).await {
        let error = error.message();
        tracing::debug!(pod = %pod.key(), %error, "an eviction was refused");
        operand.log(format!(
            "error when evicting pods/{name:?} -n {namespace:?} (will retry after 5s): {error}"
        ));
        sleep(DELAY).await;
    }
    let pods = operand.context.informer::<Pod>();
    pods.wait_for(&pod.key(), |now| {
        now.is_none_or(|now| now.uid_str() != pod.uid_str())
            .then_some(())
    })
    .await;
}

async fn request_eviction(operand: &Operand, pod: &Pod) -> ApiResult {
    let namespace = pod.namespace_str();
    let name = pod.name_str();
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid_str()}},
    });
    match operand
        .api
        .post::<Pod>(&pod.key(), "eviction", &eviction)
        .await
    {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}
