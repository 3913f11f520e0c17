//! Validates the fields that say where a pod may run: affinity, tolerations and topology spread.
//!
//! Other kinds have node selectors and tolerations too, such as PersistentVolumes and
//! RuntimeClasses, and use these checks for them.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::kinds::validate::node;
use crate::names;

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub(in crate::kinds) const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

pub(super) fn affinity(affinity: &Field) {
    let weight = |term: &Field| {
        if !(1..=100).contains(&term.value.int("weight")) {
            term.get("weight").invalid("must be in the range 1-100");
        }
    };
    let nodes = affinity.get("nodeAffinity");
    nodes.if_set(REQUIRED, node_selector);
    nodes.each(PREFERRED, |term| {
        weight(term);
        node_term(&term.get("preference"), false);
    });
    for pods in [affinity.get("podAffinity"), affinity.get("podAntiAffinity")] {
        pods.each(REQUIRED, pod_term);
        pods.each(PREFERRED, |term| {
            weight(term);
            pod_term(&term.get("podAffinityTerm"));
        });
    }
}

pub(in crate::kinds) fn node_selector(selector: &Field) {
    let terms = selector.get("nodeSelectorTerms");
    if terms.is_empty() {
        terms.required("must have at least one node selector term");
    }
    for term in terms.items() {
        node_term(&term, true);
    }
}

fn node_term(term: &Field, check_values: bool) {
    term.each("matchExpressions", |expression| {
        let values = expression.get("values");
        match (expression.text("operator"), values.len()) {
            ("In" | "NotIn", 0) => {
                values.required("must be specified when `operator` is 'In' or 'NotIn'")
            }
            ("Exists" | "DoesNotExist", 1..) => values
                .forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'"),
            ("Gt" | "Lt", 0 | 2..) => {
                values.required("must be specified single value when `operator` is 'Lt' or 'Gt'")
            }
            ("In" | "NotIn" | "Exists" | "DoesNotExist" | "Gt" | "Lt", _) => {}
            _ => expression
                .get("operator")
                .invalid("not a valid selector operator"),
        }
        expression.get("key").check(names::qualified_name);
        if check_values {
            for value in values.items() {
                value.check(names::label_value);
            }
        }
    });
    term.each("matchFields", |requirement| {
        if !["In", "NotIn"].contains(&requirement.text("operator")) {
            requirement
                .get("operator")
                .invalid("not a valid selector operator");
        } else if requirement.get("values").len() != 1 {
            requirement.get("values").required(
                "must be only one value when `operator` is 'In' or 'NotIn' for node field selector",
            );
        }
        if requirement.text("key") != "metadata.name" {
            requirement
                .get("key")
                .invalid("not a valid field selector key");
        } else {
            requirement.each("values", |name| name.check(names::dns_subdomain));
        }
    });
}

pub(in crate::kinds) fn warn_of_node_selector(selector: &Field) {
    selector.each("nodeSelectorTerms", |term| {
        term.each("matchExpressions", |expression| {
            node::warn_of_label_key(&expression.get("key"))
        });
    });
}

/// A preference may have values that no label can have. It then never applies, which earns a
/// warning.
pub(super) fn warn_of_preference(term: &Field) {
    term.each("matchExpressions", |expression| {
        node::warn_of_label_key(&expression.get("key"));
        expression.each("values", |value| {
            for problem in names::label_value(value.str()) {
                value.warn(format_args!("{} is invalid, {problem}", value.str()));
            }
        });
    });
}

