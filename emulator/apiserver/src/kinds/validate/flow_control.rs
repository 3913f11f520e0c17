//! Validates FlowSchemas and PriorityLevelConfigurations.
//!
//! The objects named `exempt` and `catch-all` are mandatory, so an update may not change their
//! specs.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/flowcontrol/validation/validation.go`.
//!
//! Differences: these objects are stored, and limit no request.

use serde_json::Value;

use super::strictly_unique;
use crate::field::Field;
use crate::json::Json;
use crate::names;

const VERBS: [&str; 9] = [
    "create",
    "delete",
    "deletecollection",
    "get",
    "list",
    "patch",
    "proxy",
    "update",
    "watch",
];
/// Each kind of subject, and the field that describes it.
const SUBJECTS: [(&str, &str); 3] = [
    ("Group", "group"),
    ("ServiceAccount", "serviceAccount"),
    ("User", "user"),
];
const NOT_NEGATIVE: &str = "must be a non-negative integer";

/// The objects named `exempt` and `catch-all` are there from the start, and their specs are fixed.
fn is_mandatory(object: &Field) -> bool {
    matches!(object.value.name(), "exempt" | "catch-all")
}

pub(crate) fn schema(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    let precedence = spec.get("matchingPrecedence");
    precedence.at_least(1, "must be a positive value");
    precedence.at_most(10_000, "must not be greater than 10000");
    if precedence.int() == 1 && object.value.name() != "exempt" {
        precedence.invalid("only the schema named 'exempt' may have matchingPrecedence 1");
    }
    if let Some(method) = spec.find("distinguisherMethod")
        && !matches!(method.text("type"), "ByNamespace" | "ByUser")
    {
        method
            .get("type")
            .with(method.value)
            .unsupported(&["ByNamespace", "ByUser"]);
    }
    let level = spec.get("priorityLevelConfiguration.name");
    if level.require_because("must reference a priority level") {
        level.check(names::dns_subdomain);
    }
    spec.each("rules", |rule| {
        rule.get("subjects")
            .require_because("subjects must contain at least one value");
        rule.each("subjects", subject);
        if !rule.has("resourceRules") && !rule.has("nonResourceRules") {
            rule.required("at least one of resourceRules and nonResourceRules has to be non-empty");
        }
        rule.each("resourceRules", resource_rule);
        rule.each("nonResourceRules", non_resource_rule);
    });
    if is_mandatory(object) && old.is_some_and(|old| old["spec"] != *spec.value) {
        spec.invalid(format_args!(
            "spec of '{}' must equal the fixed value",
            object.value.name()
        ));
    }
}

pub(crate) fn status(object: &Field, _: &Value) {
    strictly_unique(&object.get("status.conditions"), "type");
    object.each("status.conditions", |condition| {
        condition.require_all(&["type"])
    });
}

fn subject(subject: &Field) {
    let Some((kind, key)) = SUBJECTS
        .into_iter()
        .find(|(kind, _)| *kind == subject.text("kind"))
    else {
        return subject
            .get("kind")
            .unsupported(&SUBJECTS.map(|(kind, _)| kind));
    };
    let described = subject.get(key);
    if described.require_because(format_args!(
        "{key} is required when subject kind is '{kind}'"
    )) {
        let name = described.get("name");
        if name.require() && kind == "ServiceAccount" && name.str() != "*" {
            name.check(names::dns_subdomain);
        }
        let namespace = described.get("namespace");
        if kind == "ServiceAccount"
            && namespace.require_because("must specify namespace for service account")
        {
            namespace.check(names::dns_label);
        }
    }
    for (other_kind, other) in SUBJECTS.into_iter().filter(|(_, other)| *other != key) {
        subject.forbid_all(
            &[other],
            format_args!("{other} is forbidden when subject kind is not '{other_kind}'"),
        );
    }
}

fn has_wildcard(list: &Field) -> bool {
    list.value.lists("", "*")
}

fn wildcard_is_alone(list: &Field, noun: &str) {
    if has_wildcard(list) && list.len() > 1 {
        list.invalid(format_args!(
            "if '*' is present, must not specify other {noun}"
        ));
    }
}

fn verbs(verbs: &Field) {
    verbs.require_because("verbs must contain at least one value");
    wildcard_is_alone(verbs, "verbs");
    if !has_wildcard(verbs) && !verbs.value.texts("").all(|verb| VERBS.contains(&verb)) {
        verbs.unsupported(&VERBS);
    }
}

