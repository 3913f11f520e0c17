//! The daemon: moves its own node to the config that the controller names, and watches the disk for drift.
//!
//! It can be stopped at any await, so all that it must remember is in the Node's annotations or on the disk.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kubestage_openshift::disruption::{Action, ActionType};
use kubestage_openshift::machineconfig::MachineConfig;
use kubestage_openshift::{Labels, names};
use kubestage_sim::Wait;
use tokio::time::{Instant, sleep, timeout};

use super::baseline::{FOUND_FAILURE, FoundFailure};
use super::changes::{self, Parsed, Plan};
use super::config_node::{self, Stage};
use super::{State, annotate, disruption, reconcilable, writable};
use crate::BoxError;
use crate::openshift::NodeUpdate;
use crate::openshift::operand::Operand;
use crate::release::Fact;
use kubestage_kubernetes::host::Machine;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{Backoff, Key};

/// What the config server left for the first boot. The daemon is in bootstrap mode while it exists.
pub(super) const INITIAL_ANNOTATIONS: &str = "/etc/machine-config-daemon/node-annotations.json";
/// The config on the disk. Where the Node's annotation disagrees, this is right.
const CURRENT_CONFIG: &str = "/etc/machine-config-daemon/currentconfig";
/// Skips validation once, and forces a reboot.
const FORCE: &str = "/run/machine-config-daemon-force";
const SSH_KEYS: &str = "/home/core/.ssh/authorized_keys.d/ignition";

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
const POLL: Duration = Duration::from_secs(10);
const STAGING: Duration = Duration::from_secs(20);
const OS_DOWNLOAD: Duration = Duration::from_secs(90);
const MAX_REASON: usize = 2000;

enum Failure {
    /// To be shown on the Node.
    Node(State, String),
    /// The cache has no MachineConfig of this name.
    MissingConfig(String),
    Api(kube::Error),
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        Self::Api(error)
    }
}

/// Why an update cannot be carried out.
struct Obstacle {
    reason: String,
    /// The reason of the warning that tells of it.
    event: Option<&'static str>,
}

fn degraded(reason: String) -> Failure {
    Failure::Node(State::Degraded, reason)
}

pub(super) async fn run(operand: Operand) -> Result<(), BoxError> {
    let machine = operand.container.machine().clone();
    let nodes = operand.context.informer::<Node>();
    let key = Key::cluster(&machine.name);
    let mut node_changes = nodes.changes_of(&key);
    let mut disk_changes = machine.disk_changes();
    operand.context.informer::<MachineConfig>().synced().await;
    let mut daemon = Daemon { operand, machine, key, current: None, monitoring: false, is_reported: false };
    let mut failures = 0;
    loop {
        node_changes.mark_unchanged();
        disk_changes.mark_unchanged();
        match daemon.sync().await {
            Ok(()) => {
                failures = 0;
                tokio::select! {
                    biased;
                    _ = node_changes.changed() => {}
                    _ = disk_changes.changed() => {}
                }
            }
            Err(failure) => {
                daemon.report(failure).await;
                sleep(RETRY.after(failures)).await;
                failures += 1;
            }
        }
    }
}

struct Daemon {
    operand: Operand,
    machine: Arc<Machine>,
    key: Key,
    /// What [`CURRENT_CONFIG`] holds, once read.
    current: Option<Arc<Parsed>>,
    /// Whether the disk has been found right, so that a difference now is drift.
    monitoring: bool,
    /// Whether its MachineConfigNode says that it is updated.
    is_reported: bool,
}

