//! One update of a node, from the daemon's decision to the reboot.
//!
//! The daemon checks that the change is possible, works out what it takes, has the node drained if
//! necessary, and writes the new config to the disk. It then reboots the machine, or takes the
//! lesser actions that the disruption policies allow. The next sync finds the new config on the
//! disk, and marks the node as done.
//!
//! Upstream: `openshift/machine-config-operator/pkg/daemon/update.go`, `drain.go`.
//!
//! Differences: the disk changes in one step, and no unit is really reloaded or restarted.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_openshift::disruption::{Action, ActionType};
use kubestage_openshift::names;

use super::{Answer, Daemon, Failure, degraded, reboot_message, write_ssh_keys};
use crate::NodeUpdate;
use crate::openshift::Build;
use crate::openshift::mco::changes::{self, Parsed, Plan};
use crate::openshift::mco::config_node::{self, Stage};
use crate::openshift::mco::reconcilable::{self, FORCE_FILE};
use crate::openshift::mco::{State, disk, disruption, writable};
use crate::release::Fact;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(60 * 60);
const STAGING: Duration = Duration::from_secs(20);
const OS_DOWNLOAD: Duration = Duration::from_secs(90);
/// Why an update cannot be carried out.
struct Obstacle {
    reason: String,
    /// The reason of the warning event that reports it, if there is one.
    event: Option<&'static str>,
}

impl Daemon {
    /// Moves the node from `old` to `new`. If that takes a reboot, it never returns.
    pub(super) async fn update(
        &mut self,
        node: &Node,
        old: &Parsed,
        new: Parsed,
        forced: bool,
    ) -> Result<(), Failure> {
        let from = old.name();
        let to = new.name().to_owned();
        self.is_reported = false;
        if self.monitoring {
            self.monitoring = false;
            self.event(
                node,
                "ConfigDriftMonitorStopped",
                "Config Drift Monitor stopped".into(),
            );
        }
        let working = [
            (names::CURRENT_CONFIG, from),
            (names::DAEMON_STATE, State::Working.name()),
            (names::DAEMON_REASON, ""),
        ];
        if State::of(node) == Some(State::Done) {
            self.annotate(&working).await?;
        }
        reconcilable::check(&old.config.spec, &new.config.spec, &self.operand.release).map_err(
            |why| {
                let reason = format!("can't reconcile config {from} with {to}: {why}");
                if node.annotation(names::DAEMON_REASON) != Some(&reason) {
                    self.operand
                        .events
                        .warning(node, "FailedToReconcile", &reason);
                }
                Failure::Node(State::Unreconcilable, reason)
            },
        )?;
        let policies = disruption::in_force(&self.operand)
            .await
            .map_err(degraded)?;
        let mut plan = changes::plan(old, &new, &policies);
        if forced {
            plan = plan.with_reboot();
        }
        let mut causes = if plan.reboots() {
            changes::reboot_causes(old, &new, &policies)
        } else {
            changes::differences(old, &new)
        };
        if forced {
            causes.push(format!("forced by {FORCE_FILE}"));
        }
        let drains = plan.drain && !is_single_node(node);
        tracing::debug!(
            node = self.machine.name,
            from,
            to,
            drains,
            reboots = plan.reboots(),
            ?causes,
            "updating the node"
        );
        self.operand.context.note_update(NodeUpdate::new(
            &self.machine,
            &to,
            drains,
            plan.reboots(),
            causes.clone(),
        ));
        // A node whose drain timed out, or whose obstacle is already reported, stays Degraded while
        // the update is tried again.
        let request = format!("drain-{to}");
        let obstacle = self.obstacle(old, &new, &plan);
        let is_known = obstacle
            .as_ref()
            .is_some_and(|it| node.annotation(names::DAEMON_REASON) == Some(&it.reason));
        if node.annotation(names::DESIRED_DRAIN) != Some(&request) && !is_known {
            self.operand
                .log(format!("Starting update from {from} to {to}"));
            self.annotate(&working).await?;
            config_node::note(&self.operand, node, Stage::Prepared).await;
        }
        if plan.drain && !self.drain(node, &request).await? {
            return Ok(());
        }
        if let Some(Obstacle { reason, event }) = obstacle {
            if !is_known && let Some(event) = event {
                self.operand.events.warning(node, event, &reason);
            }
            return Err(degraded(reason));
        }

        config_node::note(&self.operand, node, Stage::Applying).await;
        if plan.reboots() {
            return self.reboot_into(node, old, new, &plan, &causes).await;
        }
        self.write(old, new)?;
        self.announce(node, &plan.actions);
        config_node::note(&self.operand, node, Stage::Reloaded).await;
        Ok(())
    }

