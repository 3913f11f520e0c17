//! Checks a custom resource against the keywords of its schema, as kube-openapi's `validate` does.
//!
//! An update may keep an invalid value that it does not change. When no branch of an `anyOf` or a
//! `oneOf` fits, the errors shown are those of the branch that came closest, so each check also
//! gives a score: about how many tests it went through.
//!
//! Upstream: `k8s.io/kube-openapi/pkg/validation/validate/schema.go`, `schema_props.go`,
//! `k8s.io/apiextensions-apiserver/pkg/apiserver/validation/ratcheting.go`.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde_json::{Number, Value};

use super::correlation::Pair;
use crate::field::{Field, FieldError, Path, Reason, Report};
use crate::golang::float_text;
use crate::json::{self, Map};
use crate::schema::formats;
use crate::schema::structural::Schema;

type Score = usize;

pub(super) fn validate(schema: &Schema, field: &Field, pair: Option<Pair>) {
    let earlier = field.report.count();
    visit(schema, field, pair);
    // Several branches can make the same complaint.
    let mut errors = field.report.errors.borrow_mut();
    let mut seen = BTreeSet::new();
    let new = errors.split_off(earlier);
    errors.extend(
        new.into_iter()
            .filter(|error| seen.insert(error.to_string())),
    );
}

/// Checks one part on its own: messages then name fields from that part, while paths still start at
/// the root.
pub(super) fn validate_part(schema: &Schema, part: &Field, pair: Option<Pair>) {
    let report = Report::default();
    validate(schema, &report.root(part.value), pair);
    for mut error in report.errors.take() {
        error.field = format!("{}.{}", part.path, error.field).replace(".<nil>", "");
        part.report.add(error);
    }
}

/// As `check`, but the errors of a part that the update does not change are dropped again.
fn visit(schema: &Schema, field: &Field, pair: Option<Pair>) -> Score {
    let earlier = field.report.count();
    let score = check(schema, field, pair);
    if field.report.count() > earlier && pair.is_some_and(Pair::is_unchanged) {
        field.report.errors.borrow_mut().truncate(earlier);
    }
    score
}

fn check(schema: &Schema, field: &Field, pair: Option<Pair>) -> Score {
    let has_type =
        !schema.r#type.is_empty() || schema.int_or_string || formats::is_known(&schema.format);
    let fits_type = !has_type || check_type(schema, field);
    if field.value.is_null() {
        check_enum(schema, field);
        return fits_type.into();
    }
    // The scores are kube-openapi's counts of matches. They matter only for the choice of the
    // closest branch.
    let mut score = 4 + if has_type {
        1 + Score::from(fits_type)
    } else {
        0
    };
    score += check_combinations(schema, field, pair);
    score += match field.value {
        Value::String(text) => check_string(schema, field, text),
        Value::Number(number) => check_number(schema, field, number),
        Value::Array(items) => check_list(schema, field, items.len(), pair),
        _ => 0,
    };
    check_enum(schema, field);
    score
        + field
            .value
            .as_object()
            .map_or(0, |map| check_object(schema, field, map, pair))
}

fn complain(field: &Field, value: impl Into<Value>, text: impl Display) {
    field.invalid_value(value, format_args!("{} in body {text}", field.path));
}

fn wrong_type(field: &Field, wanted: &str, found: &str) {
    let detail = format_args!("{} in body must be of type {wanted}: {found:?}", field.path);
    field.error(Reason::TypeInvalid, Some(&found.into()), detail);
}

