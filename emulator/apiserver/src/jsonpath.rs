//! JSONPath in kubectl's dialect, for the printer columns of custom resources.
//!
//! A path is parsed into steps, and each step maps the values found so far to the next ones.
//!
//! Upstream: `k8s.io/client-go/util/jsonpath/parser.go`, `jsonpath.go`.
//!
//! Differences: There are no unions such as `[0,2]`, and no steps in slices such as `[0:4:2]`.

use std::cmp::Ordering;

use serde_json::Value;

use crate::json::Json;

/// What a filter can test.
#[derive(Clone, Copy)]
enum Operator {
    Equal,
    NotEqual,
    AtMost,
    AtLeast,
    Less,
    Greater,
}

/// The longer spellings come first, so that `<=` is not read as `<`.
const OPERATORS: [(&str, Operator); 6] = [
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<=", Operator::AtMost),
    (">=", Operator::AtLeast),
    ("<", Operator::Less),
    (">", Operator::Greater),
];
/// The most values that one step may find. Each `..` could otherwise multiply them.
const MAX_FOUND: usize = 10_000;

pub(crate) struct JsonPath(Vec<Step>);

enum Step {
    Field(String),
    All,
    Descendants,
    /// From and until; a negative bound counts from the end.
    Slice(i64, Option<i64>),
    /// A path within each item, and perhaps a comparison of what it finds.
    Filter(JsonPath, Option<(Operator, Value)>),
}

fn unquote(text: &str) -> Option<&str> {
    ['\'', '"']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

/// Splits `text` at the first `.` or `[` that has no backslash before it.
fn split_name(text: &str) -> (&str, &str) {
    let mut is_escaped = false;
    for (at, character) in text.char_indices() {
        if !is_escaped && (character == '.' || character == '[') {
            return text.split_at(at);
        }
        is_escaped = character == '\\';
    }
    (text, "")
}
impl JsonPath {
    pub(crate) fn parse(mut text: &str) -> Option<Self> {
        let mut steps = Vec::new();
        while !text.is_empty() {
            if let Some(rest) = text.strip_prefix("[?(") {
                let (condition, rest) = rest
                    .split_once(")]")
                    .filter(|(condition, _)| !condition.contains("[?("))?;
                steps.push(Self::filter(condition)?);
                text = rest;
            } else if let Some(rest) = text.strip_prefix('[') {
                let (inside, rest) = rest.split_once(']')?;
                steps.push(Self::bracket(inside.trim())?);
                text = rest;
            } else if text.starts_with("..") {
                steps.push(Step::Descendants);
                text = &text[1..];
            } else {
                let (name, rest) = split_name(text.strip_prefix('.')?);
                text = rest;
                match name {
                    "" => {}
                    "*" => steps.push(Step::All),
                    _ => steps.push(Step::Field(name.replace('\\', ""))),
                }
            }
        }
        Some(Self(steps))
    }

    fn bracket(inside: &str) -> Option<Step> {
        if let Some(name) = unquote(inside) {
            return Some(Step::Field(name.replace('\\', "")));
        }
        if inside == "*" {
            return Some(Step::All);
        }
        if let Some((from, until)) = inside.split_once(':') {
            return Some(Step::Slice(from.parse().unwrap_or(0), until.parse().ok()));
        }
        // An index is a slice of one item. The slice for -1 runs to the end of the list.
        let index: i64 = inside.parse().ok()?;
        let until = if index == -1 {
            None
        } else {
            Some(index.saturating_add(1))
        };
        Some(Step::Slice(index, until))
    }

    fn filter(condition: &str) -> Option<Step> {
        let within_item = |text: &str| Self::parse(text.trim().strip_prefix('@')?);
        for (spelling, operator) in OPERATORS {
            let Some((left, right)) = condition.split_once(spelling) else {
                continue;
            };
            let literal = match unquote(right.trim()) {
                Some(text) => Value::from(text),
                None => serde_json::from_str(right).ok()?,
            };
            return Some(Step::Filter(within_item(left)?, Some((operator, literal))));
        }
        Some(Step::Filter(within_item(condition)?, None))
    }

    pub(crate) fn find<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        self.0.iter().fold(vec![root], |found, step| {
            found
                .into_iter()
                .flat_map(|value| step.apply(value))
                .take(MAX_FOUND)
                .collect()
        })
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value
        .list("")
        .iter()
        .chain(value.entries("").map(|(_, child)| child))
}

impl Step {
    fn apply<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let items = value.list("");
        match self {
            Self::Field(name) => value.get(name).into_iter().collect(),
            Self::All => children(value).collect(),
            Self::Descendants => std::iter::once(value)
                .chain(children(value).flat_map(|child| self.apply(child)))
                .collect(),
            Self::Slice(from, until) => {
                let place = |bound: i64| {
                    usize::try_from(if bound < 0 {
                        bound + items.len() as i64
                    } else {
                        bound
                    })
                    .ok()
                };
                let range = place(*from).zip(until.map_or(Some(items.len()), place));
                range
                    .and_then(|(from, until)| items.get(from..until))
                    .unwrap_or_default()
                    .iter()
                    .collect()
            }
            Self::Filter(path, test) => {
                let passes = |found: &&Value| {
                    test.as_ref()
                        .is_none_or(|(operator, literal)| compare(found, *operator, literal))
                };
                items
                    .iter()
                    .filter(|item| path.find(item).first().is_some_and(passes))
                    .collect()
            }
        }
    }
}

fn compare(left: &Value, operator: Operator, right: &Value) -> bool {
    let order = match (left, right) {
        (Value::Number(left), Value::Number(right)) => left.as_f64().partial_cmp(&right.as_f64()),
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ => (left == right).then_some(Ordering::Equal),
    };
    match operator {
        Operator::Equal => order == Some(Ordering::Equal),
        Operator::NotEqual => order != Some(Ordering::Equal),
        Operator::AtMost => order.is_some_and(Ordering::is_le),
        Operator::AtLeast => order.is_some_and(Ordering::is_ge),
        Operator::Less => order == Some(Ordering::Less),
        Operator::Greater => order == Some(Ordering::Greater),
    }
}
