//! Validation of a definition's schema: that it is structural, that its defaults fit it, and that its rules compile.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::json;

use super::{rules, values};
use crate::cel::check::{MAX_REQUEST, Type, check, least_size};
use crate::cel::{self, Expression};
use crate::field::{Field, Path, Reason};
use crate::json::Json;
use crate::jsonpath;
use crate::schema::structural::{Coercion, Rule, Schema};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";
const RULES: &str = "x-kubernetes-validations";
const RULE_BUDGET: u64 = 10_000_000;
const SCHEMA_BUDGET: u64 = 100_000_000;

pub(super) fn validate(root: &Field) {
    let errors = root.report.count();
    if root.value.flag("nullable") {
        root.get("nullable").forbidden("nullable cannot be true at the root");
    }
    let mut needs_meaning = false;
    walk(root, "at the root", &mut |node, level| {
        keywords(node);
        if !node.has("$ref") {
            structure(node, level);
        }
        lists_and_maps(node);
        needs_meaning |= node.has("default") || node.has(RULES);
    });
    if !needs_meaning || root.report.count() > errors {
        return;
    }
    let Ok(mut schema) = Schema::deserialize(root.value) else { return };
    schema.is_resource = true;
    let mut costs = Vec::new();
    meaning(root, &schema, Place { copies: Some(1), uncorrelated: None }, &mut costs);
    let total = costs.iter().fold(0_u64, |sum, (_, cost)| sum.saturating_add(*cost));
    if total > SCHEMA_BUDGET {
        costs.sort_by_key(|(_, cost)| std::cmp::Reverse(*cost));
        for (path, _) in costs.iter().take(4).filter(|(_, cost)| *cost >= SCHEMA_BUDGET / 100) {
            let detail = "contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema";
            Field { path: Path::ROOT.child(path), ..*root }.forbidden(detail);
        }
        root.forbidden(over_budget(
            "x-kubernetes-validations estimated rule cost total for entire OpenAPIv3 schema",
            total,
            SCHEMA_BUDGET,
        ));
    }
}

/// Visits a schema and those of its fields and items, saying where each stands.
fn walk(node: &Field, level: &str, visit: &mut dyn FnMut(&Field, &str)) {
    const FIELD: &str = "for specified object fields";
    visit(node, level);
    node.get("properties").entries().for_each(|(_, property)| walk(&property, FIELD, visit));
    for (key, level) in [("additionalProperties", FIELD), ("items", "for specified array items")] {
        node.find(key).filter(|child| child.value.is_object()).inspect(|child| walk(child, level, visit));
    }
}

fn keywords(node: &Field) {
    for (key, field) in node.entries().map(|(key, _)| (key, node.child(key))) {
        match key {
            "id" | "$ref" | "$schema" | "definitions" | "dependencies" | "patternProperties" | "additionalItems" => {
                field.forbidden(format_args!("{key} is not supported"));
            }
            "type" if field.str() == "null" => {
                field.forbidden("type cannot be set to null, use nullable as an alternative")
            }
            "type" => field.one_of(&["array", "boolean", "integer", "number", "object", "string"]),
            "uniqueItems" => {
                field.forbidden("uniqueItems cannot be set to true since the runtime complexity becomes quadratic")
            }
            "additionalProperties" if node.has("properties") && *field.value != true => {
                field.forbidden("additionalProperties and properties are mutual exclusive");
            }
            "items" if field.value.is_array() => field.forbidden("items must be a schema object and not an array"),
            "pattern" if cel::regex(field.str()).is_err() => {
                field.invalid("must be a valid regular expression, but isn't")
            }
            PRESERVE if *field.value == false => field.invalid("must be true or undefined"),
            _ => {}
        }
    }
}