fn check_type(schema: &Schema, field: &Field) -> bool {
    let wanted = if schema.int_or_string {
        "integer,string"
    } else {
        &schema.r#type
    };
    let (found, found_format) = match field.value {
        Value::Null if schema.nullable || wanted.is_empty() => return true,
        Value::Null => ("null", ""),
        Value::Bool(_) => ("boolean", ""),
        Value::Number(number) if number.is_i64() => ("integer", "int64"),
        Value::Number(_) => ("number", "float64"),
        Value::String(_) => ("string", ""),
        Value::Array(_) => ("array", ""),
        Value::Object(_) => ("object", ""),
    };
    if wanted.contains(found) || (wanted, found) == ("number", "integer") {
        return true;
    }
    // With a known format, the error names the format, and a list passes for a string.
    match found {
        _ if found == "null" || !formats::is_known(&schema.format) => {
            wrong_type(field, wanted, found)
        }
        "string" | "array" if wanted != "number" && !wanted.contains("integer") => return true,
        "string" | "array" => wrong_type(field, wanted, found),
        _ => wrong_type(field, &schema.format, found_format),
    }
    false
}

fn check_enum(schema: &Schema, field: &Field) {
    if schema.r#enum.is_empty() || (field.is_set() && schema.r#enum.contains(field.value)) {
        return;
    }
    let shown = |value: &Value| {
        format!(
            "{:?}",
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        )
    };
    let supported: Vec<_> = schema.r#enum.iter().map(shown).collect();
    field.error(
        Reason::NotSupported,
        Some(field.value),
        format_args!("supported values: {}", supported.join(", ")),
    );
}

fn check_string(schema: &Schema, field: &Field, text: &str) -> Score {
    let length = || text.chars().count() as i64;
    if let Some(most) = schema.max_length.filter(|most| length() > *most) {
        field.too_long(most.max(0) as usize);
    } else if let Some(least) = schema.min_length.filter(|least| length() < *least) {
        complain(
            field,
            text,
            format_args!("should be at least {least} chars long"),
        );
    } else if !schema.pattern.is_empty()
        && schema.regex().is_some_and(|regex| !regex.is_match(text))
    {
        complain(
            field,
            text,
            format_args!("should match '{}'", schema.pattern),
        );
    }
    if !formats::is_known(&schema.format) {
        return 1;
    } else if !formats::accepts(&schema.format, text) {
        wrong_type(field, &schema.format, text);
    }
    2
}

/// If the number is whole, kube-openapi compares it with each bound as an integer, so the bound
/// loses its fraction.
fn check_number(schema: &Schema, field: &Field, number: &Number) -> Score {
    let whole = number.as_i64();
    let float = number.as_f64().unwrap_or_default();
    let shown = |bound: f64| {
        if whole.is_some() {
            (bound as i64).to_string()
        } else {
            float_text(bound)
        }
    };
    if let Some(step) = schema.multiple_of {
        let is_positive = step >= 1.0 || (whole.is_none() && step > 0.0);
        if !is_positive {
            let detail = format_args!(
                "factor MultipleOf declared for {} must be positive: {}",
                field.path,
                shown(step)
            );
            field.invalid_value(
                json::number(if whole.is_some() { step.trunc() } else { step }),
                detail,
            );
        } else if !whole.map_or_else(
            || is_nearly_whole(float / step),
            |whole| whole % step as i64 == 0,
        ) {
            complain(
                field,
                number.clone(),
                format_args!("should be a multiple of {}", shown(step)),
            );
        }
    }
    let compare = |bound: f64| {
        whole.map_or_else(
            || float.total_cmp(&bound),
            |whole| whole.cmp(&(bound as i64)),
        )
    };
    for (bound, is_exclusive, is_least) in [
        (schema.minimum, schema.exclusive_minimum, true),
        (schema.maximum, schema.exclusive_maximum, false),
    ] {
        let Some(bound) = bound else { continue };
        let order = if is_least {
            compare(bound)
        } else {
            compare(bound).reverse()
        };
        if order.is_lt() || (is_exclusive && order.is_eq()) {
            let relation = if is_least { "greater" } else { "less" };
            let or_equal = if is_exclusive { "" } else { " or equal to" };
            complain(
                field,
                number.clone(),
                format_args!("should be {relation} than{or_equal} {}", shown(bound)),
            );
        }
    }
    2
}

fn is_nearly_whole(number: f64) -> bool {
    (number - number.round()).abs() <= 2e-9 * number.abs()
}

