//! What the operator always keeps in place: the Tuned `default`, the agent's DaemonSet, and the
//! ClusterOperator.
//!
//! The ClusterOperator's conditions come from the DaemonSet's rollout and from a [`Tally`] of the
//! Profiles. A degraded Profile does not degrade the operator, but nodes that disagree on their
//! kernel arguments do.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/pkg/operator/status.go`,
//! `openshift/cluster-node-tuning-operator/pkg/manifests/manifests.go`.
//!
//! Differences: in an update it reports its new version once every agent has it. OpenShift's does
//! so as soon as it is `Available`.

use k8s_openapi::api::apps::v1::DaemonSet;
use kube::Resource;
use kubestage_openshift::config::{ClusterOperator, ClusterOperatorSpec, RelatedObject};
use kubestage_openshift::names::{MASTER_ROLE, NODE_TUNING_NAMESPACE};
use kubestage_openshift::tuned::Tuned;
use kubestage_openshift::{Condition, Conditions};
use serde_json::{Value, json};

use super::{CLUSTER_OPERATOR, DAEMON_SET, Operator};
use crate::agent::{KUBELET_KUBECONFIG, ROOT};
use crate::release::{Fact, Release};
use crate::write::Error;

pub(super) const DEFAULT_TUNED: &str = "default";
const KUBELET_HOME: &str = "/var/lib/kubelet";
/// The agent's name among the ClusterOperator's versions, and the name that it had in older
/// releases.
const OPERAND: &str = "ocp-tuned";
const OLD_OPERAND: &str = "openshift-tuned";

/// How many of the nodes' Profiles are in each state.
#[derive(Default)]
pub(super) struct Tally {
    pub total: usize,
    pub pending: usize,
    pub degraded: usize,
    pub conflicting: usize,
    /// Those whose `machineConfigLabels` several pools select.
    pub across_pools: usize,
}

pub(super) fn default_tuned(release: Release) -> Tuned {
    let data = "[main]\nsummary=Adds the cloud provider's profile, if there is one\n\
        include=-provider-${f:exec:cat:/var/lib/ocp-tuned/provider},openshift\n";
    let master = if release.is(Fact::MATCHES_CONTROL_PLANE_ROLE) {
        "node-role.kubernetes.io/control-plane"
    } else {
        MASTER_ROLE
    };
    let control_plane = json!([{"label": master}, {"label": "node-role.kubernetes.io/infra"}]);
    let tuned = json!({
        "metadata": {"name": DEFAULT_TUNED, "namespace": NODE_TUNING_NAMESPACE},
        "spec": {
            "profile": [{"name": "openshift", "data": data}],
            "recommend": [
                {"profile": "openshift-control-plane", "priority": 30, "match": control_plane},
                {"profile": "openshift-node", "priority": 40},
            ],
        },
    });
    serde_json::from_str(&tuned.to_string()).expect("the default Tuned is well formed")
}

