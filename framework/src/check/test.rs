//! What must be true of one object: `matches`, `conditions`, `cel` and `log`.
//!
//! A test first reads the object as it is. Only if a field that it needs is not there does it read
//! the object again, with such fields as zero, false or empty, because that is how Kubernetes
//! writes those. A verdict says which reading it took.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, LazyLock},
};

use kubestage_apiserver::cel::{self, Expression, Typed};
use regex::Regex;
use serde_json::Value;

use super::{
    ServedKind, Verdict, condition,
    pattern::{At, Pattern, regex_of},
    schema::Field,
    typos::values_at,
};
use crate::{
    input::{Diagnostic, Key, Node, is_deferred, schema_only},
    object::{brief, conditions},
};

/// `a.b == 'text'`, or with `!=`, where nothing more is done to the text.
static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)([\w.]+) ?[=!]= ?["']([\w ./:-]+)["'] ?(?:$|[&|)])"#)
        .expect("a valid pattern")
});

schema_only!(TestSpec, |generator| Key::object_schema(
    "What must be true of one object.",
    &Test::KEYS,
    generator
));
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
    /// The keys of a test.
    pub(crate) const KEYS: [Key; 4] = [
        Key::of::<BTreeMap<String, Value>>(
            "matches",
            "A subset of the object. Lists match in any order; `[]` is empty, `null` absent, `{regex: ...}` a pattern.",
        ),
        Key::of::<BTreeMap<String, condition::Condition>>(
            "conditions",
            "Conditions by type: a status, or `{status, reason, message}`.",
        ),
        Key::of::<String>("cel", "A CEL expression over `object`."),
        Key::of::<String>(
            "log",
            "A regular expression to find in the log of a pod, a host or the install.",
        ),
    ];

    /// Reads the [keys of a test](Self::KEYS) out of a map, if it has any of them.
    pub(super) fn compile(node: &Node) -> Result<Option<Self>, Diagnostic> {
        if Self::KEYS.iter().all(|key| node.get(key.name).is_none()) {
            return Ok(None);
        }
        for key in ["matches", "conditions"] {
            if let Some(value) = node.get(key)
                && value.map()?.is_empty()
            {
                return Err(node.key_error(
                    key,
                    format!("`{key}` is empty, so it would pass any object"),
                ));
            }
        }
        let matches = node.get("matches").map(Pattern::compile).transpose()?;
        let mut conditions = Vec::new();
        for (name, written) in node.get("conditions").into_iter().flat_map(Node::entries) {
            conditions.push((name.to_owned(), condition::compile(written)?));
        }
        let cel = node.get("cel").map(expression).transpose()?;
        let log = node.get("log").map(|log| regex_of(log, true)).transpose()?;
        Ok(Some(Self {
            node: node.clone(),
            matches,
            conditions,
            cel,
            log,
        }))
    }

    pub(super) fn condition_types(&self) -> impl Iterator<Item = &str> {
        self.conditions.iter().map(|(name, _)| name.as_str())
    }

    /// The text that `matches` plainly asks for in a field at the top of the object.
    pub(crate) fn required_text(&self, field: &str) -> Option<&str> {
        let Some(Pattern::Map(fields)) = &self.matches else {
            return None;
        };
        match &fields.iter().find(|(key, _)| key == field)?.1 {
            Pattern::Scalar(Value::String(text), _) if !is_deferred(text) => Some(text),
            _ => None,
        }
    }

    /// Whether it asks for nothing but an object's name.
    pub(crate) fn is_only_a_name(&self) -> bool {
        let is_of_the_name = |path: &Vec<String>| {
            path.iter()
                .zip(["metadata", "name"])
                .all(|(key, wanted)| key == wanted)
        };
        let has_more = !self.conditions.is_empty() || self.cel.is_some() || self.log.is_some();
        !has_more
            && self
                .matches
                .iter()
                .flat_map(Pattern::paths)
                .all(|path| is_of_the_name(&path))
    }

    /// Checks the types in `cel` against a kind. With `open`, a field that the kind lacks is no
    /// mistake.
    pub(super) fn typed_cel(&self, root: &Field, open: bool) -> Result<Option<Typed>, Diagnostic> {
        let Some((_, expression)) = &self.cel else {
            return Ok(None);
        };
        let typed = expression.typed("object", &root.for_cel(expression.source(), open));
        let misfit = |error| {
            self.node
                .near("cel")
                .error(format!("this CEL does not fit a {}: {error}", root.kind))
        };
        typed.map(Some).map_err(misfit)
    }

    /// Makes the test ready to judge objects of `resource`.
    pub(super) fn bind(&self, resource: &ServedKind) -> Result<BoundTest, Diagnostic> {
        let root = Field::root(resource);
        Ok(BoundTest {
            test: self.clone(),
            matches: self
                .matches
                .as_ref()
                .map(|pattern| pattern.with_zeros_of(&root)),
            // A later step may give the CRD more fields.
            cel: self.typed_cel(&root, true)?,
        })
    }

    /// The parts of an object that the test looks at. They explain the failure of a `never`, where
    /// passing the test is what is wrong.
    pub(crate) fn evidence(&self, object: &Value) -> String {
        let conditions = self
            .condition_types()
            .filter_map(|name| condition::latest(object, name));
        let operands = self
            .cel
            .iter()
            .flat_map(|(_, expression)| operands(expression, object));
        conditions
            .map(conditions::describe)
            .chain(operands)
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The chains of field names that `matches` and `cel` read.
    pub(super) fn paths(&self) -> Vec<Vec<String>> {
        let of_cel = self
            .cel
            .iter()
            .flat_map(|(_, expression)| expression.paths("object"));
        self.matches
            .iter()
            .flat_map(Pattern::paths)
            .chain(of_cel)
            .collect()
    }

    /// Each field that `cel` plainly compares with text, as it is written there, with that text.
    pub(super) fn cel_comparisons(&self) -> Vec<(&str, &str)> {
        let comparisons = self
            .cel
            .iter()
            .flat_map(|(source, _)| COMPARISON.captures_iter(source));
        comparisons
            .map(|found| found.extract())
            .map(|(_, [field, text])| (field, text))
            .collect()
    }

    /// The name of each field that the test compares with text, with that text.
    pub(super) fn compared_texts(&self) -> Vec<(String, String)> {
        let mut found = Vec::new();
        self.matches
            .iter()
            .for_each(|pattern| pattern.collect_texts("", &mut found));
        for (field, text) in self.cel_comparisons() {
            found.push((
                field.rsplit('.').next().unwrap_or_default().to_owned(),
                text.to_owned(),
            ));
        }
        found
    }

    /// Whether something that the test reads is in `old` and not in `new`.
    pub(super) fn has_lost_a_field(&self, old: &Value, new: &Value) -> bool {
        let has_fewer =
            |path: &Vec<String>| values_at(new, path).len() < values_at(old, path).len();
        let is_lost =
            |name| condition::latest(old, name).is_some() && condition::latest(new, name).is_none();
        self.paths().iter().any(has_fewer) || self.condition_types().any(is_lost)
    }
}

