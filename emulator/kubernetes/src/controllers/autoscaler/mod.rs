//! The HorizontalPodAutoscaler controller of a cluster that has no metrics API.
//!
//! Every fifteen seconds it reads the target's scale, and brings that within the bounds. Inside the
//! bounds it would need metrics, so it says in conditions and events that it cannot get any.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/podautoscaler/horizontal.go`.
//!
//! Differences: this controller never asks for metrics, even if something serves them.

mod metrics;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::autoscaling::v2::{
    HorizontalPodAutoscaler, HorizontalPodAutoscalerCondition, HorizontalPodAutoscalerSpec,
    HorizontalPodAutoscalerStatus, MetricStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use parking_lot::Mutex;
use serde_json::json;

use super::discovery::{self, Discovery};
use super::{Controller, nonzero};
use crate::context::Context;
use crate::machinery::conditions::{self, Condition};
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, ErrorExt, Key, Optional, Resource, labels};

/// The time between two syncs of an autoscaler, which is also the longest that a new or changed one
/// waits.
const PERIOD: Duration = Duration::from_secs(15);
const ABLE_TO_SCALE: &str = "AbleToScale";
const SCALING_ACTIVE: &str = "ScalingActive";

struct Autoscalers {
    discovery: Discovery,
    /// The selector of each autoscaler's target, to find two autoscalers that act on one pod.
    selectors: Mutex<BTreeMap<Key, LabelSelector>>,
}

pub(super) fn start(context: &Context, discovery: &Discovery) {
    let controller = Controller::new(context, "horizontal-pod-autoscaler");
    let autoscalers = Arc::new(Autoscalers {
        discovery: discovery.clone(),
        selectors: Mutex::default(),
    });
    let queue = controller.queue.clone();
    let known = autoscalers.clone();
    controller
        .context
        .informer::<HorizontalPodAutoscaler>()
        .on_change(move |old, new| match (old, new) {
            (_, Some(autoscaler)) => queue.add_after(autoscaler.key(), PERIOD),
            (Some(gone), None) => drop(known.selectors.lock().remove(&gone.key())),
            (None, None) => {}
        });
    controller.run(move |controller, key| sync(controller, autoscalers.clone(), key).boxed());
}

async fn sync(controller: &Controller, all: Arc<Autoscalers>, key: Key) -> ApiResult {
    let Some(autoscaler) = controller
        .cache::<HorizontalPodAutoscaler>()
        .await
        .get(&key)
    else {
        return Ok(());
    };
    let Some(spec) = autoscaler.spec.given() else {
        return Ok(());
    };
    controller.queue.add_after(key, PERIOD);
    let status = autoscaler.status.clone().unwrap_or_default();
    let mut run = AutoscalerSync {
        controller,
        all: &all,
        autoscaler: &autoscaler,
        spec,
        status,
    };
    run.reconcile().await;
    if autoscaler.status.as_ref() != Some(&run.status) {
        let updated = HorizontalPodAutoscaler {
            status: Some(run.status),
            ..HorizontalPodAutoscaler::clone(&autoscaler)
        };
        // A failed write is left to the next sync. An earlier retry would repeat this sync's
        // events.
        if let Err(error) = controller.api.update_status(&updated).await {
            controller
                .recorder
                .warning(&*autoscaler, "FailedUpdateStatus", error.message());
        }
    }
    Ok(())
}

/// One sync of one autoscaler, with the status that it is building.
struct AutoscalerSync<'a> {
    controller: &'a Controller,
    all: &'a Autoscalers,
    autoscaler: &'a HorizontalPodAutoscaler,
    spec: &'a HorizontalPodAutoscalerSpec,
    status: HorizontalPodAutoscalerStatus,
}

