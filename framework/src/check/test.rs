//! What must be true of one object: `matches`, `conditions`, `cel` and `log`.

use std::{fmt, sync::Arc};

use kubestage_apiserver::cel::Expression;
use regex::Regex;
use serde_json::Value;

use super::{
    Verdict, brief,
    pattern::{At, Pattern, regex_of},
};
use crate::{
    input::{Diagnostic, Node},
    journal::Entry,
    scenario::is_deferred,
};

const STATUSES: [&str; 3] = ["True", "False", "Unknown"];
const CONDITION_KEYS: [&str; 3] = ["status", "reason", "message"];

/// Gives the log of a pod, a host or the install.
pub(crate) type Logs = Arc<dyn Fn(&Entry) -> String + Send + Sync>;

#[derive(Clone, Debug)]
pub(crate) struct Test {
    /// The map that holds the keys.
    pub(super) node: Node,
    matches: Option<Pattern>,
    conditions: Vec<(String, Pattern)>,
    pub(super) cel: Option<(String, Arc<Expression>)>,
    pub(super) log: Option<Regex>,
}

impl Test {
    /// Reads the testing keys of a map, if it has any.
    pub(super) fn compile(node: &Node) -> Result<Option<Self>, Diagnostic> {
        for key in ["matches", "conditions"] {
            if node.get(key).is_some_and(|value| value.pairs().is_empty()) {
                return Err(node.key_error(key, format!("`{key}` is empty, so it would pass any object")));
            }
        }
        let conditions = node.get("conditions").into_iter().flat_map(Node::entries);
        let test = Self {
            node: node.clone(),
            matches: node.get("matches").map(Pattern::compile).transpose()?,
            conditions: conditions
                .map(|(name, it)| Ok((name.to_owned(), condition(it)?)))
                .collect::<Result<_, Diagnostic>>()?,
            cel: node.get("cel").map(expression).transpose()?,
            log: node.get("log").map(|log| regex_of(log, true)).transpose()?,
        };
        let empty = test.matches.is_none() && test.conditions.is_empty() && test.cel.is_none() && test.log.is_none();
        Ok((!empty).then_some(test))
    }

    pub(super) fn condition_types(&self) -> impl Iterator<Item = &str> {
        self.conditions.iter().map(|(name, _)| name.as_str())
    }

    /// Judges one object. An error is a mistake in the test, whatever the cluster does.
    pub(super) fn judge(&self, object: &Value, log: impl FnOnce() -> String) -> Result<Verdict, Diagnostic> {
        let mut verdict = self.matches.as_ref().map_or(Verdict::Pass, |pattern| pattern.judge(object, At::root("")));
        for (name, pattern) in &self.conditions {
            verdict = verdict.and(|| judge_condition(name, pattern, object));
        }
        if let Some((source, expression)) = self.cel.as_ref().filter(|_| !matches!(verdict, Verdict::Fail(_))) {
            let its = self.judge_cel(source, expression, object)?;
            verdict = verdict.and(|| its);
        }
        Ok(match &self.log {
            Some(regex) => verdict.and(|| judge_log(regex, &log())),
            None => verdict,
        })
    }

    /// The parts of an object that the test looks at, for when passing it is the failure.
    pub(crate) fn evidence(&self, object: &Value) -> String {
        let conditions =
            self.condition_types().filter_map(|name| crate::conditions::of(object).rfind(|it| it["type"] == name));
        let operands = self.cel.iter().flat_map(|(_, expression)| operands(expression, object));
        conditions.map(describe_condition).chain(operands).collect::<Vec<_>>().join(", ")
    }

    fn judge_cel(&self, source: &str, expression: &Expression, object: &Value) -> Result<Verdict, Diagnostic> {
        let mistake = |cause: String| self.node.near("cel").error(cause);
        match expression.evaluate(&[("object", object)]) {
            Ok(Value::Bool(true)) => Ok(Verdict::Pass),
            Ok(Value::Bool(false)) => {
                let values = operands(expression, object);
                Ok(Verdict::Fail(if values.is_empty() { format!("`{source}` is false") } else { values.join(", ") }))
            }
            Ok(other) => Err(mistake(format!("the expression gives {}, not true or false", brief(&other)))),
            Err(error) if error.is_missing_field() => Ok(Verdict::Missing(error.to_string())),
            Err(error) => Err(mistake(format!("the expression cannot be evaluated: {error}"))),
        }
    }
}

