//! Applies the accepted release, run level by run level, and then keeps an eye on its operators.

use std::time::Duration;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kubestage_openshift::config::{ClusterOperator, ClusterOperatorStatus, FeatureGate};
use kubestage_openshift::{Conditions, names};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::inclusion::Inclusion;
use super::payload::{self, Part};
use super::status::{Failure, Hold};
use super::{Cvo, apply};
use crate::Release;
use kubestage_kubernetes::machinery::Mapper;
use kubestage_kubernetes::machinery::rollout::{daemon_set_is_updated, deployment_is_up};
use kubestage_kubernetes::machinery::{Backoff, Key};

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
/// The first thing that an update replaces is this operator itself.
const RESTART: Duration = Duration::from_secs(30);
const DEGRADED_PATIENCE: Duration = Duration::from_secs(40 * 60);

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// All components at once, with no deadline.
    Install,
    Update,
}

impl Cvo {
    pub(super) async fn roll_out(&self) {
        let (mut accepted, mut mode) = (self.accepted.subscribe(), Mode::Install);
        loop {
            let release = accepted.borrow_and_update().release.clone();
            tokio::select! {
                biased;
                _ = accepted.changed() => mode = Mode::Update,
                () = self.apply(&release, mode) => {}
            }
        }
    }

    /// Never returns.
    async fn apply(&self, release: &Release, mode: Mode) {
        let inclusion = self.inclusion(release, mode).await;
        self.update(|state| state.capabilities.clone_from(&inclusion.capabilities));
        let parts = match payload::load(&self.context, release, &inclusion) {
            Ok(parts) => parts,
            Err(error) => {
                let message = format!("the payload is invalid: {error}");
                let failure = Failure { reason: "UpdatePayloadIntegrity", summary: message.clone(), message };
                self.hold("", Some(Hold::Failed(failure)));
                return std::future::pending().await;
            }
        };
        self.update(|state| state.progress.total = parts.iter().map(|part| part.objects.len()).sum());
        if mode == Mode::Install {
            let components = payload::by_component(&parts);
            futures::future::join_all(components.iter().map(|part| self.apply_part(part, mode))).await;
        } else {
            self.context.clock.work(RESTART).await;
            self.context.set_release(release.clone());
            self.report_feature_gates().await;
            for level in parts.chunk_by(|a, b| a.level == b.level) {
                futures::future::join_all(level.iter().map(|part| self.apply_part(part, mode))).await;
            }
        }
        self.update(|state| state.progress.complete = true);

        let objects = parts.iter().flat_map(|part| &part.objects).filter(|object| !apply::is_deletion(object));
        let operators = objects.filter(|object| object["kind"] == "ClusterOperator" && self.has_machines());
        futures::future::join_all(operators.map(|operator| self.look_after(payload::name(operator)))).await;
        std::future::pending().await
    }

    async fn inclusion(&self, release: &Release, mode: Mode) -> Inclusion {
        let version = self.version().await;
        let gates = self.context.informer::<FeatureGate>();
        let gate = match mode {
            // The installer may not have come to it yet.
            Mode::Install => Some(gates.wait_for(&Key::cluster(names::CLUSTER), |gate| gate).await),
            Mode::Update => gates.named(names::CLUSTER),
        };
        Inclusion::new(release, &version, &gate.map(|gate| gate.spec.clone()).unwrap_or_default())
    }

    /// The new release's operators look for its entry as soon as they start.
    async fn report_feature_gates(&self) {
        let mut failures = 0;
        while self.feature_gates.report().await.is_err() {
            self.context.clock.sleep(RETRY.after(failures)).await;
            failures += 1;
        }
    }

    async fn apply_part(&self, Part { component, objects, .. }: &Part, mode: Mode) {
        let overrides = self.version().await.spec.overrides.clone();
        let managed: Vec<_> = objects.iter().filter(|object| !payload::is_unmanaged(object, &overrides)).collect();
        self.update(|state| state.progress.done += objects.len() - managed.len());
        let mut mapper = Mapper::default();
        for object in &managed {
            let mut failures = 0;
            while let Err(error) = apply::apply(&self.api, &mut mapper, object).await {
                let what = format!("{component} (could not update {}: {error})", payload::title(object));
                self.hold(component, Some(Hold::Waiting(what)));
                self.context.clock.sleep(RETRY.after(failures)).await;
                failures += 1;
            }
        }
        for object in managed {
            self.hold(component, Some(Hold::Waiting(component.clone())));
            if self.has_machines() && !apply::is_deletion(object) {
                self.await_ready(component, object, mode).await;
            }
            self.update(|state| state.progress.done += 1);
        }
        self.hold(component, None);
    }