/// A test, with what the schema of one kind adds to it.
pub(super) struct BoundTest {
    pub(super) test: Test,
    matches: Option<Pattern>,
    cel: Option<Typed>,
}

/// What a test says of one object, and what that rests on.
pub(super) struct Judgement {
    pub(super) verdict: Verdict,
    /// Whether it took reading fields that are left out as zero, false or empty.
    pub(super) by_omission: bool,
    /// Each `all` of the expression that was reached, and whether it had an item.
    pub(super) alls: BTreeMap<u64, bool>,
}

impl Judgement {
    pub(super) const PASS: Self = Self {
        verdict: Verdict::Pass,
        by_omission: false,
        alls: BTreeMap::new(),
    };
}

impl BoundTest {
    /// Judges one object. An error is a mistake in the test, whatever the cluster does.
    pub(super) fn judge(
        &self,
        object: &Value,
        log: impl Fn() -> String,
    ) -> Result<Judgement, Diagnostic> {
        let plain = self.judge_reading(object, false, &log)?;
        if !matches!(plain.verdict, Verdict::Missing(_)) {
            return Ok(plain);
        }
        // An expression may fail on a zero, as a division does. The verdict then stays that a field
        // is not set.
        let with_zeros = self.judge_reading(object, true, &log).ok();
        Ok(with_zeros
            .filter(|judgement| !matches!(judgement.verdict, Verdict::Missing(_)))
            .unwrap_or(plain))
    }

