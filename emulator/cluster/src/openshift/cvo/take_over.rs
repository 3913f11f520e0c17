//! Starts the operator on a cluster that comes from a dump.
//!
//! The operator installs nothing that the dump has. It creates what the platform's own operators
//! lack, and then applies the user's components. After that it continues the update that was under
//! way, or keeps the release applied.
//!
//! Most of a dump's ClusterOperators have no fake. They are put into the payload as stand-ins, so
//! that an update waits for one that is degraded. A stand-in reports a new version as soon as it is
//! asked to, and keeps its conditions unless the dump suggests that it was recovering.
//!
//! Upstream: none, as no real cluster starts from a dump.

use std::time::Duration;

use futures::future::join_all;
use kubestage_kubernetes::machinery::ApiResult;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_openshift::config::{ClusterOperator, ClusterOperatorSpec};
use kubestage_openshift::{Condition, Conditions};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Cvo;
use super::payload::{self, Part};
use super::rollout::{Installed, Rollout};
use crate::Release;

/// A component whose pods are not up by then is left to the scenario's checks.
const PATIENCE: Duration = Duration::from_secs(600);
/// The component under which the payload lists the stand-ins.
pub(super) const STAND_INS: &str = "operators of the dump";

impl Rollout<'_> {
    /// Applies what the dump lacks, and returns the payload's parts with their progress.
    pub(super) async fn take_over(&self, installed: &mut Installed) -> Vec<Part> {
        let Self { cvo, release } = self;
        // An invalid payload is reported by the rollout that follows.
        let Ok(payload) = cvo.read_payload(release) else {
            return Vec::new();
        };
        let shown = cvo
            .version()
            .await
            .status
            .as_ref()
            .and_then(|status| status.other.get("capabilities").cloned());
        let enabled = shown
            .iter()
            .filter_map(|shown| shown["enabledCapabilities"].as_array())
            .flatten();
        installed
            .capabilities
            .extend(enabled.filter_map(Value::as_str).map(str::to_owned));

        let parts = payload.parts(&self.select(installed).await, false);
        let (mut own, mut users): (Vec<Part>, Vec<Part>) = parts
            .into_iter()
            .partition(|it| cvo.is_part_of_platform(&it.component));
        join_all(own.iter_mut().map(|part| self.apply_all(part, &|_, _| {}))).await;
        if let Some(baseline) = cvo.context.baseline() {
            baseline.learnt().await;
        }
        drop(
            timeout(
                PATIENCE,
                join_all(
                    users
                        .iter_mut()
                        .map(|part| self.install_part(part, &|_, _| {})),
                ),
            )
            .await,
        );
        own.into_iter().chain(users).collect()
    }
}

impl Cvo {
    /// Whether a component is one that every cluster has, and not the user's.
    fn is_part_of_platform(&self, component: &str) -> bool {
        [super::NAME, STAND_INS].contains(&component)
            || crate::openshift::BUILT_IN_COMPONENTS.contains(&component)
            || self
                .podless
                .iter()
                .any(|operator| operator.name() == component)
    }

    /// Whether the dump's version of `object`, if it has one, is kept instead of the payload's. The
    /// dump's CRDs are kept even through an update, because they are the real ones. A user's
    /// component always brings its own objects.
    pub(super) fn leaves_to_the_dump(
        &self,
        component: &str,
        object: &Value,
        release: &Release,
    ) -> bool {
        let Some(baseline) = self.context.baseline() else {
            return false;
        };
        if !self.is_part_of_platform(component) {
            return false;
        }
        baseline.is_first_release(release)
            || baseline.origin.definitions.contains(payload::name(object))
    }

    /// The manifests of the dump's ClusterOperators that are not among `others`.
    pub(super) fn stand_ins<'a>(
        &self,
        release: &Release,
        others: impl Iterator<Item = &'a Value>,
    ) -> Vec<Value> {
        let Some(baseline) = self.context.baseline() else {
            return Vec::new();
        };
        let taken: Vec<&str> = others
            .filter(|it| payload::kind(it) == "ClusterOperator")
            .map(payload::name)
            .collect();
        let manifest = |name: &String| {
            let mut operator = ClusterOperator::new(name, ClusterOperatorSpec {});
            operator
                .status
                .get_or_insert_default()
                .set_version("operator", release.version());
            json!(operator)
        };
        baseline
            .origin
            .operators
            .all
            .iter()
            .filter(|name| !taken.contains(&name.as_str()))
            .map(manifest)
            .collect()
    }

    /// Makes the ClusterOperators of `part` report `release`, if they are stand-ins.
    pub(super) async fn update_stand_ins(&self, part: &Part, release: &Release) -> ApiResult {
        let operators = self.context.informer::<ClusterOperator>();
        if part.component != STAND_INS {
            return Ok(());
        }
        for manifest in &part.manifests {
            let Some(found) = operators.named(payload::name(&manifest.object)) else {
                continue;
            };
            let mut updated = ClusterOperator::clone(&found);
            let status = updated.status.get_or_insert_default();
            status.set_version("operator", release.version());
            if self
                .context
                .baseline()
                .is_some_and(|it| it.origin.operators.recovering.contains(found.name_str()))
            {
                for (name, holds) in [
                    ("Available", true),
                    ("Degraded", false),
                    ("Progressing", false),
                ] {
                    status
                        .conditions
                        .set(Condition::new(name, holds), self.context.clock.now());
                }
            }
            if updated != *found {
                tracing::debug!(
                    operator = found.name_str(),
                    %release,
                    "a stand-in reports the new version"
                );
                self.api.update_status(&updated).await?;
            }
        }
        Ok(())
    }
}
