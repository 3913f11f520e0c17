//! Compiles the rules in a definition's schema, and refuses those that could cost too much.
//!
//! A rule's cost is that of one run, times the number of values that it can apply to in one object.
//! There is a budget for each rule and one for the schema.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation/validation.go`,
//! `k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/compilation.go`.

use std::cmp::Reverse;
use std::fmt::Display;

use super::go_form;
use crate::cel::{self, Compiled, Declared, MAX_REQUEST, Type};
use crate::field::{Field, Path, Reason};
use crate::schema::structural::{Rule, Schema};

pub(super) const RULES: &str = "x-kubernetes-validations";
/// What the type of `self` is called in errors. Kubernetes adds a number from its clock.
pub(super) const TYPE_NAME: &str = "selfType";
const RULE_BUDGET: u64 = 10_000_000;
const SCHEMA_BUDGET: u64 = 100_000_000;

/// Compiles the `rule` or its `messageExpression`.
pub(super) fn compile(
    source: &str,
    rule: &Rule,
    declared: &Declared,
) -> Result<Compiled, cel::Error> {
    let own = declared.of_type.clone();
    let old = if rule.optional_old_self {
        Type::optional(own.clone())
    } else {
        own.clone()
    };
    Compiled::new(source, &[("self", own), ("oldSelf", old)])
}

/// Compiles all the rules below `root`. If their total cost is too high, it also blames the four
/// costliest.
pub(super) fn check(root: &Field, schema: &Schema, has_errors: &dyn Fn(&Field) -> bool) {
    let mut walk = Walk {
        costs: Vec::new(),
        has_errors,
    };
    walk.visit(
        root,
        schema,
        Place {
            copies: Some(1),
            uncorrelated: None,
        },
    );
    let mut costs = walk.costs;
    let total = costs
        .iter()
        .fold(0_u64, |sum, (_, cost)| sum.saturating_add(*cost));
    if total <= SCHEMA_BUDGET {
        return;
    }
    costs.sort_by_key(|(_, cost)| Reverse(*cost));
    for (path, _) in costs
        .iter()
        .take(4)
        .filter(|(_, cost)| *cost >= SCHEMA_BUDGET / 100)
    {
        let detail = "contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema";
        Field {
            path: Path::ROOT.child(path),
            ..*root
        }
        .forbidden(detail);
    }
    root.forbidden(over_budget(
        &format!("{RULES} estimated rule cost total for entire OpenAPIv3 schema"),
        total,
        SCHEMA_BUDGET,
    ));
}

#[derive(Clone, Copy)]
struct Place<'a> {
    /// How many values one object can have here, if the schema says.
    copies: Option<u64>,
    /// The nearest list above whose items cannot be matched with those of the old object, which
    /// rules out `oldSelf`.
    uncorrelated: Option<&'a Path<'a>>,
}

struct Walk<'a> {
    /// The cost of each expression, with its path.
    costs: Vec<(String, u64)>,
    /// Whether a schema or one below it has been refused already, in which case its rules are not
    /// compiled.
    has_errors: &'a dyn Fn(&Field) -> bool,
}

