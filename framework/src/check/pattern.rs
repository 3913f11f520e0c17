//! The `matches` of a check: a pattern that describes a part of an object.
//!
//! A map matches if each of its keys does. A list matches if each of its items matches an item of
//! its own, in any order. `null` means that the field is absent, and `{regex: ...}` stands for
//! text. Quantities compare by value, so `2` matches `2000m`.

use std::collections::BTreeMap;

use kubestage_sim::Quantity;
use parking_lot::Mutex;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::{Verdict, schema::Field};
use crate::{
    input::{Data, Diagnostic, Node, is_deferred},
    object::brief,
};

/// The fields whose values are all quantities, even those that look like plain numbers.
const RESOURCE_LISTS: [&str; 9] = [
    "allocatable",
    "capacity",
    "requests",
    "limits",
    "overhead",
    "hard",
    "used",
    "allocatedResources",
    "defaultRequest",
];
/// The fields whose values are text, even those that look like quantities.
const TEXT_MAPS: [&str; 4] = ["labels", "annotations", "data", "matchLabels"];

/// The regular expressions so far. Variants and included steps repeat the same ones, and compiling
/// them would be most of the time that it takes to read a file.
static COMPILED: Mutex<BTreeMap<(String, bool), Compiled>> = Mutex::new(BTreeMap::new());
type Compiled = Result<Regex, regex::Error>;

#[derive(Clone, Debug)]
pub(super) enum Pattern {
    Absent,
    /// A value, and how it was spelt: `4.10` is the number 4.1, but must match the text "4.10".
    Scalar(Value, String),
    Regex(Regex),
    List(Vec<Pattern>),
    Map(Vec<(String, Pattern)>),
    /// A pattern for a field that has this value when it is left out.
    OrZero(Box<Pattern>, Value),
}

/// Compiles a regular expression. With `by_line`, `^` and `$` match at every line.
pub(crate) fn regex_of(node: &Node, by_line: bool) -> Result<Regex, Diagnostic> {
    let text: String = node.read()?;
    if text.is_empty() {
        return Err(node.error("an empty regular expression matches anything"));
    }
    let compile = |(text, _): &(String, bool)| {
        RegexBuilder::new(if is_deferred(text) { "" } else { text })
            .multi_line(by_line)
            .build()
    };
    let compiled = COMPILED
        .lock()
        .entry((text, by_line))
        .or_insert_with_key(compile)
        .clone();
    compiled.map_err(|error| {
        let error = error.to_string();
        let cause = error
            .lines()
            .last()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        node.error(format!("invalid regular expression: {cause}"))
    })
}

/// Where in an object a comparison stands.
#[derive(Clone, Copy)]
pub(super) struct At<'a> {
    parent: Option<&'a At<'a>>,
    key: &'a str,
    /// Whether a field that is left out has its zero value.
    zeros: bool,
}

impl<'a> At<'a> {
    pub(super) const fn root(name: &'a str) -> Self {
        Self {
            parent: None,
            key: name,
            zeros: false,
        }
    }

    pub(super) const fn with_zeros(self, zeros: bool) -> Self {
        Self { zeros, ..self }
    }

    fn child(&'a self, key: &'a str) -> Self {
        Self {
            parent: Some(self),
            key,
            zeros: self.zeros,
        }
    }

    fn is_inside(&self, fields: &[&str]) -> bool {
        self.parent
            .is_some_and(|parent| fields.contains(&parent.key))
    }
}

impl std::fmt::Display for At<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.parent {
            Some(parent) if self.key.contains(['.', '/']) => write!(f, "{parent}[{:?}]", self.key),
            Some(parent) if !parent.key.is_empty() => write!(f, "{parent}.{}", self.key),
            _ => f.write_str(self.key),
        }
    }
}

impl Pattern {
    pub(super) fn compile(node: &Node) -> Result<Self, Diagnostic> {
        Ok(match &node.data {
            Data::Null => Self::Absent,
            Data::List(items) => {
                Self::List(items.iter().map(Self::compile).collect::<Result<_, _>>()?)
            }
            Data::Map(pairs) => match node.get("regex") {
                Some(pattern) if pairs.len() == 1 && pattern.text().is_some() => {
                    Self::Regex(regex_of(pattern, false)?)
                }
                _ => {
                    let fields = node
                        .entries()
                        .map(|(key, value)| Ok((key.to_owned(), Self::compile(value)?)));
                    Self::Map(fields.collect::<Result<_, Diagnostic>>()?)
                }
            },
            _ => Self::Scalar(node.to_value(), node.to_text().into_owned()),
        })
    }

