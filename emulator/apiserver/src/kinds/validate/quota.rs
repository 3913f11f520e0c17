//! Validates ResourceQuotas and LimitRanges.
//!
//! Each scope of a quota must suit the resources that the quota limits. The bounds of a limit range
//! must be in order: minimum, default request, default limit, maximum.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{passes, resources, strictly_unique};
use crate::field::Field;
use crate::helpers::quantity;
use crate::json::Json;
use crate::names;

/// The scopes that a pod is either in or not, with no values to choose from.
const PLAIN_SCOPES: [&str; 5] = [
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "CrossNamespacePodAffinity",
];
const OPPOSITE_SCOPES: [[&str; 2]; 2] = [
    ["BestEffort", "NotBestEffort"],
    ["Terminating", "NotTerminating"],
];

pub(crate) fn quota(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    let scopes = spec.get("scopes");
    amounts(&spec.get("hard"));
    for scope in scopes.value.texts("") {
        check_scope(scope, spec.value, &scopes, &scopes);
    }
    let names: BTreeSet<_> = scopes.value.texts("").collect();
    if are_conflicting(&names) {
        scopes.invalid("conflicting scopes");
    }
    scope_selector(&spec);
    if old.is_some_and(|old| old.texts("spec.scopes").collect::<BTreeSet<_>>() != names) {
        scopes.invalid("field is immutable");
    }
}

pub(crate) fn quota_status(object: &Field, _: &Value) {
    for list in object.find_all(&["status.hard", "status.used"]) {
        amounts(&list);
    }
}

fn amounts(list: &Field) {
    for (name, amount) in list.entries() {
        resources::quota_name(&amount, name);
        resources::amount(&amount, name);
    }
}

fn are_conflicting(scopes: &BTreeSet<&str>) -> bool {
    OPPOSITE_SCOPES
        .iter()
        .any(|pair| pair.iter().all(|scope| scopes.contains(scope)))
}

/// Blames `if_unknown` for a scope that does not exist, and `if_unsuited` for one that cannot apply
/// to a resource that the quota limits.
fn check_scope(scope: &str, spec: &Value, if_unknown: &Field, if_unsuited: &Field) {
    let suitable: &[&str] = match scope {
        "BestEffort" => &["pods"],
        "VolumeAttributesClass" => &["persistentvolumeclaims", "requests.storage"],
        _ if PLAIN_SCOPES.contains(&scope) || scope == "PriorityClass" => &[
            "pods",
            "cpu",
            "memory",
            "limits.cpu",
            "limits.memory",
            "requests.cpu",
            "requests.memory",
        ],
        _ => return if_unknown.invalid("unsupported scope"),
    };
    let mut limited = spec.entries("hard").map(|(name, _)| name.as_str());
    if limited.any(|name| resources::is_standard_for_quota(name) && !suitable.contains(&name)) {
        if_unsuited.invalid("unsupported scope applied to resource");
    }
}

fn scope_selector(spec: &Field) {
    let list = spec.get("scopeSelector.matchExpressions");
    for item in list.items() {
        // These errors name the list, and not the item.
        let expression = item.on_parent();
        let scope = expression.get("scopeName");
        let operator = expression.get("operator");
        let values = expression.get("values");
        check_scope(
            scope.str(),
            spec.value,
            &scope,
            &list.with(&spec.value["scopeSelector"]),
        );
        if PLAIN_SCOPES.contains(&scope.str()) && operator.str() != "Exists" {
            operator.invalid(
                "must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, ResourceQuotaScopeNotTerminating, \
                 ResourceQuotaScopeBestEffort, ResourceQuotaScopeNotBestEffort or ResourceQuotaScopeCrossNamespacePodAffinity",
            );
        }
        match (operator.str(), values.is_set()) {
            ("In" | "NotIn", false) => {
                values.required("must be at least one value when `operator` is 'In' or 'NotIn' for scope selector");
            }
            ("Exists" | "DoesNotExist", true) => {
                values.invalid("must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector");
            }
            ("In" | "NotIn" | "Exists" | "DoesNotExist", _) => {}
            _ => operator.invalid("not a valid selector operator"),
        }
    }
    if are_conflicting(
        &list
            .items()
            .map(|expression| expression.text("scopeName"))
            .collect(),
    ) {
        list.with(&spec.value["scopes"])
            .invalid("conflicting scopes");
    }
}