impl Walk<'_> {
    fn visit(&mut self, node: &Field, schema: &Schema, place: Place) {
        let within = |most: Option<i64>| {
            place
                .copies
                .zip(most)
                .map(|(copies, most)| copies.saturating_mul(most.max(0).unsigned_abs()))
        };
        let copies = if schema.values.is_some() {
            within(schema.max_properties)
        } else {
            place.copies
        };
        if let Some(values) = &schema.values {
            self.visit(
                &node.get("additionalProperties"),
                values,
                Place { copies, ..place },
            );
        }
        for (key, property) in &schema.properties {
            self.visit(
                &node.get("properties").key(key),
                property,
                Place { copies, ..place },
            );
        }
        if let Some(items) = &schema.items {
            let uncorrelated = place
                .uncorrelated
                .or((schema.list_type != "map").then_some(&node.path));
            self.visit(
                &node.get("items"),
                items,
                Place {
                    copies: within(schema.max_items),
                    uncorrelated,
                },
            );
        }
        if schema.rules.is_empty() || (self.has_errors)(node) {
            return;
        }
        let rules = node.get(RULES);
        let Some(declared) = Declared::of(schema, TYPE_NAME) else {
            let problem =
                format!("internal error: failed to construct type information for {RULES} rules");
            let cause = "unable to convert structural schema to CEL declarations";
            return rules.error(Reason::Internal, None, format_args!("{problem}: {cause}"));
        };
        for (field, rule) in rules.items().zip(&schema.rules) {
            self.rule(&field, rule, &declared, place);
        }
    }

    fn rule(&mut self, field: &Field, rule: &Rule, declared: &Declared, place: Place) {
        let source = field.get("rule");
        let compiled = prepare(&rule.rule, rule, declared, Part::Rule);
        let reads_old_self = compiled
            .as_ref()
            .is_ok_and(|(_, reads_old_self)| *reads_old_self);
        match compiled {
            Err(problem) => refuse(&source, field, problem),
            Ok((cost, _)) => {
                let copies = place
                    .copies
                    .unwrap_or(MAX_REQUEST / (declared.min_bytes + 1));
                self.charge(&source, "estimated rule cost", cost.saturating_mul(copies));
                if let Some(message) = field.find("messageExpression") {
                    match prepare(message.str(), rule, declared, Part::Message) {
                        Err(problem) => refuse(&message, field, problem),
                        Ok((cost, _)) => {
                            self.charge(&message, "estimated messageExpression cost", cost)
                        }
                    }
                }
            }
        }
        if let Some(list) = place.uncorrelated.filter(|_| reads_old_self) {
            source.invalid(format_args!(
                "oldSelf cannot be used on the uncorrelatable portion of the schema within {list}"
            ));
        } else if !reads_old_self && field.has("optionalOldSelf") {
            field
                .get("optionalOldSelf")
                .invalid("may not be set if oldSelf is not used in rule");
        }
    }

    fn charge(&mut self, expression: &Field, what: &str, cost: u64) {
        if cost > RULE_BUDGET {
            expression.forbidden(over_budget(what, cost, RULE_BUDGET));
        }
        self.costs.push((expression.path.to_string(), cost));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Rule,
    Message,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("compilation failed: {0}")]
    RuleCompilation(cel::Error),
    #[error("cel expression must evaluate to a bool")]
    RuleResult,
    #[error("program instantiation failed: {0}")]
    RuleInstantiation(cel::Error),
    #[error("messageExpression compilation failed: {0}")]
    MessageCompilation(cel::Error),
    #[error("messageExpression must evaluate to a string")]
    MessageResult,
    #[error("messageExpression instantiation failed: {0}")]
    MessageInstantiation(cel::Error),
}

/// The cost of one run of an expression, and whether it reads `oldSelf`.
fn prepare(
    source: &str,
    rule: &Rule,
    declared: &Declared,
    part: Part,
) -> Result<(u64, bool), Problem> {
    let is_rule = part == Part::Rule;
    let compiled = compile(source, rule, declared);
    let compiled = compiled.map_err(if is_rule {
        Problem::RuleCompilation
    } else {
        Problem::MessageCompilation
    })?;
    match compiled.result() {
        result if is_rule && *result != Type::Bool => return Err(Problem::RuleResult),
        result if !is_rule && *result != Type::String => return Err(Problem::MessageResult),
        _ => {}
    }
    let expression = compiled.instantiate().map_err(if is_rule {
        Problem::RuleInstantiation
    } else {
        Problem::MessageInstantiation
    })?;
    Ok((compiled.cost(declared), expression.mentions("oldSelf")))
}

/// Refuses an expression, quoting the whole rule that it is part of.
fn refuse(expression: &Field, rule: &Field, detail: impl Display) {
    expression.error_showing(Reason::Invalid, &go_form::rule(rule.value), detail);
}

fn over_budget(what: &str, cost: u64, budget: u64) -> String {
    let factor = match cost as f64 / budget as f64 {
        factor if factor > 100.0 => "more than 100x".to_owned(),
        factor if factor < 1.5 => format!("{factor:.6}x"),
        factor => format!("{factor:.1}x"),
    };
    let advice = "try simplifying the rule, or adding maxItems, maxProperties, and maxLength where \
     arrays, maps, and strings are declared";
    format!("{what} exceeds budget by factor of {factor} ({advice})")
}