impl AutoscalerSync<'_> {
    async fn reconcile(&mut self) {
        let reference = &self.spec.scale_target_ref;
        let group = discovery::group_of(reference.api_version.as_deref().unwrap_or_default());
        let Some(kind) = self.all.discovery.kind_named(group, &reference.kind) else {
            return self.miss_target(&format!(
                "no matches for kind {:?} in group {group:?}",
                reference.kind
            ));
        };
        let target = Key::new(self.autoscaler.namespace_str(), &reference.name);
        let scale = self
            .controller
            .api
            .get_subresource(&kind.resource, &target, "scale")
            .await;
        let scale: Scale = match scale.and_then(|scale| scale.parse()) {
            Ok(scale) => scale,
            Err(error) => return self.miss_target(&error.message()),
        };
        let message = "the HPA controller was able to get the target's current scale";
        self.set_condition(ABLE_TO_SCALE, "True", "SucceededGetScale", message);

        let current = scale
            .spec
            .as_ref()
            .and_then(|spec| spec.replicas)
            .unwrap_or_default();
        let least = self.spec.min_replicas.unwrap_or(1);
        self.status.current_replicas = nonzero(current);
        self.status.current_metrics = None;
        if current == 0 && least != 0 {
            let message = "scaling is disabled since the replica count of the target is zero";
            self.set_condition(SCALING_ACTIVE, "False", "ScalingDisabled", message);
            self.status.desired_replicas = 0;
        } else if current > self.spec.max_replicas {
            self.rescale(
                &kind.resource,
                &scale,
                self.spec.max_replicas,
                "above Spec.MaxReplicas",
            )
            .await;
        } else if current < least {
            self.rescale(&kind.resource, &scale, least, "below Spec.MinReplicas")
                .await;
        } else {
            let selector = scale
                .status
                .as_ref()
                .and_then(|status| status.selector.as_deref())
                .unwrap_or_default();
            let cause = match self.check_selector(selector) {
                Some(problem) => problem,
                None => self.miss_metrics(),
            };
            self.warn("FailedComputeMetricsReplicas", &cause);
        }
    }

    fn warn(&self, reason: &str, message: &str) {
        self.controller
            .recorder
            .warning(self.autoscaler, reason, message);
    }

    fn miss_target(&mut self, cause: &str) {
        self.warn("FailedGetScale", cause);
        let message =
            format!("the HPA controller was unable to get the target's current scale: {cause}");
        self.set_condition(ABLE_TO_SCALE, "False", "FailedGetScale", &message);
    }

    async fn rescale(&mut self, resource: &Resource, scale: &Scale, replicas: i32, why: &str) {
        tracing::debug!(
            autoscaler = %self.autoscaler.key(),
            replicas,
            "scaling the target, as its replicas are {why}"
        );
        let change = format!("New size: {replicas}; reason: Current number of replicas {why}");
        let version = &scale.metadata.resource_version;
        let patch =
            json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}});
        match self
            .controller
            .api
            .patch_raw(resource.clone(), &scale.key(), "scale", &patch)
            .await
        {
            Ok(_) => {
                let message =
                    format!("the HPA controller was able to update the target scale to {replicas}");
                self.set_condition(ABLE_TO_SCALE, "True", "SucceededRescale", &message);
                self.controller
                    .recorder
                    .normal(self.autoscaler, "SuccessfulRescale", change);
                self.status.desired_replicas = replicas;
                self.status.last_scale_time = Some(meta::time(self.controller.now()));
            }
            Err(error) => {
                let cause = error.message();
                self.warn("FailedRescale", &format!("{change}; error: {cause}"));
                let message =
                    format!("the HPA controller was unable to update the target scale: {cause}");
                self.set_condition(ABLE_TO_SCALE, "False", "FailedUpdateScale", &message);
            }
        }
    }

    /// Reports what is wrong with the target's selector, and returns that too.
    fn check_selector(&mut self, text: &str) -> Option<String> {
        if text.is_empty() {
            let cause = "selector is required";
            self.warn("SelectorRequired", cause);
            let message = "the HPA target's scale is missing a selector";
            self.set_condition(SCALING_ACTIVE, "False", "InvalidSelector", message);
            return Some(cause.to_owned());
        }
        let rivals = self.autoscalers_of(labels::parse_selector(text));
        if rivals.len() < 2 {
            return None;
        }
        let cause = format!(
            "pods by selector {text} are controlled by multiple HPAs: [{}]",
            rivals.join(" ")
        );
        self.warn("AmbiguousSelector", &cause);
        self.set_condition(SCALING_ACTIVE, "False", "AmbiguousSelector", &cause);
        Some(cause)
    }

    /// Notes that `selector` is this autoscaler's. Returns the names of all autoscalers that act on
    /// any of its pods.
    fn autoscalers_of(&self, selector: LabelSelector) -> Vec<String> {
        let namespace = self.autoscaler.namespace_str();
        let pods = self.controller.pods.select(namespace, &selector);
        let mut selectors = self.all.selectors.lock();
        selectors.insert(self.autoscaler.key(), selector);
        let acting = selectors.iter().filter(|(key, selector)| {
            key.namespace() == namespace
                && pods
                    .iter()
                    .any(|pod| labels::matches(selector, pod.label_map()))
        });
        acting.map(|(key, _)| key.to_string()).collect()
    }

    /// Reports that each metric is missing. Returns the summary of those failures.
    fn miss_metrics(&mut self) -> String {
        let wanted = self.spec.metrics.as_deref().unwrap_or_default();
        let namespace = self.autoscaler.namespace_str();
        let failures: Vec<_> = wanted
            .iter()
            .filter_map(|metric| metrics::failure(metric, namespace))
            .collect();
        for failure in &failures {
            self.warn(failure.reason, &failure.cause);
        }
        self.status.current_metrics = Some(vec![MetricStatus::default(); wanted.len()]);
        let Some(first) = failures.first() else {
            return "no metrics are given".to_owned();
        };
        let message = format!(
            "the HPA was unable to compute the replica count: {}",
            first.cause
        );
        self.set_condition(SCALING_ACTIVE, "False", first.reason, &message);
        let invalid = format!("{} invalid out of {}", failures.len(), wanted.len());
        format!(
            "invalid metrics ({invalid}), first error is: {}: {}",
            first.context, first.cause
        )
    }

    #[allow(
        clippy::needless_update,
        reason = "later versions of k8s-openapi have more fields"
    )]
    fn set_condition(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let unchanged = conditions::with_status(&self.status.conditions, kind, status);
        let since = unchanged.and_then(|old| old.last_transition_time.clone());
        let condition = HorizontalPodAutoscalerCondition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: Some(reason.to_owned()),
            message: Some(message.to_owned()),
            last_transition_time: since.or_else(|| Some(meta::time(self.controller.now()))),
            ..HorizontalPodAutoscalerCondition::default()
        };
        let all = self.status.conditions.get_or_insert_default();
        match all.iter_mut().find(|old| old.is(kind)) {
            Some(old) => *old = condition,
            None => all.push(condition),
        }
    }
}
