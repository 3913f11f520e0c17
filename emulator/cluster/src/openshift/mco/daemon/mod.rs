//! The machine config daemon: moves its own node to the config that the controller names, and
//! watches the disk for drift.
//!
//! Each sync checks the disk against the current config, and then either starts an [`update`] or
//! marks the node as done. The daemon does not drain its node itself, but asks the drain controller
//! through an annotation. It can be stopped at any await, so all that it must remember is in the
//! Node's annotations or on the disk.
//!
//! Upstream: `openshift/machine-config-operator/pkg/daemon/daemon.go`, `config_drift_monitor.go`,
//! `writer.go`.
//!
//! Differences: before it reports a rendered config as missing, it asks the API server. The real
//! daemon trusts its cache.

mod update;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kubestage_kubernetes::host::Machine;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{Backoff, Key};
use kubestage_openshift::machineconfig::MachineConfig;
use kubestage_openshift::{Labels, names};
use kubestage_sim::Wait;
use tokio::time::{Instant, sleep, timeout};

use super::baseline::{FOUND_FAILURE, FoundFailure};
use super::changes::{self, Parsed};
use super::config_node::{self, Stage};
use super::reconcilable::FORCE_FILE;
use super::{State, annotate};
use crate::BoxError;
use crate::openshift::operand::Operand;

/// What the config server left for the first boot. The daemon is in bootstrap mode while it exists.
pub(super) const INITIAL_ANNOTATIONS: &str = "/etc/machine-config-daemon/node-annotations.json";
/// The file that records which config is on the disk. It wins over the Node's annotation if the two
/// disagree.
const CURRENT_CONFIG: &str = "/etc/machine-config-daemon/currentconfig";
const SSH_KEYS: &str = "/home/core/.ssh/authorized_keys.d/ignition";

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
/// How often the real daemon looks for the drain controller's answer.
const POLL: Duration = Duration::from_secs(10);
const UNCORDON_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// How many characters of a failure's reason go into the Node's annotation.
const MAX_REASON: usize = 2000;

/// Why a sync failed.
enum Failure {
    /// A state and a reason to show on the Node.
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

/// How a request to the drain controller ended.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Done,
    /// The node was given another target first.
    Retargeted,
    TimedOut,
}

fn degraded(reason: impl ToString) -> Failure {
    Failure::Node(State::Degraded, reason.to_string())
}

pub(super) async fn run(operand: Operand) -> Result<(), BoxError> {
    let machine = operand.container.machine().clone();
    let nodes = operand.context.informer::<Node>();
    let key = Key::cluster(&machine.name);
    let mut node_changes = nodes.changes_of(&key);
    let mut disk_changes = machine.disk_changes();
    operand.context.informer::<MachineConfig>().synced().await;
    let mut daemon = Daemon {
        operand,
        machine,
        key,
        current: None,
        monitoring: false,
        is_reported: false,
    };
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
    /// Whether the disk has passed validation, so that any later difference counts as drift.
    monitoring: bool,
    /// Whether its MachineConfigNode says that it is updated.
    is_reported: bool,
}