fn structure(node: &Field, level: &str) {
    let (of_type, is_root, embedded) = (node.get("type"), level == "at the root", node.value.flag(EMBEDDED));
    let (preserves, flexible) = (node.value.flag(PRESERVE), node.value.flag(INT_OR_STRING));
    if of_type.str() == "array" && !node.has("items") {
        node.get("items").required("must be specified");
    }
    match of_type.str() {
        "object" => {}
        "" if embedded => of_type.required("must be object if x-kubernetes-embedded-resource is true"),
        _ if embedded => of_type.invalid("must be object if x-kubernetes-embedded-resource is true"),
        "" if !preserves && !flexible => of_type.required(format_args!("must not be empty {level}")),
        "" => {}
        _ if is_root => of_type.invalid("must be object at the root"),
        _ => {}
    }
    if flexible && preserves {
        node.get(PRESERVE).invalid("must be false if x-kubernetes-int-or-string is true");
    }
    if embedded && !preserves && !node.has("properties") {
        node.get("properties").required(
            "must not be empty if x-kubernetes-embedded-resource is true without x-kubernetes-preserve-unknown-fields",
        );
    }
    if is_root || embedded {
        let properties = node.get("properties");
        node.find("additionalProperties").inspect(|field| {
            field.forbidden(if is_root {
                "must not be used at the root"
            } else {
                "must not be used if x-kubernetes-embedded-resource is set"
            })
        });
        for (key, wanted) in [("kind", "string"), ("apiVersion", "string"), ("metadata", "object")] {
            if properties.has(key) && properties.key(key).text("type") != wanted {
                properties.key(key).get("type").invalid(format_args!("must be {wanted}"));
            }
        }
        let metadata = properties.key("metadata");
        let says_more = metadata.entries().any(|(key, _)| key != "type" && key != "properties")
            || metadata.value.entries("properties").any(|(key, _)| key != "name" && key != "generateName");
        if is_root && says_more {
            metadata.forbidden(
                "must not specify anything other than name and generateName, but metadata is implicitly specified",
            );
        }
    }
    let either = json!([{"type": "integer"}, {"type": "string"}]);
    if node.value["anyOf"] != either && node.value["allOf"][0]["anyOf"] != either {
        branches(node);
    }
}

/// Below `allOf`, `anyOf`, `oneOf` and `not`, a schema may only restrict values.
fn branches(node: &Field) {
    let restricts_only = |branch: &Field| {
        walk(branch, "", &mut |node, _| {
            for (key, _) in node.entries() {
                let state = match key {
                    "type" | "title" | "description" | LIST_KEYS | RULES => "empty",
                    "default" | "additionalProperties" | LIST_TYPE | MAP_TYPE => "undefined",
                    "nullable" | PRESERVE | EMBEDDED | INT_OR_STRING => "false",
                    _ => continue,
                };
                node.child(key).forbidden(format_args!("must be {state} to be structural"));
            }
            branches(node);
        });
    };
    ["allOf", "anyOf", "oneOf"].into_iter().for_each(|key| node.each(key, restricts_only));
    node.find("not").inspect(restricts_only);
}

fn lists_and_maps(node: &Field) {
    for (key, holder, supported) in
        [(MAP_TYPE, "object", &["atomic", "granular"][..]), (LIST_TYPE, "array", &["atomic", "set", "map"])]
    {
        node.get(key).optional_one_of(supported);
        if node.has(key) && node.text("type") != holder {
            node.get("type").invalid_value(node.text("type"), format_args!("must be {holder} if {key} is specified"));
        }
    }
    let (list_type, keys, items) = (node.get(LIST_TYPE), node.get(LIST_KEYS), node.get("items"));
    match list_type.str() {
        "map" => {}
        "" if keys.is_set() => return list_type.required("must be map if x-kubernetes-list-map-keys is non-empty"),
        _ if keys.is_set() => return list_type.invalid("must be map if x-kubernetes-list-map-keys is non-empty"),
        "set" if items.text("type") == "object" && items.text(MAP_TYPE) != "atomic" => {
            return items.get(MAP_TYPE).invalid("must be atomic as item of a list with x-kubernetes-list-type=set");
        }
        _ => return,
    }
    if keys.is_empty() {
        keys.required("must not be empty if x-kubernetes-list-type is map");
    }
    if items.text("type") != "object" {
        return items.get("type").invalid("must be object if parent array's x-kubernetes-list-type is map");
    }
    let properties = items.get("properties");
    for key in keys.value.texts("") {
        let property = properties.key(key);
        if !property.is_set() {
            keys.invalid("entries must all be names of item properties");
        } else if ["array", "object"].contains(&property.text("type")) {
            property
                .get("type")
                .invalid_value("object", "must be a scalar type if parent array's x-kubernetes-list-type is map");
        } else if !property.has("default") && !items.value.lists("required", key) {
            property.get("default").required(
                "this property is in x-kubernetes-list-map-keys, so it must have a default or be a required property",
            );
        }
    }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    /// How many values one object can have here, if the schema says.
    copies: Option<u64>,
    /// The list above whose items cannot be matched with their old selves.
    uncorrelated: Option<&'a Path<'a>>,
}

