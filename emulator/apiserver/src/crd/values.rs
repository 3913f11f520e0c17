//! Checks a custom resource against its schema. An update may keep an invalid value that it does not change.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde_json::Value;

use super::formats;
use crate::field::{Field, FieldError, Path, Reason, Report};
use crate::json;
use crate::kinds::meta;
use crate::names;
use crate::schema::structural::Schema;

pub(super) fn validate(schema: &Schema, field: &Field, old: Option<&Value>) {
    if old == Some(field.value) {
        return;
    }
    let problem =
        |value: Value, text: &dyn Display| field.invalid_value(value, format_args!("{} in body {text}", field.path));
    check_type(schema, field);
    match field.value {
        Value::String(text) => {
            let length = || text.chars().count();
            if let Some(most) = schema.max_length.filter(|most| length() > *most) {
                field.too_long(most);
            } else if let Some(least) = schema.min_length.filter(|least| length() < *least) {
                problem(field.value.clone(), &format_args!("should be at least {least} chars long"));
            } else if !schema.pattern.is_empty() && schema.regex().is_some_and(|regex| !regex.is_match(text)) {
                problem(field.value.clone(), &format_args!("should match '{}'", schema.pattern));
            }
            if !formats::accepts(&schema.format, text) {
                wrong_type(field, &schema.format, text);
            }
        }
        Value::Number(number) => {
            let number = number.as_f64().unwrap_or_default();
            let or_equal = |exclusive| if exclusive { "" } else { " or equal to" };
            let shown =
                |bound: f64| if bound.abs() < 1e21 { json::number(bound).to_string() } else { format!("{bound:e}") };
            if let Some(step) = schema.multiple_of.filter(|step| ((number / step).round() * step - number).abs() > 1e-9)
            {
                problem(field.value.clone(), &format_args!("should be a multiple of {}", shown(step)));
            }
            if let Some(bound) =
                schema.minimum.filter(|bound| number < *bound || (schema.exclusive_minimum && number == *bound))
            {
                problem(
                    field.value.clone(),
                    &format_args!("should be greater than{} {}", or_equal(schema.exclusive_minimum), shown(bound)),
                );
            }
            if let Some(bound) =
                schema.maximum.filter(|bound| number > *bound || (schema.exclusive_maximum && number == *bound))
            {
                problem(
                    field.value.clone(),
                    &format_args!("should be less than{} {}", or_equal(schema.exclusive_maximum), shown(bound)),
                );
            }
        }
        Value::Array(items) => {
            for item in field.items() {
                schema.items.iter().for_each(|items| validate(items, &item, schema.correlate(item.value, old)));
            }
            if let Some(least) = schema.min_items.filter(|least| items.len() < *least) {
                problem(items.len().into(), &format_args!("should have at least {least} items"));
            }
            schema.max_items.into_iter().for_each(|most| field.at_most_items(most));
            check_uniqueness(schema, field);
        }
        Value::Object(map) => {
            if let Some(least) = schema.min_properties.filter(|least| map.len() < *least) {
                problem(map.len().into(), &format_args!("should have at least {least} properties"));
            }
            schema.max_properties.into_iter().for_each(|most| field.at_most_items(most));
            for key in map.keys() {
                schema
                    .member(key)
                    .into_iter()
                    .for_each(|member| validate(member, &field.child(key), old.and_then(|old| old.get(key))));
            }
            schema.required.iter().filter(|key| !map.contains_key(*key)).for_each(|key| field.child(key).required(""));
            if schema.is_resource && !field.path.is_root() {
                check_embedded(field);
            }
        }
        Value::Null if schema.nullable => return,
        Value::Null | Value::Bool(_) => {}
    }
    if !schema.r#enum.is_empty() && !schema.r#enum.contains(field.value) {
        let supported =
            schema.r#enum.iter().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        field.unsupported(&supported.collect::<Vec<_>>());
    }
    check_combinations(schema, field);
}

