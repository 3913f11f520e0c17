//! How the operator keeps a cluster on its minor release: by its `Upgradeable` condition, and by
//! adding admin gates.
//!
//! The condition is false while a pool is degraded, and in some releases for further causes. An
//! admin gate is an entry in the Cluster Version Operator's ConfigMap `admin-gates`, which the
//! administrator must acknowledge. The operator adds each gate while its cause lasts.
//!
//! Upstream: `openshift/machine-config-operator/pkg/operator/status.go` (`syncUpgradeableStatus`),
//! `admin_ack.go` (4.18 and 4.21),
//! `openshift/machine-config-operator/pkg/controller/container-runtime-config/admin_ack.go` (4.20).
//!
//! Differences: it does not block on an interrupted image build, on a ClusterImagePolicy named
//! `openshift` (4.20), or on old boot images (4.22).

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{ApiResult, Key, Passes, Resource};
use kubestage_openshift::config::{CgroupMode, Infrastructure, NodeConfig};
use kubestage_openshift::machineconfig::MachineConfigPool;
use kubestage_openshift::mirrors::{ImageContentSourcePolicy, ImageDigestMirrorSet};
use kubestage_openshift::{Condition, names};
use semver::Version;
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use super::required::is;
use crate::openshift::operand::Operand;
use crate::openshift::{cvo, podless};
use crate::release::Fact;

const BOOT_IMAGE_POLL: Duration = Duration::from_secs(60);

/// What [`upgradeable`] reads beside the pools. Nodes change often, so they are watched only where
/// they count.
pub(super) fn inputs(operand: &Operand) -> Vec<watch::Receiver<bool>> {
    let Operand {
        context, release, ..
    } = operand;
    let mut inputs = vec![context.informer::<NodeConfig>().changes()];
    if release.is(Fact::GATES_ON_RHEL_NODES) || release.is(Fact::REMARKS_ON_KUBELET_SKEW) {
        inputs.push(context.informer::<Node>().changes());
    }
    inputs
}

pub(super) fn upgradeable(operand: &Operand, pools: &[Arc<MachineConfigPool>]) -> Condition {
    let block = |reason: &str, message: &str| {
        Condition::new("Upgradeable", false)
            .reason(reason)
            .message(message)
    };
    let advice = "please see `oc get mcp` for further details";
    if pools.iter().any(|pool| is(pool, "Degraded")) {
        let message = format!(
            "One or more machine config pools are degraded, {advice} and resolve before upgrading"
        );
        return block("DegradedPool", &message);
    }
    let is_updating = pools.iter().any(|pool| is(pool, "Updating"));
    if is_updating && !operand.release.is(Fact::IGNORES_UPDATING_POOLS) {
        return block(
            "PoolUpdating",
            &format!("One or more machine config pools are updating, {advice}"),
        );
    }
    let settings = operand
        .context
        .informer::<NodeConfig>()
        .named(names::CLUSTER);
    if operand.release.is(Fact::GATES_ON_CGROUP_V1)
        && settings.is_some_and(|it| it.spec.cgroup_mode == CgroupMode::V1)
    {
        let message = "Cluster is using deprecated cgroup v1, which is removed in 4.19.  Please update the 'cgroupMode' in \
                       the 'cluster' object of nodes.config.openshift.io resource type to 'v2'.";
        return block("ClusterOnCgroupV1", message);
    }
    if let Some(message) = rhel_nodes(operand) {
        return block("RHELNodes", &message);
    }
    let remark = if is_updating {
        None
    } else {
        kubelet_skew(operand)
    };
    let (reason, message) = remark.unwrap_or(("AsExpected", String::new()));
    Condition::new("Upgradeable", true)
        .reason(reason)
        .message(message)
}

fn rhel_nodes(operand: &Operand) -> Option<String> {
    if !operand.release.is(Fact::GATES_ON_RHEL_NODES) {
        return None;
    }
    let mut nodes = operand.context.informer::<Node>().list();
    nodes.retain(|node| node.label("node.openshift.io/os_id") == Some("rhel"));
    let first = nodes.first()?;
    let system = first
        .status
        .as_ref()
        .and_then(|status| status.node_info.as_ref())
        .map_or("", |info| &info.os_image);
    Some(format!(
        "{} RHEL nodes, including {} ({system}), but OpenShift 4.19 requires RHCOS",
        nodes.len(),
        first.name_str()
    ))
}

/// A reason and a message about old kubelets. They block nothing, since that is the kube-apiserver
/// operator's job.
fn kubelet_skew(operand: &Operand) -> Option<(&'static str, String)> {
    if !operand.release.is(Fact::REMARKS_ON_KUBELET_SKEW) {
        return None;
    }
    let server: Version = operand
        .release
        .kubernetes_version()
        .trim_start_matches('v')
        .parse()
        .ok()?;
    let oldest_supported = Version::new(server.major, server.minor.saturating_sub(2), server.patch);
    let nodes = operand.context.informer::<Node>().list();
    let oldest = nodes
        .iter()
        .filter_map(|node| podless::kubelet_version(node).ok())
        .min()?;
    if oldest.minor < oldest_supported.minor {
        let message = format!(
            "One or more nodes have an unsupported kubelet version skew. Please see `oc get nodes` for details and \
             upgrade all nodes so that they have a kubelet version of at least {oldest_supported}."
        );
        return Some(("KubeletSkewUnsupported", message));
    }
    let message = format!(
        "Current kubelet version v{oldest} will not be supported by newer kube-apiserver. Please upgrade the kubelet \
         first if plan to upgrade the kube-apiserver"
    );
    (oldest.minor == oldest_supported.minor).then_some(("KubeletSkewPresent", message))
}

