//! Validation of a definition's schema.
//!
//! The keywords of each node are checked here. The rest goes in stages, each only if the one before
//! has passed: that the schema is structural, that its defaults fit it, and that its rules compile.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation/validation.go`.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::compilation::{self, RULES};
use super::field_path::{self, Notation};
use super::{defaults, go_form, structure};
use crate::field::{Field, Reason};
use crate::json::Json;
use crate::schema::structural::{Schema, TYPE_FIELDS};

pub(super) const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
pub(super) const EMBEDDED: &str = "x-kubernetes-embedded-resource";
pub(super) const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub(super) const LIST_TYPE: &str = "x-kubernetes-list-type";
pub(super) const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
pub(super) const MAP_TYPE: &str = "x-kubernetes-map-type";
const UNSUPPORTED: [&str; 6] = [
    "id",
    "additionalItems",
    "patternProperties",
    "definitions",
    "dependencies",
    "$ref",
];
/// What the root may have if the status has a subresource, which is then validated on its own.
const ROOT_FIELDS: &str = "Description Type Format Title Maximum ExclusiveMaximum Minimum ExclusiveMinimum MaxLength \
    MinLength Pattern MaxItems MinItems UniqueItems MultipleOf Required Items Properties ExternalDocs Example \
    XPreserveUnknownFields XValidations";

/// Visits a schema and all those inside it.
pub(super) fn visit_all(schema: &Value, visit: &mut dyn FnMut(&Value)) {
    if !schema.is_object() {
        return;
    }
    visit(schema);
    let branches = ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .flat_map(|key| schema.list(key));
    let properties = schema.entries("properties").map(|(_, property)| property);
    let inner = [&schema["items"]]
        .into_iter()
        .chain(branches)
        .chain([&schema["not"]])
        .chain(properties);
    for each in inner.chain([&schema["additionalProperties"]]) {
        visit_all(each, visit);
    }
}

pub(super) fn for_each_branch(node: &Field, visit: &mut dyn FnMut(&Field)) {
    if let Some(branch) = node.find("not") {
        visit(&branch);
    }
    for key in ["allOf", "oneOf", "anyOf"] {
        node.each(key, &mut *visit);
    }
}

pub(super) fn validate(root: &Field, has_status: bool) {
    let report = root.report;
    let at_start = report.count();
    if has_status {
        check_root_with_status(root);
    }
    if root.value.flag("nullable") {
        root.get("nullable")
            .forbidden("nullable cannot be true at the root");
    }
    // `$schema` names a dialect of JSON Schema, which Kubernetes does not support.
    let has_dialect = any_node(root.value, |node| node.has("$schema"));
    let earlier = report.count();
    let schema = if has_dialect {
        None
    } else {
        check_structure_and_defaults(root)
    };
    visit(
        root,
        Place {
            is_root: true,
            ..Place::default()
        },
    );
    if has_dialect && report.count() == at_start {
        root.invalid_value("", "OpenAPIV3Schema 'schema' is not supported");
    }
    if let Some(schema) = schema {
        let refused: Vec<_> = report.errors.borrow()[earlier..]
            .iter()
            .map(|error| error.field.clone())
            .collect();
        let has_errors = |node: &Field| {
            refused
                .iter()
                .any(|path| path.starts_with(&format!("{}.", node.path)))
        };
        compilation::check(root, &schema, &has_errors);
    }
}

/// Whether `schema` or any schema inside it passes `test`.
pub(super) fn any_node(schema: &Value, test: impl Fn(&Value) -> bool) -> bool {
    let mut found = false;
    visit_all(schema, &mut |node| found |= test(node));
    found
}

/// Returns the schema if it passes both checks and may have rules to compile.
fn check_structure_and_defaults(root: &Field) -> Option<Schema> {
    let is_unsupported = |node: &Value| {
        UNSUPPORTED.iter().any(|key| node.has(key))
            || node["items"].is_array()
            || node[PRESERVE] == false
    };
    if any_node(root.value, is_unsupported) {
        return None;
    }
    let earlier = root.report.count();
    structure::check(root);
    if root.report.count() > earlier
        || !any_node(root.value, |node| node.has("default") || node.has(RULES))
    {
        return None;
    }
    let mut schema = Schema::deserialize(root.value).ok()?;
    schema.is_resource = true;
    defaults::check(root, &schema);
    (root.report.count() == earlier).then_some(schema)
}

