//! JSONPath in kubectl's dialect, for printer columns.

use std::cmp::Ordering;

use serde_json::Value;

use crate::json::Json;

const OPERATORS: [&str; 6] = ["==", "!=", "<=", ">=", "<", ">"];

pub(crate) struct JsonPath(Vec<Step>);

enum Step {
    Field(String),
    All,
    Descendants,
    /// From and until; a negative bound counts from the end.
    Slice(i64, Option<i64>),
    /// A path within each item, and perhaps a comparison of what it finds.
    Filter(JsonPath, Option<(&'static str, Value)>),
}

fn unquote(text: &str) -> Option<&str> {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

impl JsonPath {
    pub(crate) fn parse(mut text: &str) -> Option<Self> {
        let mut steps = Vec::new();
        while !text.is_empty() {
            if let Some(rest) = text.strip_prefix("[?(") {
                let (condition, rest) = rest.split_once(")]").filter(|(condition, _)| !condition.contains("[?("))?;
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
                let rest = text.strip_prefix('.')?;
                let mut escaped = false;
                let end = rest.find(|c| !std::mem::replace(&mut escaped, c == '\\') && (c == '.' || c == '['));
                let name;
                (name, text) = rest.split_at(end.unwrap_or(rest.len()));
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
        Some(match (unquote(inside), inside.split_once(':')) {
            (Some(name), _) => Step::Field(name.replace('\\', "")),
            _ if inside == "*" => Step::All,
            (_, Some((from, until))) => Step::Slice(from.parse().unwrap_or(0), until.parse().ok()),
            _ => inside
                .parse()
                .ok()
                .map(|index: i64| Step::Slice(index, Some(index.saturating_add(1)).filter(|end| *end != 0)))?,
        })
    }

    fn filter(condition: &str) -> Option<Step> {
        let split = OPERATORS.into_iter().find_map(|operator| Some((operator, condition.split_once(operator)?)));
        let path = Self::parse(split.map_or(condition, |(_, (left, _))| left).trim().strip_prefix('@')?)?;
        let Some((operator, (_, right))) = split else { return Some(Step::Filter(path, None)) };
        let literal = unquote(right.trim()).map(Value::from).or_else(|| serde_json::from_str(right).ok())?;
        Some(Step::Filter(path, Some((operator, literal))))
    }

    pub(crate) fn find<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        self.0.iter().fold(vec![root], |found, step| {
            found.into_iter().flat_map(|value| step.apply(value)).take(10_000).collect()
        })
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.list("").iter().chain(value.entries("").map(|(_, child)| child))
}

impl Step {
    fn apply<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let items = value.list("");
        match self {
            Self::Field(name) => value.get(name).into_iter().collect(),
            Self::All => children(value).collect(),
            Self::Descendants => {
                std::iter::once(value).chain(children(value).flat_map(|child| self.apply(child))).collect()
            }
            Self::Slice(from, until) => {
                let place =
                    |bound: i64| usize::try_from(if bound < 0 { bound + items.len() as i64 } else { bound }).ok();
                let range = place(*from).zip(until.map_or(Some(items.len()), place));
                range.and_then(|(from, until)| items.get(from..until)).unwrap_or_default().iter().collect()
            }
            Self::Filter(path, test) => {
                let passes =
                    |found: &&Value| test.as_ref().is_none_or(|(operator, literal)| compare(found, operator, literal));
                items.iter().filter(|item| path.find(item).first().is_some_and(passes)).collect()
            }
        }
    }
}

fn compare(left: &Value, operator: &str, right: &Value) -> bool {
    let order = match (left, right) {
        (Value::Number(left), Value::Number(right)) => left.as_f64().partial_cmp(&right.as_f64()),
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ => (left == right).then_some(Ordering::Equal),
    };
    match operator {
        "!=" => order != Some(Ordering::Equal),
        _ => order.is_some_and(|order| operator.contains(["<", "=", ">"][(order as i8 + 1) as usize])),
    }
}
