//! The HorizontalPodAutoscaler controller of a cluster that has no metrics API.
//!
//! Every fifteen seconds it reads the target's scale, and brings it within the bounds. Inside them it would need metrics,
//! so it says in conditions and events that it cannot get any. It follows Kubernetes'
//! `pkg/controller/podautoscaler/horizontal.go`.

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

use super::catalog::{self, Catalog};
use super::{Controller, nonzero};
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, ErrorExt, Key, Optional, Resource, labels};

/// Also how long a new or changed autoscaler waits at most.
const PERIOD: Duration = Duration::from_secs(15);
const ABLE_TO_SCALE: &str = "AbleToScale";
const SCALING_ACTIVE: &str = "ScalingActive";

struct Autoscalers {
    catalog: Catalog,
    /// What the target of each selects, to find two that act on one pod.
    selectors: Mutex<BTreeMap<Key, LabelSelector>>,
}

pub(super) fn start(context: &Context, catalog: &Catalog) {
    let controller = Controller::new(context, "horizontal-pod-autoscaler");
    let autoscalers = Arc::new(Autoscalers { catalog: catalog.clone(), selectors: Mutex::default() });
    let queue = controller.queue.clone();
    let known = autoscalers.clone();
    controller.context.informer::<HorizontalPodAutoscaler>().on_change(move |old, new| match (old, new) {
        (_, Some(autoscaler)) => queue.add_after(autoscaler.key(), PERIOD),
        (Some(gone), None) => drop(known.selectors.lock().remove(&gone.key())),
        (None, None) => {}
    });
    controller.run(move |controller, key| sync(controller, autoscalers.clone(), key).boxed());
}

async fn sync(controller: &Controller, all: Arc<Autoscalers>, key: Key) -> ApiResult {
    let Some(autoscaler) = controller.cache::<HorizontalPodAutoscaler>().await.get(&key) else { return Ok(()) };
    let Some(spec) = autoscaler.spec.given() else { return Ok(()) };
    controller.queue.add_after(key, PERIOD);
    let status = autoscaler.status.clone().unwrap_or_default();
    let mut round = Round { controller, all: &all, autoscaler: &autoscaler, spec, status };
    round.run().await;
    if autoscaler.status.as_ref() != Some(&round.status) {
        let updated =
            HorizontalPodAutoscaler { status: Some(round.status), ..HorizontalPodAutoscaler::clone(&autoscaler) };
        // The next round writes it again. One that came sooner would repeat this one's events.
        if let Err(error) = controller.api.update_status(&updated).await {
            controller.recorder.warning(&*autoscaler, "FailedUpdateStatus", error.message());
        }
    }
    Ok(())
}

struct Round<'a> {
    controller: &'a Controller,
    all: &'a Autoscalers,
    autoscaler: &'a HorizontalPodAutoscaler,
    spec: &'a HorizontalPodAutoscalerSpec,
    status: HorizontalPodAutoscalerStatus,
}

