//! Matches labels against the selectors in k8s-openapi's types.
//!
//! [`kubestage_sim::labels`] judges each single requirement. A selector matches if all of its
//! requirements do.
//!
//! Upstream: `k8s.io/apimachinery/pkg/labels/selector.go`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    LabelSelector, LabelSelectorRequirement, ObjectMeta,
};
use kubestage_sim::labels::Operator;

pub type Labels = BTreeMap<String, String>;

pub fn of(meta: &ObjectMeta) -> &Labels {
    static NONE: Labels = Labels::new();
    meta.labels.as_ref().unwrap_or(&NONE)
}

/// Whether `labels` has every key of `required`, with the same value.
pub fn contains(labels: &Labels, required: Option<&Labels>) -> bool {
    required
        .into_iter()
        .flatten()
        .all(|(key, value)| labels.get(key) == Some(value))
}

/// An empty selector matches everything.
pub fn matches(selector: &LabelSelector, labels: &Labels) -> bool {
    contains(labels, selector.match_labels.as_ref())
        && selector.match_expressions.iter().flatten().all(|term| {
            satisfies(
                labels.get(&term.key).map(String::as_str),
                &term.operator,
                term.values.as_deref(),
            )
        })
}

/// Judges one requirement of a label or node selector.
pub fn satisfies(value: Option<&str>, operator: &str, values: Option<&[String]>) -> bool {
    Operator::named(operator)
        .is_some_and(|operator| operator.matches(value, values.unwrap_or_default()))
}

/// Reads a selector as a Scale's status has it, such as `app=web,tier in (a,b),!old`. It does not
/// validate the text.
pub fn parse_selector(text: &str) -> LabelSelector {
    let mut requirements = Vec::new();
    let mut start = 0;
    // A comma between parentheses separates values, not requirements.
    let mut is_in_list = false;
    for (position, letter) in text.char_indices() {
        match letter {
            '(' => is_in_list = true,
            ')' => is_in_list = false,
            ',' if !is_in_list => {
                requirements.push(parse_requirement(&text[start..position]));
                start = position + 1;
            }
            _ => {}
        }
    }
    requirements.push(parse_requirement(&text[start..]));
    LabelSelector {
        match_expressions: Some(requirements),
        match_labels: None,
    }
}

fn parse_requirement(term: &str) -> LabelSelectorRequirement {
    let comparisons = [
        ("!=", "NotIn"),
        ("==", "In"),
        ("=", "In"),
        (" notin ", "NotIn"),
        (" in ", "In"),
    ];
    for (symbol, operator) in comparisons {
        if let Some((key, values)) = term.split_once(symbol) {
            let values = values
                .split(',')
                .map(|value| value.trim_matches([' ', '(', ')']).to_owned())
                .collect();
            return LabelSelectorRequirement {
                key: key.trim().into(),
                operator: operator.into(),
                values: Some(values),
            };
        }
    }
    let term = term.trim();
    let operator = if term.starts_with('!') {
        "DoesNotExist"
    } else {
        "Exists"
    };
    LabelSelectorRequirement {
        key: term.trim_start_matches('!').into(),
        operator: operator.into(),
        values: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parsed_selector_needs_each_of_its_terms() {
        let labels: Labels = [("app".into(), "web".into()), ("tier".into(), "b".into())].into();
        assert!(matches(
            &parse_selector("app=web,tier in (a,b),!old,tier,app!=db,app notin (c)"),
            &labels
        ));
        for text in [
            "app=db",
            "app=web,tier notin (a,b)",
            "old",
            "!app",
            "app!=web",
        ] {
            assert!(!matches(&parse_selector(text), &labels), "{text}");
        }
    }
}