impl Daemon {
    async fn sync(&mut self) -> Result<(), Failure> {
        self.leave_bootstrap().await?;
        let node = self.node().await;
        let current = self.current(&node)?;
        let desired = node.annotation(names::DESIRED_CONFIG).unwrap_or(current.name());
        let forced = self.machine.file(FORCE).is_some();
        if let Some(reason) = self.found_failure(desired, forced) {
            return Err(degraded(reason));
        }
        if !forced && let Some(drift) = changes::drift(&self.machine, &current) {
            let reason = format!("unexpected on-disk state validating against {}: {drift}", current.name());
            if node.annotation(names::DAEMON_REASON) != Some(&reason) {
                let event = match (self.monitoring, desired == current.name()) {
                    (false, _) => "OnDiskStateValidationFailed",
                    (true, true) => "ConfigDriftDetected",
                    (true, false) => "PreflightConfigDriftCheckFailed",
                };
                self.operand.events.warning(&*node, event, &reason);
            }
            return Err(degraded(reason));
        }
        if forced || desired != current.name() {
            let target = self.fetch(desired)?;
            return self.update(&node, &current, target, forced).await;
        }
        self.finish(&node, current.name()).await
    }

    /// Why the real daemon of a dump was degraded, until something is done that could have cured that.
    fn found_failure(&self, desired: &str, forced: bool) -> Option<String> {
        let failure: FoundFailure = serde_json::from_slice(&self.machine.file(FOUND_FAILURE)?.contents).ok()?;
        if forced || failure.on_the_way_to.is_some_and(|config| config != desired) {
            self.machine.remove_file(FOUND_FAILURE);
            return None;
        }
        Some(failure.reason)
    }

    /// The machine was served a config by name. Only if the cluster has rendered the same one can the daemon go on.
    async fn leave_bootstrap(&mut self) -> Result<(), Failure> {
        let Some(file) = self.machine.file(INITIAL_ANNOTATIONS) else { return Ok(()) };
        let initial: Labels = serde_json::from_slice(&file.contents)
            .map_err(|error| degraded(format!("failed to read {INITIAL_ANNOTATIONS}: {error}")))?;
        let name = initial.get(names::CURRENT_CONFIG).map_or("", String::as_str);
        if self.node().await.annotation(names::CURRENT_CONFIG).is_none() {
            self.operand.log(format!("Setting initial node config: {name}"));
            self.annotate(&initial.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect::<Vec<_>>())
                .await?;
        }
        self.operand.log("In bootstrap mode");
        // An administrator rescues such a node by pointing its annotations at a config that exists.
        let node = self.node().await;
        self.record(self.fetch(node.annotation(names::CURRENT_CONFIG).unwrap_or(name))?);
        self.machine.write_file("/etc/machine-config-daemon/initial-node-annotations.json", file.mode, file.contents);
        self.machine.remove_file(INITIAL_ANNOTATIONS);
        Ok(())
    }