fn check_root_with_status(root: &Field) {
    let is_allowed = |key: &str| {
        [PRESERVE, RULES].contains(&key)
            || ROOT_FIELDS
                .split(' ')
                .any(|name| name.eq_ignore_ascii_case(key))
    };
    if !["", "object"].contains(&root.text("type")) {
        let rule = r#"only "object" is allowed as the type at the root of the schema if the status subresource is enabled"#;
        root.get("type").invalid(rule);
    } else if !root.entries().all(|(key, _)| is_allowed(key)) {
        let rule =
            "fields are allowed at the root of the schema if the status subresource is enabled";
        root.error_showing(
            Reason::Invalid,
            &go_form::schema(root.value),
            format_args!("only [{ROOT_FIELDS}] {rule}"),
        );
    }
}

#[derive(Clone, Copy, Default)]
struct Place<'a> {
    is_root: bool,
    /// Whether it is inside the `apiVersion`, `kind` or `metadata` of a resource.
    is_in_identity: bool,
    /// If no default may be set here, the words in which the error names the place.
    bars_defaults: Option<&'a str>,
}

fn visit(node: &Field, place: Place) {
    check_keywords(node, place);
    let below = Place {
        is_root: false,
        ..place
    };
    if let Some(values) = node
        .find("additionalProperties")
        .filter(|values| values.value.is_object())
    {
        let bar = place
            .is_in_identity
            .then_some("inside additionalProperties applying to object metadata");
        visit(
            &values,
            Place {
                bars_defaults: bar.or(place.bars_defaults),
                ..below
            },
        );
    }
    for (key, property) in node.get("properties").entries() {
        if (place.is_root || node.value.flag(EMBEDDED)) && TYPE_FIELDS.contains(&key) {
            let bar = format!("in top-level {key}");
            let bars_defaults = if place.is_root {
                Some(bar.as_str())
            } else {
                place.bars_defaults
            };
            visit(
                &property,
                Place {
                    is_in_identity: true,
                    bars_defaults,
                    ..below
                },
            );
        } else {
            visit(&property, below);
        }
    }
    for_each_branch(node, &mut |branch| visit(branch, below));
    if let Some(items) = node.find("items").filter(|items| items.value.is_object()) {
        visit(&items, below);
    }
    if node.value[PRESERVE] == false {
        node.get(PRESERVE).invalid("must be true or undefined");
    }
    check_merging(node);
    check_list_keys(node);
    node.each(RULES, |rule| check_rule(rule, node));
}

fn check_keywords(node: &Field, place: Place) {
    let of_type = node.get("type");
    of_type.optional_one_of(&["array", "boolean", "integer", "number", "object", "string"]);
    if let Some(place) = place.bars_defaults.filter(|_| node.has("default")) {
        node.get("default")
            .forbidden(format_args!("must not be set {place}"));
    }
    for key in UNSUPPORTED.into_iter().filter(|key| node.has(key)) {
        node.child(key)
            .forbidden(format_args!("{key} is not supported"));
    }
    if of_type.str() == "null" {
        of_type.forbidden("type cannot be set to null, use nullable as an alternative");
    }
    if node.value["items"].is_array() {
        node.get("items")
            .forbidden("items must be a schema object and not an array");
    }
    if place.is_in_identity && node.value.flag(EMBEDDED) {
        node.get(EMBEDDED)
            .forbidden("must not be used inside of resource meta");
    }
    if node.value.flag("uniqueItems") {
        node.get("uniqueItems").forbidden(
            "uniqueItems cannot be set to true since the runtime complexity becomes quadratic",
        );
    }
    if let Some(values) = node
        .find("additionalProperties")
        .filter(|values| node.has("properties") && *values.value != true)
    {
        values.forbidden("additionalProperties and properties are mutual exclusive");
    }
}

/// The extensions that say how an object or a list is merged.
fn check_merging(node: &Field) {
    let of_type = node.get("type");
    for (key, holder, supported) in [
        (MAP_TYPE, "object", &["atomic", "granular"][..]),
        (LIST_TYPE, "array", &["atomic", "set", "map"]),
    ] {
        let rule = format_args!("must be {holder} if {key} is specified");
        match of_type.str() {
            found if found == holder || !node.has(key) => {}
            "" => of_type.required(rule),
            _ => of_type.invalid(rule),
        }
        node.get(key).optional_one_of(supported);
    }
    let items = node.get("items");
    if of_type.str() == "array" && node.text(LIST_TYPE) == "set" {
        let merging = match items.text("type") {
            "array" => items.find(LIST_TYPE),
            "object" => Some(items.get(MAP_TYPE)),
            _ => None,
        };
        if let Some(merging) = merging.filter(|merging| merging.str() != "atomic") {
            // Kubernetes quotes the list type either way.
            merging.invalid_value(
                items.value[LIST_TYPE].clone(),
                format_args!("must be atomic as item of a list with {LIST_TYPE}=set"),
            );
        }
    }
}

