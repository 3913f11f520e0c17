//! Runs the CEL rules of a schema, `x-kubernetes-validations`, on a custom resource.

use serde_json::Value;

use crate::cel::{Expression, Val};
use crate::field::{Field, FieldError, Reason, Report};
use crate::jsonpath;
use crate::schema::structural::{Rule, Schema};

pub(super) fn validate(schema: &Schema, field: &Field, old: Option<&Value>) {
    visit(schema, field, old, false);
}

/// Where nothing has changed, a broken rule only warns, unless it is about the change itself.
fn visit(schema: &Schema, field: &Field, old: Option<&Value>, unchanged: bool) {
    if !field.is_set() {
        return;
    }
    let (old, unchanged) = (old.filter(|old| !old.is_null()), unchanged || old == Some(field.value));
    schema.rules.iter().for_each(|rule| check(rule, schema, field, old, unchanged));
    for item in field.items() {
        schema.items.iter().for_each(|items| visit(items, &item, schema.correlate(item.value, old), unchanged));
    }
    for (key, entry) in field.entries() {
        let old = old.and_then(|old| old.get(key));
        match (schema.properties.get(key), &schema.values) {
            (Some(property), _) => visit(property, &field.child(key), old, unchanged),
            (None, Some(values)) => visit(values, &entry, old, unchanged),
            (None, None) => {}
        }
    }
}

fn check(rule: &Rule, schema: &Schema, field: &Field, old: Option<&Value>, unchanged: bool) {
    let Some(program) = rule.program() else { return };
    let is_transition = program.mentions("oldSelf");
    if is_transition && old.is_none() && !rule.optional_old_self {
        return;
    } else if unchanged && !is_transition {
        let report = Report::default();
        check(rule, schema, &Field { report: &report, ..*field }, old, false);
        return field.report.warnings.borrow_mut().extend(report.errors.take().iter().map(FieldError::to_string));
    }
    let old = old.map(|old| Val::from_json(old, Some(schema)));
    let old = if rule.optional_old_self { Val::optional(old) } else { old.unwrap_or(Val::Null) };
    let variables = [("self", Val::from_json(field.value, Some(schema))), ("oldSelf", old)];
    let described = if rule.message.is_empty() { &rule.rule } else { &rule.message }.trim();
    match program.run(&variables) {
        Ok(Val::Bool(true)) => return,
        Ok(_) => {}
        Err(error) if error.to_string().starts_with("no such overload") => {
            let detail = "call arguments did not match a supported operator, function or macro signature for rule";
            return field.invalid_value(&*schema.r#type, format_args!("'{error}': {detail}: {described}"));
        }
        Err(error) => {
            return field.invalid_value(&*schema.r#type, format_args!("{error} evaluating rule: {described}"));
        }
    }
    let computed =
        Expression::parse(&rule.message_expression).ok().and_then(|expression| match expression.run(&variables) {
            Ok(Val::String(text)) if !text.trim().is_empty() && !text.contains('\n') => Some(text.trim().to_owned()),
            _ => None,
        });
    let message = computed.unwrap_or_else(|| {
        if rule.message.is_empty() { format!("failed rule: {described}") } else { described.to_owned() }
    });
    let (mut path, mut holder) = (field.path.to_string(), Some(schema));
    for name in jsonpath::field_names(&rule.field_path).unwrap_or_default() {
        let is_key = holder.is_some_and(|holder| !holder.properties.contains_key(&name));
        path += &if is_key { format!("[{name}]") } else { format!(".{name}") };
        holder = holder.and_then(|holder| holder.member(&name));
    }
    let (path, shown) = (path.trim_start_matches('.'), Value::from(&*schema.r#type));
    field.report.add(match rule.reason.as_str() {
        "FieldValueForbidden" => FieldError::new(Reason::Forbidden, path, None, message),
        "FieldValueRequired" => FieldError::new(Reason::Required, path, None, message),
        "FieldValueDuplicate" => FieldError::new(Reason::Duplicate, path, Some(&shown), ""),
        _ => FieldError::invalid(path, shown, message),
    });
}