    fn judge_reading(
        &self,
        object: &Value,
        zeros: bool,
        log: &impl Fn() -> String,
    ) -> Result<Judgement, Diagnostic> {
        let root = At::root("").with_zeros(zeros);
        let mut verdict = self
            .matches
            .as_ref()
            .map_or(Verdict::Pass, |pattern| pattern.judge(object, root));
        for (name, pattern) in &self.test.conditions {
            verdict = verdict.and(|| condition::judge(name, pattern, object));
        }
        let mut alls = BTreeMap::new();
        if let Some(cel) = self
            .cel
            .as_ref()
            .filter(|_| !matches!(verdict, Verdict::Fail(_)))
        {
            let evaluation = cel.evaluate(object, zeros);
            alls = evaluation.alls;
            let of_cel = self.verdict_of(evaluation.value, object)?;
            verdict = verdict.and(|| of_cel);
        }
        if let Some(regex) = &self.test.log {
            verdict = verdict.and(|| judge_log(regex, &log()));
        }
        Ok(Judgement {
            verdict,
            by_omission: zeros,
            alls,
        })
    }

    fn verdict_of(
        &self,
        result: Result<Value, cel::Error>,
        object: &Value,
    ) -> Result<Verdict, Diagnostic> {
        let mistake = |cause: String| self.test.node.near("cel").error(cause);
        match (result, &self.test.cel) {
            (Ok(Value::Bool(false)), Some((source, expression))) => {
                let values = operands(expression, object);
                Ok(Verdict::Fail(if values.is_empty() {
                    format!("`{source}` is false")
                } else {
                    values.join(", ")
                }))
            }
            (Ok(Value::Bool(_)), _) => Ok(Verdict::Pass),
            (Ok(other), _) => Err(mistake(format!(
                "the expression gives {}, not true or false",
                brief(&other)
            ))),
            (Err(error), _) if error.is_missing_field() => Ok(Verdict::Missing(error.to_string())),
            (Err(error), _) => Err(mistake(format!(
                "the expression cannot be evaluated: {error}"
            ))),
        }
    }
}

/// The first few fields that an expression reads, with their values. A path into a list stops at
/// the list.
fn operands(expression: &Expression, object: &Value) -> Vec<String> {
    let mut found: Vec<String> = Vec::new();
    for path in expression.paths("object") {
        let mut values: Vec<&Value> = Vec::new();
        let mut current = object;
        for key in &path {
            let Some(next) = current.get(key) else { break };
            values.push(next);
            current = next;
        }
        let operand = match values.last() {
            None => continue,
            Some(Value::Object(_)) if values.len() < path.len() => {
                format!("{} is not set", path[..=values.len()].join("."))
            }
            Some(value) => format!("{} is {}", path[..values.len()].join("."), brief(value)),
        };
        if found.len() < 3 && !found.contains(&operand) {
            found.push(operand);
        }
    }
    found
}

fn expression(node: &Node) -> Result<(String, Arc<Expression>), Diagnostic> {
    let source: String = node.read()?;
    let compiled = Expression::compile(
        if is_deferred(&source) {
            "true"
        } else {
            &source
        },
        &["object"],
    );
    let compiled = compiled.map_err(|error| node.error(format!("invalid CEL: {error}")))?;
    Ok((
        source.split_whitespace().collect::<Vec<_>>().join(" "),
        Arc::new(compiled),
    ))
}

fn judge_log(regex: &Regex, log: &str) -> Verdict {
    match log.lines().next_back() {
        _ if regex.is_match(log) => Verdict::Pass,
        Some(last) => Verdict::Fail(format!(
            "its log has no match; the last line is {}",
            brief(&last.into())
        )),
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
        let parts = self
            .matches
            .iter()
            .map(|pattern| format!("matches {pattern}"))
            .chain(conditions);
        let parts = parts.chain(self.cel.iter().map(|(source, _)| format!("`{source}`")));
        let parts: Vec<String> = parts
            .chain(self.log.iter().map(|regex| format!("logs /{regex}/")))
            .collect();
        f.write_str(&parts.join(", and "))
    }
}