/// The first few fields that an expression reads, with their values. A path into a list stops at the list.
fn operands(expression: &Expression, object: &Value) -> Vec<String> {
    let mut found: Vec<String> = Vec::new();
    for path in expression.paths("object") {
        let values: Vec<&Value> =
            path.iter().scan(object, |value, key| value.get(key).inspect(|next| *value = next)).collect();
        let operand = values.last().map(|value| format!("{} is {}", path[..values.len()].join("."), brief(value)));
        found.extend(operand.filter(|operand| found.len() < 3 && !found.contains(operand)));
    }
    found
}

fn expression(node: &Node) -> Result<(String, Arc<Expression>), Diagnostic> {
    let source: String = node.read()?;
    let compiled = Expression::compile(if is_deferred(&source) { "true" } else { &source }, &["object"]);
    let compiled = compiled.map_err(|error| node.error(format!("invalid CEL: {error}")))?;
    Ok((source.split_whitespace().collect::<Vec<_>>().join(" "), Arc::new(compiled)))
}

/// A status, or a map of status, reason and message, as a pattern for the condition.
fn condition(node: &Node) -> Result<Pattern, Diagnostic> {
    if let Some((key, _)) = node.entries().find(|(key, _)| !CONDITION_KEYS.contains(key)) {
        return Err(node.key_error(key, format!("unknown key `{key}` in a condition")).suggest(key, CONDITION_KEYS));
    }
    let status = node.near("status");
    let known = |text: &str| STATUSES.contains(&text) || status.to_value().is_boolean() || is_deferred(text);
    if let Some(text) = status.text().filter(|text| !known(text)) {
        return Err(status.error(format!("`{text}` is not the status of a condition")).suggest(text, STATUSES));
    }
    match Pattern::compile(node)? {
        status @ Pattern::Scalar(..) => Ok(Pattern::Map(vec![("status".to_owned(), status)])),
        Pattern::Map(fields) if !fields.is_empty() => Ok(Pattern::Map(fields)),
        _ => Err(node.error("expected a status, or a map with `status`, `reason` or `message`")),
    }
}

fn judge_condition(name: &str, pattern: &Pattern, object: &Value) -> Verdict {
    // Some kinds keep a history, newest last.
    let Some(condition) = crate::conditions::of(object).rfind(|condition| condition["type"] == name) else {
        return Verdict::Missing(format!("it has no {name} condition"));
    };
    let observed = condition["observedGeneration"].as_i64().or_else(|| object["status"]["observedGeneration"].as_i64());
    // A pod's conditions each record the generation at which they last changed, so only its status as a whole can lag.
    let observed = observed.max(object["status"]["observedGeneration"].as_i64().filter(|_| object["kind"] == "Pod"));
    if let (Some(observed @ 1..), Some(generation)) = (observed, object["metadata"]["generation"].as_i64())
        && observed < generation
    {
        return Verdict::Missing(format!("its status is of generation {observed}, and the object is at {generation}"));
    }
    if pattern.judge(condition, At::root(name)) == Verdict::Pass {
        return Verdict::Pass;
    }
    Verdict::Fail(describe_condition(condition))
}

fn describe_condition(condition: &Value) -> String {
    let text = |key: &str| condition[key].as_str().filter(|text| !text.is_empty());
    let details: Vec<&str> = [text("reason"), text("message")].into_iter().flatten().collect();
    let details = if details.is_empty() { String::new() } else { format!(" ({})", details.join(": ")) };
    format!("{} is {}{details}", text("type").unwrap_or_default(), text("status").unwrap_or("empty"))
}

fn judge_log(regex: &Regex, log: &str) -> Verdict {
    match log.lines().next_back() {
        _ if regex.is_match(log) => Verdict::Pass,
        Some(last) => Verdict::Fail(format!("its log has no match; the last line is {}", brief(&last.into()))),
        None => Verdict::Missing("its log is empty".to_owned()),
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conditions = self.conditions.iter().map(|(name, pattern)| match pattern {
            Pattern::Map(fields) if fields.len() == 1 && fields[0].0 == "status" => {
                format!("{name} is {}", fields[0].1)
            }
            _ => format!("{name} is {pattern}"),
        });
        let parts = self.matches.iter().map(|pattern| format!("matches {pattern}")).chain(conditions);
        let parts = parts.chain(self.cel.iter().map(|(source, _)| format!("`{source}`")));
        let parts: Vec<String> = parts.chain(self.log.iter().map(|regex| format!("logs /{regex}/"))).collect();
        f.write_str(&parts.join(", and "))
    }
}