/// Checks defaults and rules, which need the schema as a whole.
fn meaning(node: &Field, schema: &Schema, place: Place, costs: &mut Vec<(String, u64)>) {
    if let Some(default) = node.find("default") {
        let errors = node.report.count();
        if !schema.coerce(&mut default.value.clone(), Coercion::Full).is_ok_and(|unknown| unknown.is_empty()) {
            default.invalid("must not have unknown fields");
        }
        values::validate_part(schema, &default, None);
        if node.report.count() == errors {
            rules::validate(schema, &default, None);
        }
    }
    node.get(RULES).items().zip(&schema.rules).for_each(|(field, rule)| compile(&field, rule, schema, place, costs));
    let within = |most: Option<usize>| place.copies.zip(most).map(|(copies, most)| copies.saturating_mul(most as u64));
    for (key, property) in &schema.properties {
        meaning(&node.get("properties").key(key), property, place, costs);
    }
    if let Some(values) = &schema.values {
        meaning(
            &node.get("additionalProperties"),
            values,
            Place { copies: within(schema.max_properties), ..place },
            costs,
        );
    }
    if let Some(items) = &schema.items {
        let uncorrelated = place.uncorrelated.or((schema.list_type != "map").then_some(&node.path));
        meaning(&node.get("items"), items, Place { copies: within(schema.max_items), uncorrelated }, costs);
    }
}

fn compile(field: &Field, rule: &Rule, schema: &Schema, place: Place, costs: &mut Vec<(String, u64)>) {
    let (source, own) = (field.get("rule"), Type::of(schema));
    if rule.rule.trim().is_empty() {
        return source.required("rule is not specified");
    }
    if rule.message.trim().contains('\n') {
        field.get("message").invalid("must not contain line breaks");
    }
    field.get("reason").optional_one_of(&[
        "FieldValueDuplicate",
        "FieldValueForbidden",
        "FieldValueInvalid",
        "FieldValueRequired",
    ]);
    if jsonpath::field_names(&rule.field_path)
        .and_then(|names| names.iter().try_fold(schema, |schema, name| schema.member(name)))
        .is_none()
    {
        field.get("fieldPath").invalid("must be a valid path");
    }
    let old = if rule.optional_old_self { Type::Optional(Rc::new(own.clone())) } else { own.clone() };
    let variables = [("self", own), ("oldSelf", old)];
    // Whether the result has the wanted type, and the cost.
    let analyse = |text: &str, wanted: &str| {
        let expression = Expression::parse(text)?;
        check(&expression, &variables).map(|(result, cost)| (result.is(wanted) || matches!(result, Type::Dyn), cost))
    };
    match analyse(&rule.rule, "bool") {
        Err(error) => return refuse(&source, rule, format_args!("compilation failed: {error}")),
        Ok((false, _)) => return refuse(&source, rule, "cel expression must evaluate to a bool"),
        Ok((true, cost)) => {
            let cost = cost.saturating_mul(place.copies.unwrap_or(MAX_REQUEST / (least_size(schema) + 1)));
            if cost > RULE_BUDGET {
                source.forbidden(over_budget("estimated rule cost", cost, RULE_BUDGET));
            }
            costs.push((source.path.to_string(), cost));
        }
    }
    if let Some(message) = field.find("messageExpression") {
        match analyse(message.str(), "string") {
            Err(error) => refuse(&message, rule, format_args!("messageExpression compilation failed: {error}")),
            Ok((false, _)) => refuse(&message, rule, "messageExpression must evaluate to a string"),
            Ok(_) => {}
        }
    }
    match (rule.program().is_some_and(|program| program.mentions("oldSelf")), place.uncorrelated) {
        (true, Some(list)) => source
            .invalid(format_args!("oldSelf cannot be used on the uncorrelatable portion of the schema within {list}")),
        (false, _) if field.has("optionalOldSelf") => {
            field.get("optionalOldSelf").invalid("may not be set if oldSelf is not used in rule")
        }
        _ => {}
    }
}

/// Reports a rule, shown as Go shows it.
fn refuse(field: &Field, rule: &Rule, detail: impl std::fmt::Display) {
    let shown = format!(
        r#"{{"Rule":{},"Message":{},"MessageExpression":{},"Reason":{},"FieldPath":{},"OptionalOldSelf":{}}}"#,
        json!(rule.rule),
        json!(rule.message),
        json!(rule.message_expression),
        json!(Some(&rule.reason).filter(|reason| !reason.is_empty())),
        json!(rule.field_path),
        json!(rule.optional_old_self.then_some(true)),
    );
    let shown = shown.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
    field.error(Reason::Invalid, None, format_args!("{shown}: {detail}"));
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
