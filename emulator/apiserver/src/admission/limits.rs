//! LimitRanger: a namespace's defaults and bounds for what one container, pod or claim may ask for.
//!
//! Each LimitRange is applied by itself, so the first to give a default wins, and the first to
//! object is the one reported.
//!
//! Upstream: `k8s.io/kubernetes/plugin/pkg/admission/limitranger/admission.go`.

use serde_json::Value;

use super::plugins::forbidden;
use super::resources::{Amounts, Side, pod_total};
use crate::call::Call;
use crate::field::aggregate;
use crate::json::{Json, Map};
use crate::status::Result;

const CONTAINERS: [(&str, &str); 2] = [
    ("spec.containers", "container"),
    ("spec.initContainers", "init container"),
];

pub(super) fn fill_in_defaults(call: &Call, pod: &mut Value) {
    for range in call.server.values("limitranges", call.namespace) {
        let mut notes = Vec::new();
        for (path, noun) in CONTAINERS {
            for container in pod.list_mut(path) {
                for (source, side, word) in [
                    ("defaultRequest", "requests", "request"),
                    ("default", "limits", "limit"),
                ] {
                    let filled = fill_in(container, side, defaults(&range, source));
                    if !filled.is_empty() {
                        notes.push(format!(
                            "{} {word} for {noun} {}",
                            filled.join(", "),
                            container.text("name")
                        ));
                    }
                }
            }
        }
        if !notes.is_empty() {
            pod["metadata"]["annotations"]["kubernetes.io/limit-ranger"] =
                format!("LimitRanger plugin set: {}", notes.join("; ")).into();
        }
    }
}

fn defaults(range: &Value, source: &str) -> Map {
    let for_containers = range
        .list("spec.limits")
        .iter()
        .filter(|limit| limit["type"] == "Container");
    let amounts = for_containers.flat_map(|limit| limit.entries(source));
    amounts
        .map(|(name, amount)| (name.clone(), amount.clone()))
        .collect()
}

/// Returns the names of the resources that the container lacked.
fn fill_in(container: &mut Value, side: &str, defaults: Map) -> Vec<String> {
    let mut filled = Vec::new();
    for (name, amount) in defaults {
        if container.at("resources")[side][&name].is_null() {
            container["resources"][side][&name] = amount;
            filled.push(name);
        }
    }
    filled
}

/// What one container, pod or claim asks for.
struct Demand {
    requests: Amounts,
    limits: Amounts,
}

impl Demand {
    fn of(holder: &Value) -> Self {
        Self {
            requests: Side::Requests.of(holder),
            limits: Side::Limits.of(holder),
        }
    }

    /// The parts of `object` that a limit of this type is about.
    fn all(limit_type: &str, object: &Value) -> Vec<Self> {
        match (limit_type, object.text("kind")) {
            ("Container", "Pod") => CONTAINERS
                .iter()
                .flat_map(|(path, _)| object.list(path))
                .map(Self::of)
                .collect(),
            ("Pod", "Pod") => {
                let total = |side: Side| pod_total(object, side, |container| side.of(container));
                vec![Self {
                    requests: total(Side::Requests),
                    limits: total(Side::Limits),
                }]
            }
            ("PersistentVolumeClaim", "PersistentVolumeClaim") => {
                vec![Self {
                    limits: Amounts::default(),
                    ..Self::of(&object["spec"])
                }]
            }
            _ => Vec::new(),
        }
    }

    fn check(&self, limit: &Value, problems: &mut Vec<String>) {
        self.check_bounds(limit, problems);
        self.check_ratios(limit, problems);
    }

    fn check_bounds(&self, limit: &Value, problems: &mut Vec<String>) {
        let per = limit.text("type");
        let request = ("request", &self.requests);
        let ceiling = ("limit", &self.limits);
        // Each bound is checked against both sides, and the first side must be given. A claim has
        // only a request.
        let upper_sides = if per == "PersistentVolumeClaim" {
            [request, ceiling]
        } else {
            [ceiling, request]
        };
        for (key, word, sides) in [
            ("min", "minimum", [request, ceiling]),
            ("max", "maximum", upper_sides),
        ] {
            let [(required_side, required), _] = sides;
            for (name, bound) in Amounts::read(&limit[key]).0 {
                let rule = format!("{word} {name} usage per {per} is {bound}");
                let mut given = sides
                    .iter()
                    .filter_map(|(side, amounts)| Some((side, amounts.get(&name)?)));
                let breach = given.find(|(_, amount)| {
                    if key == "min" {
                        *amount < bound
                    } else {
                        *amount > bound
                    }
                });
                if required.get(&name).is_none() {
                    problems.push(format!("{rule}.  No {required_side} is specified"));
                } else if let Some((side, amount)) = breach {
                    problems.push(format!("{rule}, but {side} is {amount}"));
                }
            }
        }
    }

    fn check_ratios(&self, limit: &Value, problems: &mut Vec<String>) {
        let per = limit.text("type");
        for (name, most) in Amounts::read(&limit["maxLimitRequestRatio"]).0 {
            let rule = format!("{name} max limit to request ratio per {per} is {most}");
            let requested = self.requests.get(&name).unwrap_or_default();
            let limited = self.limits.get(&name).unwrap_or_default();
            let ratio = limited.milli_value() as f64 / requested.milli_value() as f64;
            if requested.is_zero() {
                problems.push(format!(
                    "{rule}, but no request is specified or request is 0"
                ));
            } else if limited.is_zero() {
                problems.push(format!("{rule}, but no limit is specified or limit is 0"));
            } else if ratio * 1000.0 > most.milli_value() as f64 {
                problems.push(format!("{rule}, but provided ratio is {ratio:.6}"));
            }
        }
    }
}

pub(super) fn check_ranges(call: &Call, object: &Value) -> Result<()> {
    for range in call.server.values("limitranges", call.namespace) {
        let mut problems = Vec::new();
        for limit in range.list("spec.limits") {
            for demand in Demand::all(limit.text("type"), object) {
                demand.check(limit, &mut problems);
            }
        }
        if !problems.is_empty() {
            return Err(forbidden(call, object, aggregate(problems)));
        }
    }
    Ok(())
}
