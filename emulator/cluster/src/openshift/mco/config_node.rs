//! Reports the steps of a node's update in its MachineConfigNode.
//!
//! The daemon and the drain controller both write this object. A step's condition is `Unknown`
//! while it runs and `True` when it is done, and all are `False` again once the node is `Updated`.
//!
//! Upstream: `openshift/machine-config-operator/pkg/upgrademonitor/upgrade_monitor.go`.

use k8s_openapi::api::core::v1::Node;
use kube::Resource;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{ApiResult, ErrorExt};
use kubestage_openshift::ConditionStatus::{self, False, True, Unknown};
use kubestage_openshift::config_node::{
    ConfigVersion, MachineConfigNode, MachineConfigNodeSpec, Reference,
};
use kubestage_openshift::{Condition, Conditions, names};

use crate::openshift::operand::Operand;
use crate::release::Fact;

const UPDATED: &str = "Updated";
const DEGRADED: &str = "NodeDegraded";
const PREPARED: &str = "UpdatePrepared";
const EXECUTED: &str = "UpdateExecuted";
const CORDONED: &str = "Cordoned";
const DRAINED: &str = "Drained";
const APPLIED: &str = "AppliedFilesAndOS";
const POST_ACTION: &str = "UpdatePostActionComplete";
const REBOOTED: &str = "RebootedNode";
const RESUMED: &str = "Resumed";
const COMPLETE: &str = "UpdateComplete";
const UNCORDONED: &str = "Uncordoned";
const STEPS: [&str; 10] = [
    PREPARED,
    EXECUTED,
    POST_ACTION,
    COMPLETE,
    RESUMED,
    DRAINED,
    APPLIED,
    CORDONED,
    REBOOTED,
    UNCORDONED,
];

/// How far a node has come.
#[derive(Clone, Copy)]
pub(super) enum Stage<'a> {
    Prepared,
    Draining,
    Drained,
    Applying,
    Rebooting,
    /// The actions that stand in for a reboot have been taken.
    Reloaded,
    /// It runs the new config, and waits to be uncordoned.
    Resumed,
    Uncordoned,
    /// The node is done, and runs the config of this name.
    Updated(&'a str),
    /// The daemon has failed for this reason.
    Degraded(&'a str),
}

impl Stage<'_> {
    /// The conditions that it sets, and their message.
    fn conditions(self) -> (&'static [(&'static str, ConditionStatus)], &'static str) {
        match self {
            Self::Prepared => (
                &[(PREPARED, True), (UPDATED, False)],
                "The node can take the new config",
            ),
            Self::Draining => (
                &[(EXECUTED, Unknown), (CORDONED, True), (DRAINED, Unknown)],
                "Evicting the node's pods",
            ),
            Self::Drained => (&[(DRAINED, True)], "The node's pods are gone"),
            Self::Applying => (
                &[(EXECUTED, Unknown), (APPLIED, Unknown)],
                "Writing files and the OS",
            ),
            Self::Rebooting => (
                &[(EXECUTED, True), (APPLIED, True), (REBOOTED, Unknown)],
                "Written, and a reboot is due",
            ),
            Self::Reloaded => (
                &[(EXECUTED, True), (APPLIED, True), (POST_ACTION, True)],
                "Written, with no reboot",
            ),
            Self::Resumed => (&[(RESUMED, True)], "The node runs the desired config"),
            Self::Uncordoned => (
                &[(COMPLETE, True), (UNCORDONED, True)],
                "The node takes pods again",
            ),
            Self::Updated(_) => (
                &[(UPDATED, True), (DEGRADED, False)],
                "The node is on its desired config",
            ),
            Self::Degraded(_) => (&[(DEGRADED, True), (UPDATED, False)], ""),
        }
    }
}

/// Reports a stage, and only logs a failure. As upstream, an update does not depend on its report.
pub(super) async fn note(operand: &Operand, node: &Node, stage: Stage<'_>) {
    if let Err(error) = report(operand, node, stage).await {
        operand.log(format!(
            "Error making MCN for {}: {}",
            node.name_str(),
            error.message()
        ));
    }
}

pub(super) async fn report(operand: &Operand, node: &Node, stage: Stage<'_>) -> ApiResult {
    if !operand.release.is(Fact::HAS_MACHINE_CONFIG_NODES) {
        return Ok(());
    }
    let annotation = |key| node.annotation(key).unwrap_or_default();
    let (current, desired) = match stage {
        Stage::Updated(config) => (config, config),
        _ => (
            annotation(names::CURRENT_CONFIG),
            annotation(names::DESIRED_CONFIG),
        ),
    };
    let found = with_spec(operand, node, desired).await?;
    let mut updated = found.clone();
    let status = updated.status.get_or_insert_default();
    status.observed_generation = found.metadata.generation.unwrap_or_default();
    status.config_version = ConfigVersion {
        current: current.to_owned(),
        desired: desired.to_owned(),
    };
    advance(&mut status.conditions, stage, operand.context.clock.now());
    if updated == found {
        Ok(())
    } else {
        operand.api.update_status(&updated).await.map(drop)
    }
}

/// The node's MachineConfigNode, which is first created or pointed at `desired` if necessary.
async fn with_spec(operand: &Operand, node: &Node, desired: &str) -> ApiResult<MachineConfigNode> {
    // A rendered config is called `rendered-POOL-HASH`.
    let pool = desired
        .trim_start_matches("rendered-")
        .rsplit_once('-')
        .map_or("not-yet-set", |(pool, _)| pool);
    let spec = MachineConfigNodeSpec {
        node: Reference {
            name: node.name_str().to_owned(),
        },
        pool: Reference {
            name: pool.to_owned(),
        },
        config_version: ConfigVersion {
            current: String::new(),
            desired: desired.to_owned(),
        },
    };
    let written = match operand.api.get::<MachineConfigNode>(&node.key()).await? {
        Some(found) if found.spec == spec => return Ok(found),
        Some(found) => {
            operand
                .api
                .update(&MachineConfigNode { spec, ..found })
                .await?
        }
        None => {
            let mut made = MachineConfigNode::new(node.name_str(), spec);
            made.metadata.owner_references = node.owner_ref(&()).map(|owner| vec![owner]);
            operand.api.create(&made).await?
        }
    };
    written.parse()
}

fn advance(conditions: &mut Vec<Condition>, stage: Stage<'_>, now: jiff::Timestamp) {
    let is_over = matches!(stage, Stage::Updated(_));
    for step in STEPS.into_iter().chain([UPDATED, DEGRADED]) {
        let is_to_be_reset = is_over && STEPS.contains(&step) && !conditions.is_false(step);
        if is_to_be_reset || conditions.find(step).is_none() {
            let message = format!("This node has not yet entered the {step} phase");
            conditions.set(
                Condition::new(step, False)
                    .reason("NotYetOccurred")
                    .message(message),
                now,
            );
        }
    }
    let (changes, message) = stage.conditions();
    let message = if let Stage::Degraded(reason) = stage {
        reason
    } else {
        message
    };
    for (type_, status) in changes {
        conditions.set(
            Condition::new(*type_, *status)
                .reason(*type_)
                .message(message),
            now,
        );
    }
    let was_rebooting = conditions
        .find(REBOOTED)
        .is_some_and(|it| it.status == Unknown);
    if was_rebooting && matches!(stage, Stage::Resumed) {
        conditions.set(
            Condition::new(REBOOTED, True)
                .reason(REBOOTED)
                .message("Node has rebooted"),
            now,
        );
    }
}