fn check_list_keys(node: &Field) {
    let list_type = node.get(LIST_TYPE);
    let keys = node.get(LIST_KEYS);
    let items = node.get("items");
    let properties = items.get("properties");
    let names = || keys.value.texts("").filter(|_| list_type.str() == "map");
    match list_type.str() {
        "map" => {
            if keys.is_empty() {
                keys.required(format_args!("must not be empty if {LIST_TYPE} is map"));
            }
            if !items.is_set() {
                items.required(format_args!("must have a schema if {LIST_TYPE} is map"));
            } else if items.text("type") != "object" {
                items.get("type").invalid_value(
                    items.text("type"),
                    format_args!("must be object if parent array's {LIST_TYPE} is map"),
                );
            }
        }
        _ if keys.is_empty() => {}
        "" => list_type.required(format_args!("must be map if {LIST_KEYS} is non-empty")),
        _ => list_type.invalid(format_args!("must be map if {LIST_KEYS} is non-empty")),
    }
    let mut seen = BTreeSet::new();
    for name in names().filter(|_| items.text("type") == "object") {
        let property = properties.key(name);
        if !property.is_set() {
            keys.invalid("entries must all be names of item properties");
        } else if ["array", "object"].contains(&property.text("type")) {
            property.get("type").invalid_value(
                "object",
                format_args!("must be a scalar type if parent array's {LIST_TYPE} is map"),
            );
        }
        if !seen.insert(name) {
            keys.invalid("must not contain duplicate entries");
        }
    }
    if ["set", "map"].contains(&list_type.str()) && items.value.flag("nullable") {
        items.get("nullable").forbidden(format_args!(
            "cannot be nullable when {LIST_TYPE} is {}",
            list_type.str()
        ));
    }
    for (name, property) in names()
        .map(|name| (name, properties.key(name)))
        .filter(|(_, property)| property.is_set())
    {
        if !property.has("default") && !items.value.lists("required", name) {
            let rule = "so it must have a default or be a required property";
            property
                .get("default")
                .required(format_args!("this property is in {LIST_KEYS}, {rule}"));
        }
        if property.value.flag("nullable") {
            property.get("nullable").forbidden(format_args!(
                "this property is in {LIST_KEYS}, so it cannot be nullable"
            ));
        }
    }
}

/// Checks all of a rule but its expressions, which `compilation` checks.
fn check_rule(rule: &Field, node: &Field) {
    let has_break = |text: &str| text.contains(['\n', '\r']);
    let is_blank = |field: &Field| field.is_set() && field.str().trim().is_empty();
    let message = rule.get("message");
    if rule.text("rule").trim().is_empty() {
        rule.get("rule").required("rule is not specified");
    } else if is_blank(&message) {
        message.invalid("must be non-empty if specified");
    } else if has_break(message.str().trim()) {
        message.invalid("must not contain line breaks");
    } else if has_break(rule.text("rule").trim()) && !message.is_set() {
        message.required("message must be specified if rule contains line breaks");
    }
    if is_blank(&rule.get("messageExpression")) {
        rule.get("messageExpression")
            .required("messageExpression must be non-empty if specified");
    }
    let reasons = [
        "FieldValueDuplicate",
        "FieldValueForbidden",
        "FieldValueInvalid",
        "FieldValueRequired",
    ];
    rule.get("reason").optional_one_of(&reasons);
    let Some(path) = rule.find("fieldPath") else {
        return;
    };
    if is_blank(&path) {
        path.invalid("must be non-empty if specified");
    }
    if has_break(path.str()) {
        path.invalid("must not contain line breaks");
    }
    if Schema::deserialize(node.value).is_ok_and(|schema| {
        field_path::follow(path.str(), &schema, Notation::DotsAndBrackets).is_err()
    }) {
        path.invalid("must be a valid path");
    }
}