    async fn update(&mut self, node: &Node, old: &Parsed, new: Parsed, forced: bool) -> Result<(), Failure> {
        let from = old.name();
        let to = new.name().to_owned();
        self.is_reported = false;
        if std::mem::take(&mut self.monitoring) {
            self.event(node, "ConfigDriftMonitorStopped", "Config Drift Monitor stopped".into());
        }
        let working =
            [(names::CURRENT_CONFIG, from), (names::DAEMON_STATE, State::Working.name()), (names::DAEMON_REASON, "")];
        if State::of(node) == Some(State::Done) {
            self.annotate(&working).await?;
        }
        reconcilable::check(&old.config.spec, &new.config.spec, &self.operand.release).map_err(|why| {
            let reason = format!("can't reconcile config {from} with {to}: {why}");
            if node.annotation(names::DAEMON_REASON) != Some(&reason) {
                self.operand.events.warning(node, "FailedToReconcile", &reason);
            }
            Failure::Node(State::Unreconcilable, reason)
        })?;
        let policies = disruption::in_force(&self.operand).await.map_err(|error| degraded(error.to_string()))?;
        let mut plan = changes::plan(old, &new, &policies);
        if forced {
            plan = plan.with_reboot();
        }
        let mut causes =
            if plan.reboots() { changes::reboot_causes(old, &new, &policies) } else { changes::differences(old, &new) };
        causes.extend(forced.then(|| format!("forced by {FORCE}")));
        let drains = plan.drain && !is_single_node(node);
        self.operand.context.note_update(NodeUpdate::new(&self.machine, &to, drains, plan.reboots(), causes.clone()));
        // A drain that ran out of time stays Degraded while it is tried again.
        let request = format!("drain-{to}");
        let obstacle = self.obstacle(old, &new, &plan);
        let is_known = obstacle.as_ref().is_some_and(|it| node.annotation(names::DAEMON_REASON) == Some(&it.reason));
        if node.annotation(names::DESIRED_DRAIN) != Some(&request) && !is_known {
            self.operand.log(format!("Starting update from {from} to {to}"));
            self.annotate(&working).await?;
            config_node::note(&self.operand, node, Stage::Prepared).await;
        }
        if plan.drain && !self.drain(node, &request).await? {
            return Ok(());
        }
        if let Some(Obstacle { reason, event }) = obstacle {
            event.filter(|_| !is_known).into_iter().for_each(|event| self.operand.events.warning(node, event, &reason));
            return Err(degraded(reason));
        }

        config_node::note(&self.operand, node, Stage::Applying).await;
        if plan.reboots() {
            self.event(node, "OSUpdateStarted", "Changing kernel arguments, files or the OS image".into());
            self.operand.context.clock.work(if plan.changes_os { STAGING + OS_DOWNLOAD } else { STAGING }).await;
            self.event(node, "OSUpdateStaged", "Changes to OS staged".into());
            self.annotate(&[(names::POST_CONFIG_ACTION, "Rebooting")]).await?;
            config_node::note(&self.operand, node, Stage::Rebooting).await;
            self.event(node, "Reboot", format!("Node will reboot into config {to}"));
            self.write(old, new)?;
            self.machine.log("machine-config-daemon", &format!("initiating reboot: Node will reboot into config {to}"));
            self.machine.reboot(&reboot_message(from, &to, &causes));
            return std::future::pending().await;
        }
        self.write(old, new)?;
        self.announce(node, &plan.actions);
        config_node::note(&self.operand, node, Stage::Reloaded).await;
        Ok(())
    }

    /// What would fail as the config is written or its actions are taken. The real daemon then undoes what it wrote.
    fn obstacle(&self, old: &Parsed, new: &Parsed, plan: &Plan) -> Option<Obstacle> {
        if let Err(error) = writable::check_update(&self.machine, old, new, &self.operand.release) {
            return Some(Obstacle { reason: error.to_string(), event: None });
        }
        let is_missing = |unit: &&str| !writable::has_unit(&self.machine, old, new, unit);
        let (action, unit) =
            plan.actions.iter().find_map(|action| Some((action, action.unit().filter(is_missing)?)))?;
        let (event, what) = match action.type_ {
            ActionType::Reload => ("FailedServiceReload", format!("reloading {unit} configuration")),
            _ => ("FailedServiceRestart", format!("restarting {unit} service")),
        };
        let reason = format!("could not apply update: {what} failed. Error: Unit {unit} not found.");
        Some(Obstacle { reason, event: Some(event) })
    }

    /// Tells of the actions that stand in for a reboot. No unit is really reloaded or started again.
    fn announce(&self, node: &Node, actions: &[Action]) {
        let say = |reason, more: &str| self.event(node, reason, format!("Config changes do not require reboot.{more}"));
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
                ActionType::Restart => say("ServiceRestart", &format!(" Service {unit} was restarted.")),
                ActionType::Reload | ActionType::Special => {
                    say("ServiceReload", &format!(" Service {unit} was reloaded."))
                }
                ActionType::DaemonReload => say("ServiceReload", " Service daemon-reload was reloaded."),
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
        self.ask(request, 60 * 6 * POLL).await?.ok_or_else(|| self.too_slow(node, "FailedToDrain", "drain", "1 hour"))
    }