/// Checks how many `things` a list or an object has.
fn check_count(field: &Field, count: usize, bounds: (Option<i64>, Option<i64>), things: &str) {
    let (least, most) = bounds;
    if let Some(least) = least.filter(|least| (count as i64) < *least) {
        complain(
            field,
            count,
            format_args!("should have at least {least} {things}"),
        );
    }
    if let Some(most) = most {
        field.at_most_items(most.max(0) as usize);
    }
}

fn check_list(schema: &Schema, field: &Field, length: usize, pair: Option<Pair>) -> Score {
    let mut score = 2;
    if let Some(items) = &schema.items {
        for (index, item) in field.items().enumerate() {
            score += visit(items, &item, pair.and_then(|pair| pair.item(index)));
        }
    }
    check_count(field, length, (schema.min_items, schema.max_items), "items");
    score
}

fn check_object(schema: &Schema, field: &Field, map: &Map, pair: Option<Pair>) -> Score {
    check_count(
        field,
        map.len(),
        (schema.min_properties, schema.max_properties),
        "properties",
    );
    let mut score = 1;
    for (key, value) in map {
        match schema.member(key) {
            Some(member) if member.allows_nothing => {
                field.invalid_value(
                    &**key,
                    format_args!("{}.{key} in body is a forbidden property", field.path),
                );
            }
            Some(member) if !member.is_flag => {
                let child = Field {
                    value,
                    path: field.path.child(key),
                    ..*field
                };
                score += visit(member, &child, pair.and_then(|pair| pair.member(key)));
            }
            _ => {}
        }
    }
    for key in schema.required.iter().filter(|key| !map.contains_key(*key)) {
        field.child(key).required("");
    }
    score
}

/// How a value fared against one branch.
struct Attempt {
    errors: Vec<FieldError>,
    score: Score,
}

fn check_combinations(schema: &Schema, field: &Field, pair: Option<Pair>) -> Score {
    let attempt = |branch: &Schema| {
        let report = Report::default();
        let score = check(
            branch,
            &Field {
                report: &report,
                ..*field
            },
            pair,
        );
        Attempt {
            errors: report.errors.take(),
            score,
        }
    };
    let refuse = |text: &dyn Display| {
        field.report.add(FieldError::invalid(
            Path::ROOT,
            "",
            format_args!("{:?} must {text}", field.path.to_string()),
        ));
    };
    let adopt = |attempt: Attempt| {
        for error in attempt.errors {
            field.report.add(error);
        }
        attempt.score
    };
    let mut score = 0;
    for (branches, wants_one) in [(&schema.any_of, false), (&schema.one_of, true)] {
        let (passed, failed): (Vec<_>, Vec<_>) = branches
            .iter()
            .map(attempt)
            .partition(|each| each.errors.is_empty());
        match passed.len() {
            _ if branches.is_empty() => continue,
            0 if wants_one => refuse(&"validate one and only one schema (oneOf). Found none valid"),
            0 => refuse(&"validate at least one schema (anyOf)"),
            count @ 2.. if wants_one => {
                refuse(&format_args!(
                    "validate one and only one schema (oneOf). Found {count} valid alternatives"
                ));
                continue;
            }
            _ => {}
        }
        // Of equal scores, the first wins.
        let closest = failed.into_iter().rev().max_by_key(|each| each.score);
        score += passed.into_iter().next().or(closest).map_or(0, adopt);
    }
    let attempts: Vec<_> = schema.all_of.iter().map(attempt).collect();
    let failed = attempts
        .iter()
        .filter(|each| !each.errors.is_empty())
        .count();
    score += attempts.into_iter().map(adopt).sum::<Score>();
    if failed > 0 {
        let note = if failed == schema.all_of.len() {
            ". None validated"
        } else {
            ""
        };
        refuse(&format_args!("validate all the schemas (allOf){note}"));
    }
    if schema
        .not
        .as_deref()
        .is_some_and(|branch| attempt(branch).errors.is_empty())
    {
        refuse(&"not validate the schema (not)");
    }
    score
}
