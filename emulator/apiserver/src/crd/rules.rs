//! Runs the CEL rules of a schema, `x-kubernetes-validations`, on a custom resource.
//!
//! A rule that reads `oldSelf` runs only where the old object has a matching part. Any other rule
//! only warns where nothing has changed. All the rules for an object share one budget.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/validation.go`.

use std::fmt::Display;

use serde_json::Value;

use super::compilation::{self, TYPE_NAME};
use super::correlation::Pair;
use super::field_path::{self, Notation};
use crate::cel::{Declared, Expression, Inputs, REQUEST_LIMIT, Val};
use crate::field::{Field, FieldError, Reason};
use crate::schema::structural::{Rule, Schema};

const MAX_MESSAGE: usize = 5 << 10;
const NO_MORE: &str = "no further validation rules will be run";

/// A rule that is ready to run.
struct Program {
    rule: Expression,
    message: Option<Expression>,
    reads_old_self: bool,
}

/// The budget is used up, and no more rules run.
struct Stopped;

/// What the old object had where the walk is.
#[derive(Clone, Copy)]
enum Before<'a> {
    Nothing,
    Matched(Pair<'a>),
    /// Nothing that can be matched, as inside a plain list. This is the nearest part above that
    /// can.
    Inside(Pair<'a>),
}

impl<'a> Before<'a> {
    fn descend(self, step: impl FnOnce(Pair<'a>) -> Option<Pair<'a>>) -> Self {
        if let Self::Matched(pair) = self {
            step(pair).map_or(Self::Inside(pair), Self::Matched)
        } else {
            self
        }
    }
}

/// Runs all the rules. Returns the failures that were excused because nothing has changed there.
pub(super) fn validate(schema: &Schema, field: &Field, old: Option<&Value>) -> Vec<String> {
    let mut walk = Walk {
        budget: REQUEST_LIMIT,
        excused: Some(Vec::new()),
    };
    _ = walk.start(schema, field, old);
    walk.excused.unwrap_or_default()
}

/// A default must pass both as an update that changes nothing, and as something new.
pub(super) fn validate_default(schema: &Schema, default: &Field) {
    let earlier = default.report.count();
    for old in [Some(default.value), None] {
        if default.report.count() == earlier {
            _ = Walk {
                budget: REQUEST_LIMIT,
                excused: None,
            }
            .start(schema, default, old);
        }
    }
}

/// The compiled rules of a schema, in order. One that does not compile is `None`, which only a
/// restored definition can have.
fn programs(schema: &Schema) -> &[Option<Program>] {
    schema.compiled_rules::<Vec<_>>(|| {
        let declared = Declared::of(schema, TYPE_NAME);
        let program = |rule: &Rule| {
            let compile = |source| {
                compilation::compile(source, rule, declared.as_ref()?)
                    .ok()?
                    .instantiate()
                    .ok()
            };
            let expression = compile(&rule.rule)?;
            let message = if rule.message_expression.is_empty() {
                None
            } else {
                compile(&rule.message_expression)
            };
            Some(Program {
                reads_old_self: expression.mentions("oldSelf"),
                rule: expression,
                message,
            })
        };
        schema.rules.iter().map(program).collect()
    })
}

struct Walk {
    budget: u64,
    /// `None` if nothing may be excused.
    excused: Option<Vec<String>>,
}

impl Walk {
    fn start(
        &mut self,
        schema: &Schema,
        field: &Field,
        old: Option<&Value>,
    ) -> Result<(), Stopped> {
        self.visit(
            schema,
            field,
            old.map_or(Before::Nothing, |old| {
                Before::Matched(Pair {
                    schema,
                    new: field.value,
                    old,
                })
            }),
        )
    }

    fn visit(&mut self, schema: &Schema, field: &Field, before: Before) -> Result<(), Stopped> {
        if !field.is_set() {
            return Ok(());
        }
        if !schema.rules.is_empty() {
            for (rule, program) in schema.rules.iter().zip(programs(schema)) {
                if let Some(program) = program {
                    self.check(rule, program, schema, field, before)?;
                }
            }
        }
        if let Some(items) = &schema.items {
            for (index, item) in field.items().enumerate() {
                self.visit(items, &item, before.descend(|pair| pair.item(index)))?;
            }
        }
        for (key, entry) in field.entries() {
            let before = before.descend(|pair| pair.member(key));
            match (schema.properties.get(key), &schema.values) {
                (Some(property), _) => self.visit(
                    property,
                    &Field {
                        path: field.path.child(key),
                        ..entry
                    },
                    before,
                )?,
                (None, Some(values)) => self.visit(values, &entry, before)?,
                (None, None) => {}
            }
        }
        Ok(())
    }

    /// Takes `cost` out of the budget, or fails if that is too small.
    fn pay(&mut self, cost: u64) -> Result<(), Stopped> {
        self.budget = self.budget.checked_sub(cost).ok_or(Stopped)?;
        Ok(())
    }

    fn check(
        &mut self,
        rule: &Rule,
        program: &Program,
        schema: &Schema,
        field: &Field,
        before: Before,
    ) -> Result<(), Stopped> {
        let old = match before {
            Before::Matched(pair) if !pair.old.is_null() => {
                Some(Val::from_json(pair.old, Some(schema)))
            }
            _ if program.reads_old_self && !rule.optional_old_self => return Ok(()),
            _ => None,
        };
        let inputs = |old: Option<_>| {
            let own = ("self", Val::from_json(field.value, Some(schema)));
            Inputs::new([own].into_iter().chain(old.map(|old| ("oldSelf", old))))
        };
        let old_self = if rule.optional_old_self {
            Some(Val::optional(old.clone()))
        } else {
            old.clone()
        };
        let run = inputs(old_self).run(&program.rule);
        let refuse = |detail: &dyn Display| field.invalid_value(&*schema.r#type, detail);
        let described = if rule.message.is_empty() {
            &rule.rule
        } else {
            &rule.message
        }
        .trim();
        if self.pay(run.cost).is_err() {
            refuse(&format_args!(
                "validation failed due to running out of cost budget, {NO_MORE}"
            ));
            return Err(Stopped);
        }
        match run.outcome {
            Ok(Val::Bool(true)) => {}
            Ok(_) => {
                // A message never gets `oldSelf` as an optional, whatever its rule does.
                let message = self.message(rule, program, &inputs(old));
                let error = failure(rule, schema, field, &message);
                let is_unchanged = matches!(before, Before::Matched(pair) | Before::Inside(pair) if pair.is_unchanged());
                match &mut self.excused {
                    Some(excused) if is_unchanged && !program.reads_old_self => {
                        excused.push(error.to_string())
                    }
                    _ => field.report.add(error),
                }
                return if let Message::OverBudget(_) = message {
                    Err(Stopped)
                } else {
                    Ok(())
                };
            }
            Err(error) if error.is_cost_limit() => {
                refuse(&format_args!(
                    "'{error}': {NO_MORE} due to call cost exceeds limit for rule: {described}"
                ));
                return Err(Stopped);
            }
            Err(error) if error.is_wrong_type() => {
                let detail = "call arguments did not match a supported operator, function or macro signature for rule";
                refuse(&format_args!("'{error}': {detail}: {described}"));
            }
            Err(error) => refuse(&format_args!("{error} evaluating rule: {described}")),
        }
        Ok(())
    }

    /// What the rule's `messageExpression` gives if that is fit to show, and otherwise its fixed
    /// message.
    fn message<'a>(&mut self, rule: &Rule, program: &'a Program, inputs: &Inputs<'a>) -> Message {
        if let Some(expression) = &program.message {
            let run = inputs.run(expression);
            if self.pay(run.cost).is_err() {
                let problem =
                    "messageExpression evaluation failed due to running out of cost budget";
                return Message::OverBudget(format!("{problem}, {NO_MORE}"));
            }
            match run.outcome {
                Ok(Val::String(text))
                    if (1..=MAX_MESSAGE).contains(&text.trim().len())
                        && !text.trim().contains('\n') =>
                {
                    return Message::Text(text.trim().to_owned());
                }
                Err(error) if error.is_cost_limit() => {
                    let problem = "call cost exceeds limit for messageExpression";
                    return Message::OverBudget(format!(
                        "{NO_MORE} due to {problem}: {:?}",
                        expression.source()
                    ));
                }
                _ => {}
            }
        }
        let fixed = rule.message.trim();
        Message::Text(if fixed.is_empty() {
            format!("failed rule: {}", rule.rule.trim())
        } else {
            fixed.to_owned()
        })
    }
}

enum Message {
    Text(String),
    /// The `messageExpression` cost too much. This holds the complaint about that.
    OverBudget(String),
}

/// The error for a rule that does not hold, at the field and for the reason that the rule names.
fn failure(rule: &Rule, schema: &Schema, field: &Field, message: &Message) -> FieldError {
    // Validation has checked the path. An empty one blames the field that has the rule.
    let below = match field_path::follow(&rule.field_path, schema, Notation::DotsAndBrackets) {
        Ok((path, _)) => path,
        Err(_) => String::new(),
    };
    let path = if below.is_empty() {
        field.path
    } else {
        field.path.child(&below)
    };
    let shown = Value::from(&*schema.r#type);
    match (message, rule.reason.as_str()) {
        (Message::Text(text), "FieldValueForbidden") => {
            FieldError::new(Reason::Forbidden, path, None, text)
        }
        (Message::Text(text), "FieldValueRequired") => {
            FieldError::new(Reason::Required, path, None, text)
        }
        (Message::Text(_), "FieldValueDuplicate") => {
            FieldError::new(Reason::Duplicate, path, Some(&shown), "")
        }
        (Message::Text(text) | Message::OverBudget(text), _) => {
            FieldError::invalid(path, shown, text)
        }
    }
}