/// Checks one part on its own: messages then name fields from that part, while paths still start at the root.
pub(super) fn validate_part(schema: &Schema, part: &Field, old: Option<&Value>) {
    let report = Report::default();
    validate(schema, &report.root(part.value), old);
    for mut error in report.errors.take() {
        error.field = format!("{}.{}", part.path, error.field).replace(".<nil>", "");
        part.report.add(error);
    }
}

fn wrong_type(field: &Field, wanted: &str, found: &str) {
    field.error(
        Reason::TypeInvalid,
        Some(&found.into()),
        format_args!("{} in body must be of type {wanted}: {found:?}", field.path),
    );
}

fn at_root(field: &Field, detail: impl Display) {
    field.report.add(FieldError::invalid(Path::ROOT, "", detail));
}

fn check_type(schema: &Schema, field: &Field) {
    let found = match field.value {
        Value::Null if schema.nullable => return,
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let wanted = if schema.int_or_string { "integer,string" } else { &schema.r#type };
    if !(wanted.is_empty() || wanted.contains(found) || (wanted, found) == ("number", "integer")) {
        wrong_type(field, wanted, found);
    }
}

fn check_uniqueness(schema: &Schema, list: &Field) {
    if schema.list_type != "set" && schema.list_type != "map" {
        return;
    }
    let (mut seen, mut reported) = (BTreeSet::new(), BTreeSet::new());
    for item in list.items() {
        let keys =
            || schema.list_keys.iter().filter_map(|key| Some((key.clone(), item.value.get(key)?.clone()))).collect();
        let identity = if schema.list_type == "set" { item.value.clone() } else { keys() };
        if !seen.insert(identity.to_string()) && reported.insert(identity.to_string()) {
            item.with(&identity).duplicate();
        }
    }
}

fn check_embedded(object: &Field) {
    for key in ["apiVersion", "kind"] {
        match object.get(key) {
            field if !field.is_set() => field.required(""),
            field if field.is_empty() => field.invalid("must not be empty"),
            field if key == "apiVersion" && field.str().matches('/').count() > 1 => {
                field.invalid(format_args!("unexpected GroupVersion string: {}", field.str()));
            }
            _ => {}
        }
    }
    let metadata = object.get("metadata");
    metadata.get("name").check_optional(names::path_segment);
    metadata.get("namespace").check_optional(names::dns_label);
    meta::content(&metadata);
}

fn check_combinations(schema: &Schema, field: &Field) {
    let attempt = |branch: &Schema| {
        let report = Report::default();
        validate(branch, &Field { report: &report, ..*field }, None);
        report.errors.take()
    };
    let complain = |text: &dyn Display| at_root(field, format_args!("{:?} must {text}", field.path.to_string()));
    let add = |errors: Vec<FieldError>| errors.into_iter().for_each(|error| field.report.add(error));
    for (branches, exactly_one) in [(&schema.any_of, false), (&schema.one_of, true)] {
        let outcomes: Vec<_> = branches.iter().map(attempt).collect();
        let passed = outcomes.iter().filter(|errors| errors.is_empty()).count();
        match (passed, exactly_one) {
            _ if branches.is_empty() => continue,
            (0, false) => complain(&"validate at least one schema (anyOf)"),
            (0, true) => complain(&"validate one and only one schema (oneOf). Found none valid"),
            (2.., true) => {
                complain(&format_args!("validate one and only one schema (oneOf). Found {passed} valid alternatives"))
            }
            _ => {}
        }
        add(outcomes.into_iter().min_by_key(Vec::len).unwrap_or_default());
    }
    let failures: Vec<_> = schema.all_of.iter().map(attempt).filter(|errors| !errors.is_empty()).collect();
    let failed = failures.len();
    failures.into_iter().for_each(add);
    if failed > 0 {
        complain(&format_args!(
            "validate all the schemas (allOf){}",
            if failed == schema.all_of.len() { ". None validated" } else { "" }
        ));
    }
    if schema.not.as_deref().is_some_and(|branch| attempt(branch).is_empty()) {
        complain(&"not validate the schema (not)");
    }
}