    /// Only workloads and ClusterOperators take time.
    async fn await_ready(&self, component: &str, object: &Value, mode: Mode) {
        let key = Key::new(object["metadata"]["namespace"].as_str().unwrap_or("default"), payload::name(object));
        match object["kind"].as_str() {
            Some("Deployment") => {
                let deployments = self.context.informer::<Deployment>();
                deployments.wait_for(&key, |found| found.filter(|found| deployment_is_up(found))).await;
            }
            Some("DaemonSet") => {
                let daemon_sets = self.context.informer::<DaemonSet>();
                let unavailable =
                    |found: &DaemonSet| found.status.as_ref().and_then(|it| it.number_unavailable) > Some(0);
                let is_ready =
                    |found: &DaemonSet| daemon_set_is_updated(found) && (mode == Mode::Update || !unavailable(found));
                daemon_sets.wait_for(&key, |found| found.filter(|found| is_ready(found))).await;
            }
            Some("ClusterOperator") => self.await_operator(component, object, mode).await,
            _ => {}
        }
    }

    /// The gate: available, not degraded, and at each version that the manifest lists. `Progressing` plays no part.
    async fn await_operator(&self, component: &str, manifest: &Value, mode: Mode) {
        let name = payload::name(manifest);
        let wanted: ClusterOperatorStatus = serde_json::from_value(manifest["status"].clone()).unwrap_or_default();
        let mut changes = self.context.informer::<ClusterOperator>().changes_of(&Key::cluster(name));
        let deadline = Instant::now() + self.context.allowance(DEGRADED_PATIENCE);
        loop {
            let status = self.operator_status(name);
            let arrived = wanted.versions.iter().all(|operand| status.version(&operand.name) == Some(&operand.version));
            let hold = match trouble(name, &status) {
                None if arrived => return,
                Some(failure) if mode == Mode::Update && status.conditions.is_false("Available") => {
                    Hold::Failed(failure)
                }
                Some(failure) if mode == Mode::Update && status.conditions.is_true("Degraded") => {
                    let summary = format!("wait has exceeded 40 minutes for these operators: {name}");
                    if Instant::now() < deadline {
                        Hold::Degraded(name.into())
                    } else {
                        Hold::Failed(Failure { summary, ..failure })
                    }
                }
                _ => Hold::Waiting(name.into()),
            };
            self.hold(component, Some(hold));
            if Instant::now() < deadline {
                drop(timeout_at(deadline, changes.changed()).await);
            } else {
                drop(changes.changed().await);
            }
        }
    }

    /// Between updates, an operator's trouble shows once it has lasted until the next look.
    async fn look_after(&self, name: &str) {
        let mut changes = self.context.informer::<ClusterOperator>().changes_of(&Key::cluster(name));
        let mut shown = false;
        loop {
            drop(changes.changed().await);
            if !shown && trouble(name, &self.operator_status(name)).is_some() {
                self.context.clock.sleep(self.interval).await;
            }
            let failure = trouble(name, &self.operator_status(name));
            shown = failure.is_some();
            self.hold(name, failure.map(Hold::Failed));
        }
    }

    fn operator_status(&self, name: &str) -> ClusterOperatorStatus {
        self.context.informer::<ClusterOperator>().named(name).and_then(|it| it.status.clone()).unwrap_or_default()
    }

    fn hold(&self, component: &str, hold: Option<Hold>) {
        self.update(|state| match hold {
            Some(hold) => drop(state.progress.holds.insert(component.into(), hold)),
            None => drop(state.progress.holds.remove(component)),
        });
    }

    /// Without machines no pod runs, so there is nothing to wait for.
    fn has_machines(&self) -> bool {
        !self.context.machines.all().is_empty()
    }
}

fn trouble(name: &str, status: &ClusterOperatorStatus) -> Option<Failure> {
    let (reason, state, summary) = if !status.conditions.is_true("Available") {
        ("ClusterOperatorNotAvailable", "not available", "has not yet successfully rolled out")
    } else if status.conditions.is_true("Degraded") {
        ("ClusterOperatorDegraded", "degraded", "is degraded")
    } else {
        return None;
    };
    let (message, summary) =
        (format!("Cluster operator {name} is {state}"), format!("the cluster operator {name} {summary}"));
    Some(Failure { reason, message, summary })
}
