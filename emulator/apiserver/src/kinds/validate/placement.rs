//! Where a pod may run: affinity, tolerations and topology spread.

use std::collections::BTreeSet;

use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub(super) const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

pub(super) fn affinity(affinity: &Field) {
    let weight = |term: &Field| {
        if !(1..=100).contains(&term.value.int("weight")) {
            term.get("weight").invalid("must be in the range 1-100");
        }
    };
    let nodes = affinity.get("nodeAffinity");
    nodes.find(REQUIRED).inspect(node_selector);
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

pub(super) fn node_selector(selector: &Field) {
    let terms = selector.get("nodeSelectorTerms");
    if terms.is_empty() {
        terms.required("must have at least one node selector term");
    }
    terms.items().for_each(|term| node_term(&term, true));
}

fn node_term(term: &Field, check_values: bool) {
    term.each("matchExpressions", |expression| {
        let values = expression.get("values");
        match (expression.text("operator"), values.len()) {
            ("In" | "NotIn", 0) => values.required("must be specified when `operator` is 'In' or 'NotIn'"),
            ("Exists" | "DoesNotExist", 1..) => {
                values.forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
            }
            ("Gt" | "Lt", 0 | 2..) => values.required("must be specified single value when `operator` is 'Lt' or 'Gt'"),
            ("In" | "NotIn" | "Exists" | "DoesNotExist" | "Gt" | "Lt", _) => {}
            _ => expression.get("operator").invalid("not a valid selector operator"),
        }
        expression.get("key").check(names::qualified_name);
        values.items().filter(|_| check_values).for_each(|value| value.check(names::label_value));
    });
    term.each("matchFields", |requirement| {
        if !["In", "NotIn"].contains(&requirement.text("operator")) {
            requirement.get("operator").invalid("not a valid selector operator");
        } else if requirement.get("values").len() != 1 {
            requirement
                .get("values")
                .required("must be only one value when `operator` is 'In' or 'NotIn' for node field selector");
        }
        if requirement.text("key") != "metadata.name" {
            requirement.get("key").invalid("not a valid field selector key");
        }
    });
}

fn pod_term(term: &Field) {
    meta::label_selector(&term.get("labelSelector"));
    meta::label_selector(&term.get("namespaceSelector"));
    term.value.texts("namespaces").for_each(|name| term.get("namespace").check_text(name, names::dns_label));
    let key = term.get("topologyKey");
    if key.is_empty() {
        key.required("can not be empty");
    }
    key.check(names::qualified_name);
}

pub(super) fn toleration(toleration: &Field) {
    let (operator, effect, value) = (toleration.get("operator"), toleration.get("effect"), toleration.text("value"));
    toleration.get("key").check_optional(names::qualified_name);
    if !toleration.has("key") && operator.str() != "Exists" {
        operator.invalid_value(
            operator.str(),
            "operator must be Exists when `key` is empty, which means \"match all values and all keys\"",
        );
    }
    if toleration.has("tolerationSeconds") && effect.str() != "NoExecute" {
        effect.invalid_value(effect.str(), "effect must be 'NoExecute' when `tolerationSeconds` is set");
    }
    match operator.str() {
        "" | "Equal" => operator.check_text(value, names::label_value),
        "Exists" if !value.is_empty() => {
            operator.invalid_value(value, "value must be empty when `operator` is 'Exists'")
        }
        _ => operator.one_of(&["Equal", "Exists"]),
    }
    effect.optional_one_of(&EFFECTS);
}

pub(super) fn spread(constraints: &Field) {
    let mut seen = BTreeSet::new();
    let repeated: Vec<_> = constraints
        .value
        .list("")
        .iter()
        .rev()
        .map(|each| !seen.insert((each.text("topologyKey"), each.text("whenUnsatisfiable"))))
        .collect();
    for (constraint, repeated) in constraints.items().zip(repeated.into_iter().rev()) {
        let (key, action) = (constraint.get("topologyKey"), constraint.get("whenUnsatisfiable"));
        for number in ["maxSkew", "minDomains"]
            .into_iter()
            .filter_map(|key| constraint.find(key))
            .filter(|number| number.int() <= 0)
        {
            number.invalid("must be greater than zero");
        }
        if key.is_empty() {
            key.required("can not be empty");
        }
        action.one_of(&["DoNotSchedule", "ScheduleAnyway"]);
        if repeated {
            let pair = format!("{{{}, {}}}", key.str(), action.str()).into();
            constraint.child("{topologyKey, whenUnsatisfiable}").with(&pair).duplicate();
        }
        if constraint.has("minDomains") && action.str() != "DoNotSchedule" {
            constraint.get("minDomains").invalid(format_args!(
                "can only use minDomains if whenUnsatisfiable=DoNotSchedule, not {}",
                action.str()
            ));
        }
        ["nodeAffinityPolicy", "nodeTaintsPolicy"]
            .into_iter()
            .for_each(|key| constraint.get(key).optional_one_of(&["Honor", "Ignore"]));
        meta::label_selector(&constraint.get("labelSelector"));
    }
}
