//! How the real controller words its failure to get each kind of metric, when no server offers
//! metrics.
//!
//! Operators and their tests read these conditions and events, so each kind of metric has its real
//! reason and message.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/podautoscaler/horizontal.go`,
//! `replica_calculator.go`, `k8s.io/kubernetes/pkg/controller/podautoscaler/metrics/client.go`.

use k8s_openapi::api::autoscaling::v2::{
    ExternalMetricSource, MetricSpec, MetricTarget, ObjectMetricSource, PodsMetricSource,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

const NOT_FOUND: &str = "the server could not find the requested resource";
const NO_CUSTOM_API: &str = "unable to fetch metrics from custom metrics API: no custom metrics API (custom.metrics.k8s.io) registered";

pub(super) struct Failure {
    pub reason: &'static str,
    pub cause: String,
    /// What goes before the cause in the summary of all failures.
    pub context: String,
}

/// The failure to get `metric`. It is `None` for a metric without a source, which the API server
/// refuses.
pub(super) fn failure(metric: &MetricSpec, namespace: &str) -> Option<Failure> {
    match metric.type_.as_str() {
        "Resource" => metric.resource.as_ref().map(|source| Failure {
            reason: "FailedGetResourceMetric",
            cause: no_resource_metric(&source.name, &source.target),
            context: format!("failed to get {} resource metric value", source.name),
        }),
        "ContainerResource" => metric.container_resource.as_ref().map(|source| Failure {
            reason: "FailedGetContainerResourceMetric",
            cause: no_resource_metric(&source.name, &source.target),
            context: format!("failed to get {} container metric value", source.container),
        }),
        "Pods" => metric.pods.as_ref().map(of_pods),
        "Object" => metric
            .object
            .as_ref()
            .map(|source| of_object(source, namespace)),
        _ => metric
            .external
            .as_ref()
            .map(|source| of_external(source, namespace)),
    }
}

fn no_resource_metric(resource: &str, target: &MetricTarget) -> String {
    let measure = if target.average_value.is_some() {
        "usage"
    } else {
        "utilization"
    };
    format!(
        "failed to get {resource} {measure}: unable to get metrics for resource {resource}: \
         unable to fetch metrics from resource metrics API: {NOT_FOUND} (get pods.metrics.k8s.io)"
    )
}

fn of_pods(source: &PodsMetricSource) -> Failure {
    Failure {
        reason: "FailedGetPodsMetric",
        cause: format!(
            "unable to get metric {}: {NO_CUSTOM_API}",
            source.metric.name
        ),
        context: "failed to get pods metric value".to_owned(),
    }
}

fn of_object(source: &ObjectMetricSource, namespace: &str) -> Failure {
    let name = &source.metric.name;
    let object = &source.described_object;
    let step = match source.target.type_.as_str() {
        "AverageValue" => format!(": failed to get {name} object metric"),
        _ => String::new(),
    };
    Failure {
        reason: "FailedGetObjectMetric",
        cause: format!(
            "unable to get metric {name}: {} on {namespace} {}/{NO_CUSTOM_API}",
            object.kind, object.name
        ),
        context: format!("failed to get object metric value{step}"),
    }
}

fn of_external(source: &ExternalMetricSource, namespace: &str) -> Failure {
    let name = &source.metric.name;
    let selector = source
        .metric
        .selector
        .as_ref()
        .map_or_else(|| "nil".to_owned(), as_go_prints);
    let step = match source.target.average_value {
        Some(_) => format!("failed to get {name} external metric"),
        None => format!("failed to get external metric {name}"),
    };
    Failure {
        reason: "FailedGetExternalMetric",
        cause: format!(
            "unable to get external metric {namespace}/{name}/{selector}: unable to fetch metrics from external \
             metrics API: {NOT_FOUND} (get {name}.external.metrics.k8s.io)"
        ),
        context: format!("failed to get {name} external metric value: {step}"),
    }
}

/// The selector as Go's generated `String` method prints it.
fn as_go_prints(selector: &LabelSelector) -> String {
    let labels = selector
        .match_labels
        .iter()
        .flatten()
        .map(|(key, value)| format!("{key}: {value},"));
    let terms = selector.match_expressions.iter().flatten().map(|term| {
        let values = term.values.as_deref().unwrap_or_default().join(" ");
        format!(
            "LabelSelectorRequirement{{Key:{},Operator:{},Values:[{values}],}},",
            term.key, term.operator
        )
    });
    format!(
        "&LabelSelector{{MatchLabels:map[string]string{{{}}},MatchExpressions:[]LabelSelectorRequirement{{{}}},}}",
        labels.collect::<Vec<_>>().concat(),
        terms.collect::<Vec<_>>().concat()
    )
}