    /// The disk holds the desired config and the machine runs it. Only after the uncordon is the node done.
    async fn finish(&mut self, node: &Node, name: &str) -> Result<(), Failure> {
        let was_updating = node.annotation(names::CURRENT_CONFIG) != Some(name);
        if was_updating {
            self.is_reported = false;
            config_node::note(&self.operand, node, Stage::Resumed).await;
        }
        let request = format!("uncordon-{name}");
        let asked = node.annotation(names::DESIRED_DRAIN).unwrap_or_default();
        let is_open =
            asked.starts_with("drain-") || node.annotation(names::LAST_APPLIED_DRAIN).unwrap_or_default() != asked;
        // Every update ends with an uncordon, also one that needed no drain.
        if is_open || (was_updating && asked != request) {
            let answer = self.ask(&request, 10 * 6 * POLL).await?;
            if !answer.ok_or_else(|| self.too_slow(node, "FailedToUncordon", "uncordon", "10 minutes"))? {
                return Ok(());
            }
            self.event(node, "Uncordon", format!("Update completed for config {name} and node has been uncordoned"));
        }
        let mut done = vec![(names::CURRENT_CONFIG, name), (names::DAEMON_STATE, State::Done.name())];
        done.extend([(names::DAEMON_REASON, ""), (names::POST_CONFIG_ACTION, "")]);
        // A Node that was deleted and registered anew has lost this one.
        done.extend(node.annotation(names::DESIRED_CONFIG).is_none().then_some((names::DESIRED_CONFIG, name)));
        self.annotate(&done).await?;
        if was_updating {
            self.operand.log(format!("Completing update to target MachineConfig: {name}"));
            self.event(node, "NodeDone", format!("Setting node {}, currentConfig {name} to Done", self.machine.name));
        }
        if !std::mem::replace(&mut self.monitoring, true) {
            self.event(
                node,
                "ConfigDriftMonitorStarted",
                format!("Config Drift Monitor started, watching against {name}"),
            );
        }
        if !self.is_reported {
            config_node::report(&self.operand, node, Stage::Updated(name)).await?;
            self.is_reported = true;
        }
        Ok(())
    }

    /// Asks the drain controller. Gives `None` after `patience`, and false if the node's target changes first.
    async fn ask(&self, request: &str, patience: Duration) -> Result<Option<bool>, Failure> {
        self.annotate(&[(names::DESIRED_DRAIN, request)]).await?;
        let started = Instant::now();
        let target = request.split_once('-').map(|(_, target)| target);
        let nodes = self.operand.context.informer::<Node>();
        let answer = nodes.wait_for(&self.key, |node| {
            let node = node?;
            let done = node.annotation(names::LAST_APPLIED_DRAIN) == Some(request);
            (done || node.annotation(names::DESIRED_CONFIG) != target).then_some(done)
        });
        let clock = &self.operand.context.clock;
        let answer = timeout(clock.time_for(Wait::Deadline, patience), answer).await.ok();
        // The real daemon polls, so it hears the answer only at its next look. Nothing has to happen meanwhile, so in
        // real time that shrinks as work does.
        let next_look = POLL - Duration::from_secs(started.elapsed().as_secs() % POLL.as_secs());
        clock.work(next_look).await;
        Ok(answer)
    }

    fn too_slow(&self, node: &Node, event: &str, verb: &str, limit: &str) -> Failure {
        let reason = format!(
            "failed to {verb} node: {} after {limit}. Please see machine-config-controller logs for more information",
            self.machine.name
        );
        self.operand.events.warning(node, event, &reason);
        degraded(reason)
    }

    /// Changes the disk in one step, so that being stopped cannot leave it between two configs.
    fn write(&mut self, old: &Parsed, new: Parsed) -> Result<(), Failure> {
        let image = |parsed: &Parsed| super::disk::image(&parsed.ignition).map_err(|error| degraded(error.to_string()));
        self.machine.replace(&image(old)?, image(&new)?);
        write_ssh_keys(&self.machine, &new);
        let booted = self.machine.system().deployment.distribution.clone();
        let version =
            new.config.annotation(names::RELEASE_IMAGE_VERSION).filter(|version| *version != booted.release());
        let release = version.and_then(|version| self.operand.context.release_named(version));
        let distribution = release.map_or(booted, |release| release.distribution());
        self.machine.stage(super::disk::deployment(&new.config.spec, distribution));
        self.machine.remove_file(FORCE);
        self.record(new);
        Ok(())
    }

