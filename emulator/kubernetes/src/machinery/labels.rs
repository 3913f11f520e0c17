//! Label selectors.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

pub type Labels = BTreeMap<String, String>;

pub fn of(meta: &ObjectMeta) -> &Labels {
    static NONE: Labels = Labels::new();
    meta.labels.as_ref().unwrap_or(&NONE)
}

pub fn contains(labels: &Labels, required: Option<&Labels>) -> bool {
    required.into_iter().flatten().all(|(key, value)| labels.get(key) == Some(value))
}

/// An empty selector matches everything.
pub fn matches(selector: &LabelSelector, labels: &Labels) -> bool {
    contains(labels, selector.match_labels.as_ref())
        && selector
            .match_expressions
            .iter()
            .flatten()
            .all(|term| satisfies(labels.get(&term.key).map(String::as_str), &term.operator, term.values.as_deref()))
}

/// Judges one requirement of a label or node selector.
pub fn satisfies(value: Option<&str>, operator: &str, values: Option<&[String]>) -> bool {
    let values = values.unwrap_or_default();
    let listed = || value.is_some_and(|value| values.iter().any(|listed| listed == value));
    let order = || match values {
        [bound] => Some(value?.parse::<i64>().ok()?.cmp(&bound.parse().ok()?)),
        _ => None,
    };
    match operator {
        "In" => listed(),
        "NotIn" => !listed(),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => order().is_some_and(|order| order.is_gt()),
        "Lt" => order().is_some_and(|order| order.is_lt()),
        _ => false,
    }
}