    /// Stages `new` and reboots the machine, which stops this daemon. It returns only if it fails
    /// before that.
    async fn reboot_into(
        &mut self,
        node: &Node,
        old: &Parsed,
        new: Parsed,
        plan: &Plan,
        causes: &[String],
    ) -> Result<(), Failure> {
        let to = new.name().to_owned();
        self.event(
            node,
            "OSUpdateStarted",
            "Changing kernel arguments, files or the OS image".into(),
        );
        self.operand
            .context
            .clock
            .work(if plan.changes_os {
                STAGING + OS_DOWNLOAD
            } else {
                STAGING
            })
            .await;
        self.event(node, "OSUpdateStaged", "Changes to OS staged".into());
        self.annotate(&[(names::POST_CONFIG_ACTION, "Rebooting")])
            .await?;
        config_node::note(&self.operand, node, Stage::Rebooting).await;
        self.event(node, "Reboot", format!("Node will reboot into config {to}"));
        self.write(old, new)?;
        tracing::debug!(node = self.machine.name, config = to, "rebooting the node");
        self.machine.log(
            "machine-config-daemon",
            &format!("initiating reboot: Node will reboot into config {to}"),
        );
        self.machine
            .reboot(&reboot_message(old.name(), &to, causes));
        std::future::pending().await
    }
    /// What would fail as the config is written or its actions are taken. The real daemon then
    /// undoes what it wrote.
    fn obstacle(&self, old: &Parsed, new: &Parsed, plan: &Plan) -> Option<Obstacle> {
        if let Err(error) = writable::check_update(&self.machine, old, new, &self.operand.release) {
            return Some(Obstacle {
                reason: error.to_string(),
                event: None,
            });
        }
        let is_missing = |unit: &&str| !writable::has_unit(&self.machine, old, new, unit);
        let (action, unit) = plan
            .actions
            .iter()
            .find_map(|action| Some((action, action.unit().filter(is_missing)?)))?;
        let (event, what) = match action.type_ {
            ActionType::Reload => (
                "FailedServiceReload",
                format!("reloading {unit} configuration"),
            ),
            _ => ("FailedServiceRestart", format!("restarting {unit} service")),
        };
        let reason =
            format!("could not apply update: {what} failed. Error: Unit {unit} not found.");
        Some(Obstacle {
            reason,
            event: Some(event),
        })
    }

    /// Records events for the actions that take the place of a reboot. No unit is really reloaded
    /// or restarted.
    fn announce(&self, node: &Node, actions: &[Action]) {
        let say = |reason, more: &str| {
            self.event(
                node,
                reason,
                format!("Config changes do not require reboot.{more}"),
            )
        };
        if !self.operand.release.is(Fact::HAS_DISRUPTION_POLICIES) {
            let has = |type_| actions.iter().any(|action| action.type_ == type_);
            let crio = match (has(ActionType::Restart), has(ActionType::None)) {
                (true, _) => " Service crio was restarted.",
                (_, true) => "",
                _ => " Service crio was reloaded.",
            };
            return say("SkipReboot", crio);
        }
        for action in actions {
            let unit = action.unit().unwrap_or(disruption::CRIO);
            match action.type_ {
                ActionType::Reboot | ActionType::Drain => {}
                ActionType::None => say("SkipReboot", ""),
                ActionType::Restart => {
                    say("ServiceRestart", &format!(" Service {unit} was restarted."))
                }
                ActionType::Reload | ActionType::Special => {
                    say("ServiceReload", &format!(" Service {unit} was reloaded."))
                }
                ActionType::DaemonReload => {
                    say("ServiceReload", " Service daemon-reload was reloaded.")
                }
            }
        }
    }

    /// Returns false if the node was given another target meanwhile.
    async fn drain(&self, node: &Node, request: &str) -> Result<bool, Failure> {
        if is_single_node(node) {
            self.event(node, "Drain", "Drain not required, skipping".into());
            return Ok(true);
        }
        if node.annotation(names::DESIRED_DRAIN) != Some(request) {
            self.event(node, "Cordon", "Cordoned node to apply update".into());
            self.event(node, "Drain", "Draining node to update config.".into());
        }
        match self.ask(request, DRAIN_TIMEOUT).await? {
            Answer::Done => Ok(true),
            Answer::Retargeted => Ok(false),
            Answer::TimedOut => Err(self.too_slow(node, "FailedToDrain", "drain", "1 hour")),
        }
    }

    /// Changes the disk in one step, so that being stopped cannot leave it between two configs.
    fn write(&mut self, old: &Parsed, new: Parsed) -> Result<(), Failure> {
        let image = |parsed: &Parsed| disk::image(&parsed.ignition).map_err(degraded);
        self.machine.replace(&image(old)?, image(&new)?);
        write_ssh_keys(&self.machine, &new);
        let booted = self.machine.system().deployment.distribution.clone();
        let version = new
            .config
            .annotation(names::RELEASE_IMAGE_VERSION)
            .filter(|version| *version != booted.release());
        let release = version.and_then(|version| self.operand.context.release_named(version));
        let distribution = release.map_or(booted, |release| Build::of(&release));
        self.machine
            .stage(disk::deployment(&new.config.spec, distribution));
        self.machine.remove_file(FORCE_FILE);
        self.record(new);
        Ok(())
    }
}

/// With a single master, no node is ever drained.
fn is_single_node(node: &Node) -> bool {
    node.annotation(names::CONTROL_PLANE_TOPOLOGY) == Some("SingleReplica")
}