fn resource_rule(rule: &Field) {
    verbs(&rule.get("verbs"));
    for (key, noun) in [("apiGroups", "api group"), ("resources", "resource")] {
        rule.get(key).require_because(format_args!(
            "resource rules must supply at least one {noun}"
        ));
        wildcard_is_alone(&rule.get(key), &format!("{noun}s"));
    }
    let namespaces = rule.get("namespaces");
    if !rule.value.flag("clusterScope") {
        namespaces.require_because(
            "resource rules that are not cluster scoped must supply at least one namespace",
        );
    }
    wildcard_is_alone(&namespaces, "namespaces");
    if !has_wildcard(&namespaces) {
        for name in namespaces.items() {
            for problem in names::dns_label(name.str()) {
                name.invalid(format_args!(
                    "each member of this list must be '*' or a DNS-1123 label; {problem}"
                ));
            }
        }
    }
}

fn non_resource_rule(rule: &Field) {
    verbs(&rule.get("verbs"));
    let urls = rule.get("nonResourceURLs");
    urls.require_because("nonResourceURLs must contain at least one value");
    wildcard_is_alone(&urls, "non-resource URLs");
    if has_wildcard(&urls) {
        return;
    }
    for url in urls.items() {
        url.invalid(match url.str() {
            "" => "must not be empty",
            path if !path.starts_with('/') => "must start with slash",
            path if path.contains(' ') => "must not contain white-space",
            path if path.contains("//") => "must not contain double slash",
            path if path.strip_suffix("/*").unwrap_or(path).contains('*') => {
                "wildcard can only do suffix matching"
            }
            _ => continue,
        });
    }
}

pub(crate) fn priority_level(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    let name = object.value.name();
    let of_type = spec.get("type");
    if (name == "exempt") != (of_type.str() == "Exempt") {
        of_type.invalid("must be 'Exempt' if and only if `name` is 'exempt'");
    }
    match of_type.str() {
        "Exempt" => {
            spec.forbid_all(&["limited"], "must be nil if the type is not Limited");
            shares(&spec.get("exempt"));
        }
        "Limited" => {
            spec.forbid_all(&["exempt"], "must be nil if the type is Limited");
            if spec
                .get("limited")
                .require_because("must not be empty when type is Limited")
            {
                limited(&spec.get("limited"));
            }
        }
        _ => of_type.unsupported(&["Exempt", "Limited"]),
    }
    let changes_fixed_part = |old: &Value| {
        ["type", "limited"]
            .iter()
            .any(|key| old["spec"][key] != spec.value[key])
    };
    if is_mandatory(object) && old.is_some_and(changes_fixed_part) {
        let exception = if name == "exempt" {
            " except the 'spec.exempt' field"
        } else {
            ""
        };
        spec.invalid(format_args!(
            "spec of '{name}'{exception} must equal the fixed value"
        ));
    }
}

fn shares(level: &Field) {
    level
        .get("nominalConcurrencyShares")
        .at_least(0, NOT_NEGATIVE);
    level.get("lendablePercent").between(0, 100);
}

fn limited(level: &Field) {
    shares(level);
    level
        .get("borrowingLimitPercent")
        .at_least(0, format_args!("if specified, {NOT_NEGATIVE}"));
    let response = level.get("limitResponse");
    let queuing = response.get("queuing");
    match response.text("type") {
        "Reject" => response.forbid_all(
            &["queuing"],
            "must be nil if limited.limitResponse.type is not Limited",
        ),
        "Queue" if queuing.is_set() => queues(&queuing),
        "Queue" => queuing.required("must not be empty if limited.limitResponse.type is Limited"),
        _ => response.get("type").unsupported(&["Queue", "Reject"]),
    }
}

fn queues(queuing: &Field) {
    for key in ["queueLengthLimit", "queues", "handSize"] {
        queuing.get(key).at_least(1, "must be positive");
    }
    queuing
        .get("queues")
        .at_most(10_000_000, "must not be greater than 10000000");
    let queues = queuing.value.int("queues");
    let hand = queuing.get("handSize");
    if hand.int() > queues.max(0) {
        hand.invalid(format_args!("should not be greater than queues ({queues})"));
    } else if ((queues as f64).log2() * hand.int() as f64).ceil() > 60.0 {
        // A flow's hand of queues is drawn from one hash, which has only so many bits.
        let needed = format!(
            "required entropy bits of deckSize {queues} and handSize {}",
            hand.int()
        );
        hand.invalid(format_args!("{needed} should not be greater than 60"));
    }
}