    /// The pattern with the zero values that the schema of `field` gives.
    pub(super) fn with_zeros_of(&self, field: &Field) -> Self {
        let inner = match self {
            Self::List(items) => Self::List(
                items
                    .iter()
                    .map(|item| item.with_zeros_of(&field.element()))
                    .collect(),
            ),
            Self::Map(fields) => {
                let child = |(key, pattern): &(String, Self)| match field.child(key) {
                    Ok(child) => (key.clone(), pattern.with_zeros_of(&child)),
                    Err(_) => (key.clone(), pattern.clone()),
                };
                Self::Map(fields.iter().map(child).collect())
            }
            other => other.clone(),
        };
        // A text field that is left out has usually not been set yet. So it counts as empty only if
        // the pattern asks for empty text.
        let asks_for_empty = matches!(self, Self::Scalar(wanted, _) if wanted == "");
        match field
            .zero
            .clone()
            .filter(|zero| !zero.is_string() || asks_for_empty)
        {
            Some(zero) if !matches!(self, Self::Absent) => Self::OrZero(Box::new(inner), zero),
            _ => inner,
        }
    }

    /// The chains of field names that lead to its values, as far as the first list.
    pub(super) fn paths(&self) -> Vec<Vec<String>> {
        let Self::Map(fields) = self else {
            return vec![Vec::new()];
        };
        let below = |(key, pattern): &(String, Self)| {
            pattern
                .paths()
                .into_iter()
                .map(|path| [vec![key.clone()], path].concat())
                .collect::<Vec<_>>()
        };
        fields.iter().flat_map(below).chain([Vec::new()]).collect()
    }

    /// Collects each text that it asks for, with the name of its field. `key` is its own field's.
    pub(super) fn collect_texts(&self, key: &str, found: &mut Vec<(String, String)>) {
        match self {
            Self::Scalar(Value::String(text), _) => found.push((key.to_owned(), text.clone())),
            Self::List(items) => items.iter().for_each(|item| item.collect_texts(key, found)),
            Self::Map(fields) => fields
                .iter()
                .for_each(|(key, pattern)| pattern.collect_texts(key, found)),
            _ => {}
        }
    }

    /// Judges `actual`, in which null stands for a field that is not set.
    pub(super) fn judge(&self, actual: &Value, at: At<'_>) -> Verdict {
        let wrong = || Verdict::Fail(format!("{at} is {}, not {self}", brief(actual)));
        let require = |holds: bool| if holds { Verdict::Pass } else { wrong() };
        match (self, actual) {
            (Self::OrZero(pattern, zero), Value::Null) if at.zeros => pattern.judge(zero, at),
            (Self::OrZero(pattern, _), _) => pattern.judge(actual, at),
            (Self::Absent, _) => require(actual.is_null()),
            (Self::Map(fields), Value::Object(_) | Value::Null) if !fields.is_empty() => {
                let judge =
                    |(key, pattern): &(String, Self)| pattern.judge(&actual[key], at.child(key));
                fields
                    .iter()
                    .fold(Verdict::Pass, |verdict, field| verdict.and(|| judge(field)))
            }
            // The API server leaves empty lists out.
            (Self::List(wanted), _) if wanted.is_empty() => {
                require(actual.as_array().map_or(actual.is_null(), Vec::is_empty))
            }
            (_, Value::Null) => Verdict::Missing(format!("{at} is not set, and should be {self}")),
            (Self::Map(_), _) => require(actual.is_object()),
            (Self::List(wanted), Value::Array(items)) => {
                match unmatched(wanted, items, at.with_zeros(true)) {
                    Some(element) => Verdict::Fail(format!(
                        "{at} has no element for {element}; it is {}",
                        brief(actual)
                    )),
                    None => Verdict::Pass,
                }
            }
            (Self::Regex(regex), Value::String(text)) => require(regex.is_match(text)),
            (Self::Regex(regex), Value::Number(_) | Value::Bool(_)) => {
                require(regex.is_match(&actual.to_string()))
            }
            (Self::Scalar(wanted, spelling), _) => {
                require(same_scalar(wanted, spelling, actual, at))
            }
            _ => wrong(),
        }
    }
}

fn same_scalar(wanted: &Value, spelling: &str, actual: &Value, at: At<'_>) -> bool {
    match (wanted, actual) {
        (_, Value::String(text)) if text == spelling => true,
        // YAML makes a boolean of an unquoted True, which a condition holds as text.
        (Value::Bool(flag), Value::String(text)) => text.eq_ignore_ascii_case(&flag.to_string()),
        (_, Value::String(text)) => same_quantity(spelling, text, at),
        (Value::String(text), Value::Number(number)) => {
            *text == number.to_string() || same_quantity(text, &number.to_string(), at)
        }
        (Value::Number(wanted), Value::Number(number)) => {
            wanted == number || (number.is_f64() && wanted.as_f64() == number.as_f64())
        }
        _ => wanted == actual,
    }
}

/// Two plain numbers are quantities only in a resource list: "4.1" is not the version "4.10".
fn same_quantity(one: &str, other: &str, at: At<'_>) -> bool {
    let has_unit = |text: &str| text.ends_with(char::is_alphabetic);
    let comparable = at.is_inside(&RESOURCE_LISTS)
        || ((has_unit(one) || has_unit(other)) && !at.is_inside(&TEXT_MAPS));
    let parse = |text: &str| {
        text.parse::<Quantity>()
            .ok()
            .filter(|_| text.contains(|c: char| c.is_ascii_digit()))
    };
    comparable && parse(one).is_some_and(|one| Some(one) == parse(other))
}