/// Checks the keys of the pod's own labels that a term adds to its selector.
fn label_keys(term: &Field) {
    for list in term.find_all(&["matchLabelKeys", "mismatchLabelKeys"]) {
        if term.has("labelSelector") {
            for key in list.items() {
                key.check(names::qualified_name);
            }
        } else {
            list.forbidden("must not be specified when labelSelector is not set");
        }
    }
    let selector = &term.value["labelSelector"];
    for (index, key) in term.get("matchLabelKeys").items().enumerate() {
        // Preparing a pod adds each key to the selector once, so only a second use clashes.
        let in_expressions = selector
            .list("matchExpressions")
            .iter()
            .filter(|each| each["key"] == *key.value)
            .count();
        let in_labels = usize::from(selector["matchLabels"].get(key.str()).is_some());
        let is_last_mention = !term.value.list("matchLabelKeys")[index + 1..].contains(key.value);
        if in_expressions + in_labels > 1 && is_last_mention {
            term.index(index)
                .with(key.value)
                .invalid("exists in both matchLabelKeys and labelSelector");
        }
        if term.value.lists("mismatchLabelKeys", key.str()) {
            key.invalid("exists in both matchLabelKeys and mismatchLabelKeys");
        }
    }
}

/// The rule for the value of a taint or a toleration, which joins all its faults into one error.
pub(in crate::kinds) fn taint_value(text: &str) -> Vec<String> {
    let problems = names::label_value(text);
    if problems.is_empty() {
        problems
    } else {
        vec![problems.join(";")]
    }
}

fn pod_term(term: &Field) {
    meta::label_selector(&term.get("labelSelector"));
    meta::label_selector(&term.get("namespaceSelector"));
    for name in term.value.texts("namespaces") {
        term.get("namespace").check_text(name, names::dns_label);
    }
    label_keys(term);
    let key = term.get("topologyKey");
    key.require_because("can not be empty");
    key.check(names::qualified_name);
}

pub(in crate::kinds) fn toleration(toleration: &Field) {
    let operator = toleration.get("operator");
    let effect = toleration.get("effect");
    let value = toleration.text("value");
    toleration.get("key").check_optional(names::qualified_name);
    if !toleration.has("key") && operator.str() != "Exists" {
        operator.invalid_value(
            operator.str(),
            "operator must be Exists when `key` is empty, which means \"match all values and all keys\"",
        );
    }
    if toleration.has("tolerationSeconds") && effect.str() != "NoExecute" {
        effect.invalid_value(
            effect.str(),
            "effect must be 'NoExecute' when `tolerationSeconds` is set",
        );
    }
    match operator.str() {
        "" | "Equal" => operator.check_text(value, taint_value),
        "Exists" if !value.is_empty() => {
            operator.invalid_value(value, "value must be empty when `operator` is 'Exists'")
        }
        _ => operator.one_of(&["Equal", "Exists"]),
    }
    effect.optional_one_of(&EFFECTS);
}

pub(super) fn spread(constraints: &Field) {
    for (index, constraint) in constraints.items().enumerate() {
        let key = constraint.get("topologyKey");
        let action = constraint.get("whenUnsatisfiable");
        for number in constraint.find_all(&["maxSkew", "minDomains"]) {
            number.positive();
        }
        key.require_because("can not be empty");
        action.one_of(&["DoNotSchedule", "ScheduleAnyway"]);
        let mut later = constraints.items().skip(index + 1);
        if later.any(|other| {
            other.text("topologyKey") == key.str()
                && other.text("whenUnsatisfiable") == action.str()
        }) {
            let pair = format!("{{{}, {}}}", key.str(), action.str()).into();
            constraint
                .child("{topologyKey, whenUnsatisfiable}")
                .with(&pair)
                .duplicate();
        }
        if constraint.has("minDomains") && action.str() != "DoNotSchedule" {
            let problem = format!(
                "can only use minDomains if whenUnsatisfiable=DoNotSchedule, not {}",
                action.str()
            );
            constraint.get("minDomains").invalid(problem);
        }
        for policy in constraint.find_all(&["nodeAffinityPolicy", "nodeTaintsPolicy"]) {
            policy.one_of(&["Honor", "Ignore"]);
        }
        label_keys(&constraint);
        meta::label_selector(&constraint.get("labelSelector"));
    }
}