impl Round<'_> {
    async fn run(&mut self) {
        let reference = &self.spec.scale_target_ref;
        let group = catalog::group_of(reference.api_version.as_deref().unwrap_or_default());
        let Some(kind) = self.all.catalog.kind_named(group, &reference.kind) else {
            return self.miss_target(&format!("no matches for kind {:?} in group {group:?}", reference.kind));
        };
        let target = Key::new(self.autoscaler.namespace_str(), &reference.name);
        let scale = self.controller.api.get_subresource(&kind.resource, &target, "scale").await;
        let scale: Scale = match scale.and_then(|scale| scale.parse()) {
            Ok(scale) => scale,
            Err(error) => return self.miss_target(&error.message()),
        };
        let message = "the HPA controller was able to get the target's current scale";
        self.set_condition(ABLE_TO_SCALE, "True", "SucceededGetScale", message);

        let current = scale.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or_default();
        let least = self.spec.min_replicas.unwrap_or(1);
        self.status.current_replicas = nonzero(current);
        self.status.current_metrics = None;
        if current == 0 && least != 0 {
            let message = "scaling is disabled since the replica count of the target is zero";
            self.set_condition(SCALING_ACTIVE, "False", "ScalingDisabled", message);
            self.status.desired_replicas = 0;
        } else if current > self.spec.max_replicas {
            self.rescale(&kind.resource, &scale, self.spec.max_replicas, "above Spec.MaxReplicas").await;
        } else if current < least {
            self.rescale(&kind.resource, &scale, least, "below Spec.MinReplicas").await;
        } else {
            let selector = scale.status.as_ref().and_then(|status| status.selector.as_deref()).unwrap_or_default();
            let cause = self.check_selector(selector).unwrap_or_else(|| self.miss_metrics());
            self.warn("FailedComputeMetricsReplicas", &cause);
        }
    }

    fn warn(&self, reason: &str, message: &str) {
        self.controller.recorder.warning(self.autoscaler, reason, message);
    }

    fn miss_target(&mut self, cause: &str) {
        self.warn("FailedGetScale", cause);
        let message = format!("the HPA controller was unable to get the target's current scale: {cause}");
        self.set_condition(ABLE_TO_SCALE, "False", "FailedGetScale", &message);
    }

    async fn rescale(&mut self, resource: &Resource, scale: &Scale, replicas: i32, why: &str) {
        let change = format!("New size: {replicas}; reason: Current number of replicas {why}");
        let version = &scale.metadata.resource_version;
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}});
        match self.controller.api.patch_raw(resource.clone(), &scale.key(), "scale", &patch).await {
            Ok(_) => {
                let message = format!("the HPA controller was able to update the target scale to {replicas}");
                self.set_condition(ABLE_TO_SCALE, "True", "SucceededRescale", &message);
                self.controller.recorder.normal(self.autoscaler, "SuccessfulRescale", change);
                self.status.desired_replicas = replicas;
                self.status.last_scale_time = Some(meta::time(self.controller.now()));
            }
            Err(error) => {
                let cause = error.message();
                self.warn("FailedRescale", &format!("{change}; error: {cause}"));
                let message = format!("the HPA controller was unable to update the target scale: {cause}");
                self.set_condition(ABLE_TO_SCALE, "False", "FailedUpdateScale", &message);
            }
        }
    }

    /// Reports, and gives, what is wrong with the target's selector.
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
        let cause = format!("pods by selector {text} are controlled by multiple HPAs: [{}]", rivals.join(" "));
        self.warn("AmbiguousSelector", &cause);
        self.set_condition(SCALING_ACTIVE, "False", "AmbiguousSelector", &cause);
        Some(cause)
    }

    /// Notes that `selector` is this autoscaler's, and names all that act on any of its pods.
    fn autoscalers_of(&self, selector: LabelSelector) -> Vec<String> {
        let namespace = self.autoscaler.namespace_str();
        let pods = self.controller.pods.select(namespace, &selector);
        let mut selectors = self.all.selectors.lock();
        selectors.insert(self.autoscaler.key(), selector);
        let acting = selectors.iter().filter(|(key, selector)| {
            key.namespace() == namespace && pods.iter().any(|pod| labels::matches(selector, pod.label_map()))
        });
        acting.map(|(key, _)| key.to_string()).collect()
    }

    /// Reports that each metric is missing, and gives the summary.
    fn miss_metrics(&mut self) -> String {
        let wanted = self.spec.metrics.as_deref().unwrap_or_default();
        let namespace = self.autoscaler.namespace_str();
        let failures: Vec<_> = wanted.iter().filter_map(|metric| metrics::failure(metric, namespace)).collect();
        failures.iter().for_each(|failure| self.warn(failure.reason, &failure.cause));
        self.status.current_metrics = Some(vec![MetricStatus::default(); wanted.len()]);
        let Some(first) = failures.first() else { return "no metrics are given".to_owned() };
        let message = format!("the HPA was unable to compute the replica count: {}", first.cause);
        self.set_condition(SCALING_ACTIVE, "False", first.reason, &message);
        let invalid = format!("{} invalid out of {}", failures.len(), wanted.len());
        format!("invalid metrics ({invalid}), first error is: {}: {}", first.context, first.cause)
    }

    #[allow(clippy::needless_update, reason = "later versions of k8s-openapi have more fields")]
    fn set_condition(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let conditions = self.status.conditions.get_or_insert_default();
        let position = conditions.iter().position(|condition| condition.type_ == kind);
        let unchanged = position.map(|position| &conditions[position]).filter(|old| old.status == status);
        let since = unchanged.and_then(|old| old.last_transition_time.clone());
        let condition = HorizontalPodAutoscalerCondition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: Some(reason.to_owned()),
            message: Some(message.to_owned()),
            last_transition_time: since.or_else(|| Some(meta::time(self.controller.now()))),
            ..HorizontalPodAutoscalerCondition::default()
        };
        match position {
            Some(position) => conditions[position] = condition,
            None => conditions.push(condition),
        }
    }
}