/// What makes an admin gate apply.
#[derive(Clone, Copy)]
enum Cause {
    ArmNodes,
    /// The cluster is on one of these platforms, and has not said whether its boot images are to be
    /// updated.
    BootImagesOf([&'static str; 2]),
    DigestMirrors,
}

struct AdminGate {
    release: Fact,
    cause: Cause,
    name: &'static str,
    message: &'static str,
}

const ADMIN_GATES: [AdminGate; 4] = [
    AdminGate {
        release: Fact::GATES_ON_OLD_BOOT_IMAGES,
        cause: Cause::ArmNodes,
        name: "ack-4.18-aarch64-bootloader-4.19",
        message: "This cluster has at least one aarch64 node. Its boot images must be new enough for 4.19.",
    },
    AdminGate {
        release: Fact::GATES_ON_OLD_BOOT_IMAGES,
        cause: Cause::BootImagesOf(["AWS", "GCP"]),
        name: "ack-4.18-boot-image-opt-out-in-4.19",
        message: "This cluster is GCP or AWS but lacks a boot image configuration. 4.19 will update its boot images.",
    },
    AdminGate {
        release: Fact::GATES_ON_MIRRORS,
        cause: Cause::DigestMirrors,
        name: "ack-4.20-sigstore-in-4.21",
        message: "This cluster has mirrors configured. 4.21 will require Sigstore signatures of its release images there.",
    },
    AdminGate {
        release: Fact::GATES_ON_MORE_BOOT_IMAGES,
        cause: Cause::BootImagesOf(["Azure", "VSphere"]),
        name: "ack-4.21-boot-image-opt-out-in-4.22",
        message: "This cluster is Azure or vSphere but lacks a boot image configuration. 4.22 will update its boot images.",
    },
];

/// Adds each of the release's gates while its cause lasts. Returns at once if the release has none.
pub(super) async fn keep_admin_gates(operand: &Operand) {
    let context = &operand.context;
    let gates: Vec<_> = ADMIN_GATES
        .iter()
        .filter(|gate| operand.release.is(gate.release))
        .collect();
    if gates.is_empty() {
        return;
    }
    let mut inputs = vec![context.informer::<ConfigMap>().changes()];
    inputs.extend(gates.iter().flat_map(|gate| gate.cause.inputs(operand)));
    let mut passes = Passes::new(Duration::from_secs(1), inputs);
    loop {
        passes.next().await;
        let result = sync_admin_gates(operand, &gates, &mut passes).await;
        passes.finish(result);
    }
}

async fn sync_admin_gates(
    operand: &Operand,
    gates: &[&AdminGate],
    passes: &mut Passes,
) -> ApiResult {
    let key = cvo::admin_gates_key();
    let Some(found) = operand.context.informer::<ConfigMap>().get(&key) else {
        return Ok(());
    };
    let mut changes = Map::new();
    for gate in gates {
        let is_listed = found
            .data
            .as_ref()
            .is_some_and(|data| data.contains_key(gate.name));
        let applies = gate.cause.applies(operand, passes).await?;
        if applies != is_listed {
            tracing::debug!(gate = gate.name, applies, "changing an admin gate");
            changes.insert(
                gate.name.to_owned(),
                if applies {
                    gate.message.into()
                } else {
                    Value::Null
                },
            );
        }
    }
    if changes.is_empty() {
        return Ok(());
    }
    operand
        .api
        .patch::<ConfigMap>(&key, &json!({"data": changes}))
        .await
        .map(drop)
}

impl Cause {
    fn inputs(self, operand: &Operand) -> Vec<watch::Receiver<bool>> {
        let context = &operand.context;
        match self {
            Self::ArmNodes => vec![context.informer::<Node>().changes()],
            Self::BootImagesOf(_) => vec![context.informer::<Infrastructure>().changes()],
            Self::DigestMirrors => vec![
                context.informer::<ImageDigestMirrorSet>().changes(),
                context.informer::<ImageContentSourcePolicy>().changes(),
            ],
        }
    }

    async fn applies(self, operand: &Operand, passes: &mut Passes) -> ApiResult<bool> {
        let context = &operand.context;
        Ok(match self {
            Self::ArmNodes => context.informer::<Node>().list().iter().any(|node| {
                let info = node
                    .status
                    .as_ref()
                    .and_then(|status| status.node_info.as_ref());
                info.is_some_and(|info| info.architecture == "arm64")
            }),
            Self::BootImagesOf(platforms) => {
                let infrastructure = context.informer::<Infrastructure>().named(names::CLUSTER);
                let status = infrastructure.as_ref().and_then(|it| it.status.as_ref());
                if !status.is_some_and(|status| {
                    platforms.contains(&status.platform_status.type_.as_str())
                }) {
                    return Ok(false);
                }
                passes.again_within(BOOT_IMAGE_POLL);
                !has_chosen_boot_images(operand).await?
            }
            Self::DigestMirrors => {
                context.informer::<ImageDigestMirrorSet>().count()
                    + context.informer::<ImageContentSourcePolicy>().count()
                    > 0
            }
        })
    }
}

/// Whether the user has configured `managedBootImages`. Our Rust type lacks the field, since
/// nothing else acts on it, so it is polled and not watched.
async fn has_chosen_boot_images(operand: &Operand) -> ApiResult<bool> {
    let resource = Resource {
        group: "operator.openshift.io".into(),
        version: "v1".into(),
        plural: "machineconfigurations".into(),
    };
    let Some(found) = operand
        .api
        .get_raw(&resource, &Key::cluster(names::CLUSTER))
        .await?
    else {
        return Ok(false);
    };
    Ok(found.parse::<Value>()?["spec"]["managedBootImages"]["machineManagers"].is_array())
}