pub(crate) fn limit_range(object: &Field, _: Option<&Value>) {
    let limits = object.get("spec.limits");
    strictly_unique(&limits, "type");
    for limit in limits.items() {
        let of_type = limit.get("type");
        let is_qualified = passes(&of_type, |of_type| of_type.check(names::qualified_name));
        let is_standard = ["Pod", "Container", "PersistentVolumeClaim"].contains(&of_type.str());
        if is_qualified && !is_standard && !of_type.str().contains('/') {
            of_type.invalid("must be a standard limit type or fully qualified");
        }
        if of_type.str() == "PersistentVolumeClaim"
            && !limit.has("min.storage")
            && !limit.has("max.storage")
        {
            limit.get("limits").required(
                "either minimum or maximum storage value is required, but neither was provided",
            );
        }
        let mut bounds = limit.value.clone();
        if of_type.str() == "Pod" {
            limit.forbid_all(
                &["default", "defaultRequest"],
                "may not be specified when `type` is 'Pod'",
            );
            bounds.unset("default");
            bounds.unset("defaultRequest");
        }
        limit_amounts(&limit.with(&bounds));
    }
}

fn limit_amounts(limit: &Field) {
    let is_of_containers = matches!(limit.text("type"), "Pod" | "Container");
    let rule = if is_of_containers {
        resources::container_name
    } else {
        resources::any_name
    };
    let mut names = BTreeSet::new();
    for list in limit.find_all(&[
        "max",
        "min",
        "default",
        "defaultRequest",
        "maxLimitRequestRatio",
    ]) {
        for (name, amount) in list.entries() {
            rule(&amount, name);
        }
        names.extend(list.value.entries("").map(|(name, _)| name));
    }
    for name in names {
        ordered_bounds(limit, name);
        ratio(limit, name);
    }
}

fn ordered_bounds(limit: &Field, name: &str) {
    let amount = |bound: &str| limit.value[bound].get(name);
    // The lower bound, the upper one, the one that is blamed, and the one whose amount is shown.
    for [low, high, blamed, shown] in [
        ["min", "max", "min", "min"],
        ["min", "defaultRequest", "defaultRequest", "defaultRequest"],
        ["defaultRequest", "max", "defaultRequest", "defaultRequest"],
        [
            "defaultRequest",
            "default",
            "defaultRequest",
            "defaultRequest",
        ],
        ["min", "default", "default", "min"],
        ["default", "max", "default", "max"],
    ] {
        let (Some(lower), Some(upper)) = (amount(low), amount(high)) else {
            continue;
        };
        if quantity(lower) > quantity(upper) {
            let words = |bound: &'static str| match bound {
                "defaultRequest" => "default request",
                "default" if low == "defaultRequest" => "default limit",
                other => other,
            };
            let lower = format!("{} value {}", words(low), lower.text(""));
            let upper = format!("{} value {}", words(high), upper.text(""));
            limit
                .get(blamed)
                .key(name)
                .with(&limit.value[shown][name])
                .invalid(format_args!("{lower} is greater than {upper}"));
        }
    }
    let (Some(default), Some(request)) = (amount("default"), amount("defaultRequest")) else {
        return;
    };
    if !resources::can_overcommit(name) && quantity(default) != quantity(request) {
        limit.get("defaultRequest").key(name).invalid(format_args!(
            "default value {} must equal to defaultRequest value {} in {name}",
            default.text(""),
            request.text("")
        ));
    }
}

fn ratio(limit: &Field, name: &str) {
    let ratios = limit.get("maxLimitRequestRatio");
    let ratio = ratios.key(name);
    let number = |bound: &str| {
        limit.value[bound]
            .get(name)
            .map(|amount| quantity(amount).as_f64())
    };
    let Some(allowed) = number("maxLimitRequestRatio") else {
        return;
    };
    if allowed < 1.0 {
        ratio.invalid(format_args!("ratio {} is less than 1", ratio.str()));
    }
    let (Some(max), Some(min)) = (number("max"), number("min")) else {
        return;
    };
    let widest = max / min;
    if allowed > widest {
        ratio.invalid(format_args!(
            "ratio {} is greater than max/min = {widest:.6}",
            ratio.str()
        ));
    }
}