/// Gives each pattern an item of its own that it matches. Returns the first pattern for which none
/// is left.
///
/// This is bipartite matching by augmenting paths: a pattern may take an item from an earlier one,
/// if that can move to another.
fn unmatched<'a>(wanted: &'a [Pattern], items: &[Value], at: At<'_>) -> Option<&'a Pattern> {
    let fitting = |pattern: &Pattern| {
        (0..items.len())
            .filter(|&item| pattern.judge(&items[item], at) == Verdict::Pass)
            .collect()
    };
    let fits: Vec<Vec<usize>> = wanted.iter().map(fitting).collect();
    let mut owners = vec![None; items.len()];
    for (index, pattern) in wanted.iter().enumerate() {
        let mut tried = vec![false; items.len()];
        if !assign(index, &fits, &mut owners, &mut tried) {
            return Some(pattern);
        }
    }
    None
}

/// Finds an item for one pattern. `fits` has the items that each pattern matches, and `owners` the
/// pattern that has each item.
fn assign(
    pattern: usize,
    fits: &[Vec<usize>],
    owners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for &item in &fits[pattern] {
        if tried[item] {
            continue;
        }
        tried[item] = true;
        let is_free = match owners[item] {
            Some(owner) => assign(owner, fits, owners, tried),
            None => true,
        };
        if is_free {
            owners[item] = Some(pattern);
            return true;
        }
    }
    false
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::OrZero(pattern, _) => pattern.fmt(f),
            Self::Absent => f.write_str("absent"),
            Self::Scalar(Value::String(text), _) => write!(f, "{text:?}"),
            Self::Scalar(_, spelling) => f.write_str(spelling),
            Self::Regex(regex) => write!(f, "/{regex}/"),
            Self::List(items) => {
                write!(
                    f,
                    "[{}]",
                    items
                        .iter()
                        .map(ToString::to_string)
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            }
            Self::Map(fields) => {
                let fields: Vec<String> = fields
                    .iter()
                    .map(|(key, pattern)| format!("{key}: {pattern}"))
                    .collect();
                write!(f, "{{{}}}", fields.join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::input::{Source, parse};

    fn judge(pattern: &str, actual: Value) -> Verdict {
        let source = Source {
            path: "pattern.yaml".into(),
            text: pattern.to_owned(),
        };
        Pattern::compile(&parse(&source.into()).unwrap()[0])
            .unwrap()
            .judge(&actual, At::root(""))
    }

    fn passes(pattern: &str, actual: Value) -> bool {
        judge(pattern, actual) == Verdict::Pass
    }

    #[test]
    fn list_elements_match_distinct_elements_in_any_order() {
        assert!(passes("a: [y1, x]", json!({"a": ["x", "z", "y1"]})));
        assert!(!passes("a: [x, x]", json!({"a": ["x", "z"]})));
        // Taking the first fit for the looser pattern would leave the stricter one without.
        assert!(passes(
            "a: [{k: 1}, {k: 1, v: 2}]",
            json!({"a": [{"k": 1, "v": 2}, {"k": 1}]})
        ));
    }

    #[test]
    fn an_empty_list_means_empty_and_null_means_absent() {
        assert!(passes("a: []", json!({"a": []})) && passes("a: []", json!({})));
        assert!(!passes("a: []", json!({"a": [1]})));
        assert!(
            passes("a: {b: null}", json!({})) && !passes("a: {b: null}", json!({"a": {"b": 0}}))
        );
    }

    #[test]
    fn quantities_compare_by_value_and_other_strings_exactly() {
        assert!(passes(
            "limits: {cpu: 2, memory: 1Gi}",
            json!({"limits": {"cpu": "2000m", "memory": "1024Mi"}})
        ));
        assert!(passes("sizeLimit: 64Mi", json!({"sizeLimit": "67108864"})));
        assert!(!passes("version: '4.1'", json!({"version": "4.10"})));
        assert!(
            !passes("version: 4.10", json!({"version": "4.1"}))
                && passes("version: 4.10", json!({"version": "4.10"}))
        );
        assert!(!passes(
            "labels: {size: 1k}",
            json!({"labels": {"size": "1000"}})
        ));
    }

    #[test]
    fn a_missing_field_is_not_yet_and_a_wrong_one_outweighs_it() {
        assert_eq!(
            judge("a: {b: 1}", json!({})),
            Verdict::Missing("a.b is not set, and should be 1".into())
        );
        assert_eq!(
            judge("{a: 1, b: {regex: ^x}}", json!({"b": "ax"})),
            Verdict::Fail("b is \"ax\", not /^x/".into())
        );
    }
}