impl Daemon {
    async fn sync(&mut self) -> Result<(), Failure> {
        self.leave_bootstrap().await?;
        let node = self.node().await;
        let current = self.current(&node)?;
        let desired = node
            .annotation(names::DESIRED_CONFIG)
            .unwrap_or(current.name());
        let forced = self.machine.file(FORCE_FILE).is_some();
        if let Some(reason) = self.found_failure(desired, forced) {
            return Err(degraded(reason));
        }
        if !forced && let Some(drift) = changes::drift(&self.machine, &current) {
            let reason = format!(
                "unexpected on-disk state validating against {}: {drift}",
                current.name()
            );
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

    /// Why the real daemon of a dump was degraded. The failure lasts until the update is forced, or
    /// the node gets another target that could cure it.
    fn found_failure(&self, desired: &str, forced: bool) -> Option<String> {
        let failure: FoundFailure =
            serde_json::from_slice(&self.machine.file(FOUND_FAILURE)?.contents).ok()?;
        if forced
            || failure
                .on_the_way_to
                .is_some_and(|config| config != desired)
        {
            self.machine.remove_file(FOUND_FAILURE);
            return None;
        }
        Some(failure.reason)
    }

    /// Takes over the annotations of the first boot. The machine was served a config by name, and
    /// the daemon can go on only if the cluster has rendered a config of the same name.
    async fn leave_bootstrap(&mut self) -> Result<(), Failure> {
        let Some(file) = self.machine.file(INITIAL_ANNOTATIONS) else {
            return Ok(());
        };
        let initial: Labels = serde_json::from_slice(&file.contents)
            .map_err(|error| degraded(format!("failed to read {INITIAL_ANNOTATIONS}: {error}")))?;
        let name = initial
            .get(names::CURRENT_CONFIG)
            .map_or("", String::as_str);
        if self
            .node()
            .await
            .annotation(names::CURRENT_CONFIG)
            .is_none()
        {
            self.operand
                .log(format!("Setting initial node config: {name}"));
            self.annotate(
                &initial
                    .iter()
                    .map(|(key, value)| (key.as_str(), value.as_str()))
                    .collect::<Vec<_>>(),
            )
            .await?;
        }
        self.operand.log("In bootstrap mode");
        // An administrator rescues such a node by pointing its annotations at a config that exists.
        let node = self.node().await;
        self.record(self.fetch(node.annotation(names::CURRENT_CONFIG).unwrap_or(name))?);
        self.machine.write_file(
            "/etc/machine-config-daemon/initial-node-annotations.json",
            file.mode,
            file.contents,
        );
        self.machine.remove_file(INITIAL_ANNOTATIONS);
        Ok(())
    }

    /// Marks the node as done, once the disk holds the config `name` and the machine runs it. The
    /// node is uncordoned first.
    async fn finish(&mut self, node: &Node, name: &str) -> Result<(), Failure> {
        let was_updating = node.annotation(names::CURRENT_CONFIG) != Some(name);
        if was_updating {
            self.is_reported = false;
            config_node::note(&self.operand, node, Stage::Resumed).await;
        }
        let request = format!("uncordon-{name}");
        let asked = node.annotation(names::DESIRED_DRAIN).unwrap_or_default();
        let is_open = asked.starts_with("drain-")
            || node
                .annotation(names::LAST_APPLIED_DRAIN)
                .unwrap_or_default()
                != asked;
        // Every update ends with an uncordon, also one that needed no drain.
        if is_open || (was_updating && asked != request) {
            match self.ask(&request, UNCORDON_TIMEOUT).await? {
                Answer::Done => {}
                Answer::Retargeted => return Ok(()),
                Answer::TimedOut => {
                    return Err(self.too_slow(node, "FailedToUncordon", "uncordon", "10 minutes"));
                }
            }
            self.event(
                node,
                "Uncordon",
                format!("Update completed for config {name} and node has been uncordoned"),
            );
        }
        let mut done = vec![
            (names::CURRENT_CONFIG, name),
            (names::DAEMON_STATE, State::Done.name()),
        ];
        done.extend([(names::DAEMON_REASON, ""), (names::POST_CONFIG_ACTION, "")]);
        // A Node that was deleted and registered again has no desired config.
        if node.annotation(names::DESIRED_CONFIG).is_none() {
            done.push((names::DESIRED_CONFIG, name));
        }
        self.annotate(&done).await?;
        if was_updating {
            tracing::debug!(node = self.machine.name, config = name, "the node is done");
            self.operand
                .log(format!("Completing update to target MachineConfig: {name}"));
            self.event(
                node,
                "NodeDone",
                format!(
                    "Setting node {}, currentConfig {name} to Done",
                    self.machine.name
                ),
            );
        }
        if !self.monitoring {
            self.monitoring = true;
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

    /// Sends `request`, which is `drain-CONFIG` or `uncordon-CONFIG`, to the drain controller, and
    /// waits for the answer.
    async fn ask(&self, request: &str, patience: Duration) -> Result<Answer, Failure> {
        tracing::debug!(
            node = self.machine.name,
            request,
            "waiting for the drain controller"
        );
        self.annotate(&[(names::DESIRED_DRAIN, request)]).await?;
        let started = Instant::now();
        let target = request.split_once('-').map(|(_, target)| target);
        let nodes = self.operand.context.informer::<Node>();
        let answer = nodes.wait_for(&self.key, |node| {
            let node = node?;
            if node.annotation(names::LAST_APPLIED_DRAIN) == Some(request) {
                return Some(Answer::Done);
            }
            (node.annotation(names::DESIRED_CONFIG) != target).then_some(Answer::Retargeted)
        });
        let clock = &self.operand.context.clock;
        let answer = timeout(clock.time_for(Wait::Deadline, patience), answer)
            .await
            .unwrap_or(Answer::TimedOut);
        // The real daemon polls, so it sees the answer only at its next poll. The delay counts as
        // work, which a run in real time shortens.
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

    fn record(&mut self, config: Parsed) {
        write_current_config(&self.machine, &config);
        self.current = Some(Arc::new(config));
    }

    fn current(&mut self, node: &Node) -> Result<Arc<Parsed>, Failure> {
        if let Some(current) = &self.current {
            return Ok(current.clone());
        }
        let parsed = match self.machine.file(CURRENT_CONFIG) {
            Some(file) => {
                let config = serde_json::from_slice(&file.contents).map_err(|error| {
                    degraded(format!("failed to read {CURRENT_CONFIG}: {error}"))
                })?;
                Parsed::new(config).map_err(degraded)?
            }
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
            self.operand
                .log(format!("Error syncing node {}: {error}", self.machine.name));
        }
    }

    /// The real daemon trusts its cache. This one asks the server first, so that a late watch
    /// degrades no pool.
    async fn report_missing(&self, name: &str) -> Result<(), kube::Error> {
        if !name.is_empty()
            && self
                .operand
                .api
                .get::<MachineConfig>(&Key::cluster(name))
                .await?
                .is_some()
        {
            return Ok(());
        }
        self.mark(
            State::Degraded,
            &format!("machineconfig.machineconfiguration.openshift.io {name:?} not found"),
        )
        .await
    }

    async fn mark(&self, state: State, reason: &str) -> Result<(), kube::Error> {
        tracing::debug!(
            node = self.machine.name,
            state = state.name(),
            reason,
            "the daemon has failed"
        );
        self.operand
            .log(format!("Marking {} due to: {reason}", state.name()));
        let reason: String = reason.chars().take(MAX_REASON).collect();
        let node = self.node().await;
        if node.annotation(names::DAEMON_REASON) != Some(&reason) {
            config_node::note(&self.operand, &node, Stage::Degraded(&reason)).await;
        }
        self.annotate(&[
            (names::DAEMON_STATE, state.name()),
            (names::DAEMON_REASON, &reason),
        ])
        .await
    }

    async fn node(&self) -> Arc<Node> {
        self.operand
            .context
            .informer::<Node>()
            .wait_for(&self.key, |node| node)
            .await
    }

    async fn annotate(&self, annotations: &[(&str, &str)]) -> Result<(), kube::Error> {
        annotate(&self.operand, &self.machine.name, annotations).await
    }

    fn event(&self, node: &Node, reason: &str, message: String) {
        self.operand.events.normal(node, reason, message);
    }
}

pub(super) fn reboot_message(from: &str, to: &str, causes: &[String]) -> String {
    format!(
        "the machine-config daemon went from {from} to {to}: {}",
        causes.join("; ")
    )
}

pub(super) fn write_current_config(machine: &Machine, config: &Parsed) {
    let record = MachineConfig::new(config.name(), config.config.spec.clone());
    machine.write_file(CURRENT_CONFIG, 0o644, serde_json::json!(record).to_string());
}

pub(super) fn write_ssh_keys(machine: &Machine, config: &Parsed) {
    let core = config
        .ignition
        .passwd
        .users
        .iter()
        .filter(|user| user.name == "core");
    let keys: String = core
        .flat_map(|user| &user.ssh_authorized_keys)
        .map(|key| format!("{key}\n"))
        .collect();
    if keys.is_empty() {
        machine.remove_file(SSH_KEYS)
    } else {
        machine.write_file(SSH_KEYS, 0o600, keys)
    }
}