    fn record(&mut self, config: Parsed) {
        write_current_config(&self.machine, &config);
        self.current = Some(Arc::new(config));
    }

    fn current(&mut self, node: &Node) -> Result<Arc<Parsed>, Failure> {
        if let Some(current) = &self.current {
            return Ok(current.clone());
        }
        let parsed = match self.machine.file(CURRENT_CONFIG) {
            Some(file) => serde_json::from_slice(&file.contents)
                .map_err(|error| format!("failed to read {CURRENT_CONFIG}: {error}"))
                .and_then(Parsed::new)
                .map_err(degraded)?,
            None => self.fetch(node.annotation(names::CURRENT_CONFIG).unwrap_or_default())?,
        };
        Ok(self.current.insert(Arc::new(parsed)).clone())
    }

    fn fetch(&self, name: &str) -> Result<Parsed, Failure> {
        let found = self.operand.context.informer::<MachineConfig>().named(name);
        let found = found.ok_or_else(|| Failure::MissingConfig(name.to_owned()))?;
        Parsed::new((*found).clone()).map_err(degraded)
    }

    async fn report(&mut self, failure: Failure) {
        self.is_reported = false;
        let failed = match failure {
            Failure::Api(error) => Err(error),
            Failure::Node(state, reason) => self.mark(state, &reason).await,
            Failure::MissingConfig(name) => self.report_missing(&name).await,
        };
        if let Err(error) = failed {
            self.operand.log(format!("Error syncing node {}: {error}", self.machine.name));
        }
    }

    /// The real daemon trusts its cache. This one asks the server first, so that a late watch degrades no pool.
    async fn report_missing(&self, name: &str) -> Result<(), kube::Error> {
        if !name.is_empty() && self.operand.api.get::<MachineConfig>(&Key::cluster(name)).await?.is_some() {
            return Ok(());
        }
        self.mark(State::Degraded, &format!("machineconfig.machineconfiguration.openshift.io {name:?} not found")).await
    }

    async fn mark(&self, state: State, reason: &str) -> Result<(), kube::Error> {
        self.operand.log(format!("Marking {} due to: {reason}", state.name()));
        let reason: String = reason.chars().take(MAX_REASON).collect();
        let node = self.node().await;
        if node.annotation(names::DAEMON_REASON) != Some(&reason) {
            config_node::note(&self.operand, &node, Stage::Degraded(&reason)).await;
        }
        self.annotate(&[(names::DAEMON_STATE, state.name()), (names::DAEMON_REASON, &reason)]).await
    }

    async fn node(&self) -> Arc<Node> {
        self.operand.context.informer::<Node>().wait_for(&self.key, |node| node).await
    }

    async fn annotate(&self, annotations: &[(&str, &str)]) -> Result<(), kube::Error> {
        annotate(&self.operand, &self.machine.name, annotations).await
    }

    fn event(&self, node: &Node, reason: &str, message: String) {
        self.operand.events.normal(node, reason, message);
    }
}

/// With a single master, no node is ever drained.
fn is_single_node(node: &Node) -> bool {
    node.annotation(names::CONTROL_PLANE_TOPOLOGY) == Some("SingleReplica")
}

pub(super) fn reboot_message(from: &str, to: &str, causes: &[String]) -> String {
    format!("the machine-config daemon went from {from} to {to}: {}", causes.join("; "))
}

pub(super) fn write_current_config(machine: &Machine, config: &Parsed) {
    let record = MachineConfig::new(config.name(), config.config.spec.clone());
    machine.write_file(CURRENT_CONFIG, 0o644, serde_json::json!(record).to_string());
}

pub(super) fn write_ssh_keys(machine: &Machine, config: &Parsed) {
    let core = config.ignition.passwd.users.iter().filter(|user| user.name == "core");
    let keys: String = core.flat_map(|user| &user.ssh_authorized_keys).map(|key| format!("{key}\n")).collect();
    if keys.is_empty() { machine.remove_file(SSH_KEYS) } else { machine.write_file(SSH_KEYS, 0o600, keys) }
}