impl Operator {
    pub(super) fn operand_name(&self) -> &'static str {
        if self.release.is(Fact::AGENT_IS_OCP_TUNED) {
            OPERAND
        } else {
            OLD_OPERAND
        }
    }

    pub(super) async fn ensure_daemon_set(&self, owner: &Tuned) -> Result<(), Error> {
        let labels = json!({"openshift-app": DAEMON_SET});
        let container = json!({
            "name": "tuned",
            "image": self.config.image,
            "imagePullPolicy": "IfNotPresent",
            "args": [
                "agent",
                format!("--root={ROOT}"),
                format!("--node-kubeconfig={KUBELET_KUBECONFIG}")
            ],
            "env": [
                {"name": "OCP_NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
                {"name": "RELEASE_VERSION", "value": self.config.release_version},
                {"name": "CLUSTER_NODE_TUNED_IMAGE", "value": self.config.image},
            ],
            "resources": {"requests": {"cpu": "10m", "memory": "20Mi"}},
            "securityContext": {"privileged": true, "runAsUser": 0},
            "volumeMounts": [
                {"name": "host", "mountPath": ROOT, "mountPropagation": "HostToContainer"},
                // The kubeconfig names its certificate by the path that it has on the machine.
                {"name": "kubelet", "mountPath": KUBELET_HOME, "mountPropagation": "HostToContainer", "readOnly": true},
            ],
        });
        let pod = json!({
            "serviceAccountName": "tuned",
            "priorityClassName": "system-node-critical",
            // Network sysctls belong to the network namespace of whoever writes them.
            "hostNetwork": true,
            "hostIPC": true,
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": [{"operator": "Exists"}],
            "containers": [container],
            "volumes": [
                {"name": "host", "hostPath": {"path": "/", "type": "Directory"}},
                {"name": "kubelet", "hostPath": {"path": KUBELET_HOME, "type": "Directory"}},
            ],
        });
        let management = json!({"target.workload.openshift.io/management": r#"{"effect": "PreferredDuringScheduling"}"#});
        let wanted = json!({
            "metadata": {
                "name": DAEMON_SET,
                "namespace": NODE_TUNING_NAMESPACE,
                "labels": labels,
                "ownerReferences": [owner.controller_owner_ref(&())],
            },
            "spec": {
                "selector": {"matchLabels": labels},
                "updateStrategy": {
                    "type": "RollingUpdate",
                    "rollingUpdate": {"maxUnavailable": "10%"}
                },
                "template": {
                    "metadata": {"labels": labels, "annotations": management},
                    "spec": pod
                },
            },
        });
        let wanted: DaemonSet =
            serde_json::from_str(&wanted.to_string()).expect("the DaemonSet is well formed");
        let copy_spec = |found: &mut DaemonSet, wanted: DaemonSet| {
            // The server adds defaults, so only the fields that are set here can be compared.
            if !includes(&json!(found.spec), &json!(wanted.spec)) {
                found.spec = wanted.spec;
            }
        };
        self.writer
            .ensure(
                self.daemon_sets.get(DAEMON_SET).as_deref(),
                wanted,
                copy_spec,
            )
            .await
    }

    /// Reports in the ClusterOperator. There is no tally while the Tuned `default` is `Unmanaged`
    /// or `Removed`.
    pub(super) async fn report(&self, tally: Option<&Tally>) -> Result<(), Error> {
        let Some(found) = self.cluster_operators.get(CLUSTER_OPERATOR) else {
            return self
                .writer
                .create(&ClusterOperator::new(
                    CLUSTER_OPERATOR,
                    ClusterOperatorSpec {},
                ))
                .await;
        };
        let version = &self.config.release_version;
        let (available, rolled_out) = self.rollout();
        let mut updated = (*found).clone();
        let status = updated.status.get_or_insert_default();
        // During an update, a single node has no agent while its only one is replaced. That does
        // not count as an outage.
        let running = status.version(OPERAND).or(status.version(OLD_OPERAND));
        let available = available || running.is_some_and(|running| running != version);
        if rolled_out || tally.is_none() {
            status.set_version("operator", version);
        }
        if rolled_out {
            let operand = self.operand_name();
            status
                .versions
                .retain(|entry| entry.name == "operator" || entry.name == operand);
            status.set_version(operand, version);
        }
        let fine = |type_, holds| Condition::new(type_, holds).reason("AsExpected");
        let conditions = match tally {
            Some(tally) => conditions(self.release, tally, available, rolled_out, version),
            None => [
                fine("Available", true),
                fine("Progressing", false),
                fine("Degraded", false),
            ]
            .map(|condition| condition.message("The Tuned \"default\" is not Managed")),
        };
        for condition in conditions.into_iter().chain([fine("Upgradeable", true)]) {
            status.conditions.set(condition, jiff::Timestamp::now());
        }
        let related = |group: &str, resource: &str, name: &str| RelatedObject {
            group: group.into(),
            resource: resource.into(),
            name: name.into(),
            ..RelatedObject::default()
        };
        status.related_objects = vec![
            related("", "namespaces", NODE_TUNING_NAMESPACE),
            related("performance.openshift.io", "performanceprofiles", ""),
        ];
        if updated == *found {
            Ok(())
        } else {
            self.writer.update_status(&updated).await
        }
    }

    /// Whether any agent is available, and whether every agent is of this release.
    fn rollout(&self) -> (bool, bool) {
        let Some(daemon_set) = self.daemon_sets.get(DAEMON_SET) else {
            return (false, false);
        };
        let status = daemon_set.status.clone().unwrap_or_default();
        let containers = daemon_set
            .spec
            .iter()
            .flat_map(|spec| &spec.template.spec)
            .flat_map(|pod| &pod.containers);
        let current = containers
            .flat_map(|container| container.env.iter().flatten())
            .any(|env| {
                env.name == "RELEASE_VERSION"
                    && env.value.as_ref() == Some(&self.config.release_version)
            });
        let available = status.number_available.unwrap_or_default() > 0;
        let updated = status.observed_generation >= daemon_set.metadata.generation
            && status.updated_number_scheduled.unwrap_or_default()
                >= status.desired_number_scheduled;
        (available, available && current && updated)
    }
}

fn conditions(
    release: Release,
    tally: &Tally,
    available: bool,
    rolled_out: bool,
    version: &str,
) -> [Condition; 3] {
    let Tally {
        total,
        pending,
        degraded,
        conflicting,
        across_pools,
    } = tally;
    let waiting = format!("Waiting for {pending}/{total} Profiles to be applied");
    let waits_quietly = release.is(Fact::PROGRESSES_ONLY_IN_UPDATES);
    let condition = |type_, holds: bool, reason, message: String| {
        Condition::new(type_, holds).reason(reason).message(message)
    };
    let available = if !available {
        condition(
            "Available",
            false,
            "TunedUnavailable",
            "DaemonSet \"tuned\" has no available pod".into(),
        )
    } else if *degraded > 0 {
        // One administrator's typo in a profile must not hold up the cluster's upgrades, so it
        // degrades nothing.
        condition(
            "Available",
            true,
            "ProfileDegraded",
            format!("{degraded}/{total} Profiles failed to be applied"),
        )
    } else if *pending > 0 && waits_quietly {
        condition("Available", true, "ProfileProgressing", waiting.clone())
    } else {
        condition(
            "Available",
            true,
            "AsExpected",
            "The node agent is running".into(),
        )
    };
    let progressing = if !rolled_out {
        condition(
            "Progressing",
            true,
            "Reconciling",
            format!("Working towards {version:?}"),
        )
    } else if *pending > 0 && !waits_quietly {
        condition("Progressing", true, "ProfileProgressing", waiting)
    } else {
        condition(
            "Progressing",
            false,
            "AsExpected",
            format!("Cluster version is {version:?}"),
        )
    };
    let degraded = if *across_pools > 0 && release.is(Fact::REPORTS_SHARED_LABELS) {
        let message = format!(
            "{across_pools}/{total} Profiles use machineConfigLabels that match across multiple MCPs"
        );
        condition("Degraded", true, "MCLabelsAcrossMCPs", message)
    } else if *conflicting > 0 {
        condition(
            "Degraded",
            true,
            "ProfileConflict",
            format!("{conflicting}/{total} Profiles with bootcmdline conflict"),
        )
    } else {
        condition("Degraded", false, "AsExpected", String::new())
    };
    [available, progressing, degraded]
}

/// Whether `whole` has every field of `part`, with the same value.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(key, value)| includes(&whole[key], value)),
        (Value::Array(all), Value::Array(items)) => {
            all.len() == items.len()
                && all
                    .iter()
                    .zip(items)
                    .all(|(whole, part)| includes(whole, part))
        }
        _ => whole == part,
    }
}
