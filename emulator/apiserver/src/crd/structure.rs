//! Checks that a schema is structural: that it gives every field one type, outside any `allOf`,
//! `anyOf`, `oneOf` or `not`.
//!
//! Pruning and defaulting count on that.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apiserver/schema/validation.go`, `complete.go`.

use serde_json::json;

use super::compilation::RULES;
use super::schemas::{
    EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE, for_each_branch,
};
use crate::field::Field;
use crate::golang::regexp;
use crate::json::Json;

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Root,
    Item,
    Field,
}

pub(super) fn check(root: &Field) {
    let earlier = root.report.count();
    visit(root, Level::Root);
    for_each_branch(root, &mut |branch| check_declared(root, branch));
    root.report.errors.borrow_mut()[earlier..].sort_by_cached_key(ToString::to_string);
}

fn visit(node: &Field, level: Level) {
    if let Some(items) = node.find("items") {
        visit(&items, Level::Item);
    }
    for (_, property) in node.get("properties").entries() {
        visit(&property, Level::Field);
    }
    if let Some(values) = node
        .find("additionalProperties")
        .filter(|values| values.value.is_object())
    {
        visit(&values, Level::Field);
    }
    check_type(node, level);
    if level == Level::Root || node.value.flag(EMBEDDED) {
        check_resource(node, level);
    }
    check_pattern(node);
    // An int-or-string may spell out its two types, in one of two places.
    let either = json!([{"type": "integer"}, {"type": "string"}]);
    let first_of_all = node.get("allOf");
    let first_of_all = first_of_all.index(0);
    let spelt_out = [node.value, first_of_all.value]
        .map(|holder| Some(&holder["anyOf"]).filter(|types| **types == either));
    let is_exempt = |branch: &Field| {
        spelt_out
            .iter()
            .flatten()
            .flat_map(|types| types.list(""))
            .any(|each| std::ptr::eq(each, branch.value))
    };
    for_each_branch(node, &mut |branch| check_branch(branch, &is_exempt));
}

fn check_type(node: &Field, level: Level) {
    let of_type = node.get("type");
    let is_embedded = node.value.flag(EMBEDDED);
    let is_flexible = node.value.flag(INT_OR_STRING);
    match of_type.str() {
        "object" => {}
        "" if is_embedded => of_type.required(format_args!("must be object if {EMBEDDED} is true")),
        _ if is_embedded => of_type.invalid(format_args!("must be object if {EMBEDDED} is true")),
        "" if !node.value.flag(PRESERVE) && !is_flexible => of_type.required(match level {
            Level::Root => "must not be empty at the root",
            Level::Item => "must not be empty for specified array items",
            Level::Field => "must not be empty for specified object fields",
        }),
        _ => {}
    }
    if level == Level::Root && !["", "object"].contains(&of_type.str()) {
        of_type.invalid("must be object at the root");
    }
    if of_type.str() == "array" && !node.has("items") {
        node.get("items").required("must be specified");
    }
    for key in [PRESERVE, EMBEDDED]
        .into_iter()
        .filter(|key| is_flexible && node.value.flag(key))
    {
        node.get(key)
            .invalid(format_args!("must be false if {INT_OR_STRING} is true"));
    }
}

fn check_resource(node: &Field, level: Level) {
    let properties = node.get("properties");
    if let Some(values) = node.find("additionalProperties") {
        if level == Level::Root {
            values.forbidden("must not be used at the root");
        }
        if node.value.flag(EMBEDDED) {
            values.forbidden(format_args!("must not be used if {EMBEDDED} is set"));
        }
    }
    if node.value.flag(EMBEDDED) && !node.value.flag(PRESERVE) && properties.is_empty() {
        properties.required(format_args!(
            "must not be empty if {EMBEDDED} is true without {PRESERVE}"
        ));
    }
    for (key, wanted) in [
        ("kind", "string"),
        ("apiVersion", "string"),
        ("metadata", "object"),
    ] {
        let property = properties.key(key);
        if property.is_set() && property.text("type") != wanted {
            property
                .get("type")
                .invalid_value(property.text("type"), format_args!("must be {wanted}"));
        }
    }
    let metadata = properties.key("metadata");
    let says_more = metadata.entries().any(|(key, _)| {
        !["type", "properties", "default", "example", "externalDocs"].contains(&key)
    }) || metadata
        .value
        .entries("properties")
        .any(|(key, _)| key != "name" && key != "generateName");
    if level == Level::Root && says_more {
        metadata.forbidden(
            "must not specify anything other than name and generateName, but metadata is implicitly specified",
        );
    }
}

fn check_pattern(node: &Field) {
    if let Some(pattern) = node.find("pattern")
        && let Err(error) = regexp::check(pattern.str())
    {
        pattern.invalid(format_args!(
            "must be a valid regular expression, but isn't: {error}"
        ));
    }
}

/// A branch may only restrict values.
fn check_branch(branch: &Field, is_exempt: &dyn Fn(&Field) -> bool) {
    if is_exempt(branch) {
        return;
    }
    for (key, _) in branch.entries() {
        let state = match key {
            "type" | "title" | "description" | LIST_KEYS | RULES => "empty",
            "default" | "additionalProperties" | LIST_TYPE | MAP_TYPE => "undefined",
            "nullable" | PRESERVE | EMBEDDED | INT_OR_STRING => "false",
            _ => continue,
        };
        branch
            .child(key)
            .forbidden(format_args!("must be {state} to be structural"));
    }
    check_pattern(branch);
    for_each_branch(branch, &mut |inner| check_branch(inner, is_exempt));
    if let Some(items) = branch.find("items") {
        check_branch(&items, is_exempt);
    }
    for (key, property) in branch.get("properties").entries() {
        check_branch(&property, is_exempt);
        if key == "metadata" {
            property.forbidden("must not be specified in a nested context");
        }
    }
}

/// What a branch restricts must be declared outside it too. Kubernetes checks that only for the
/// branches of the root.
fn check_declared(declared: &Field, branch: &Field) {
    if !declared.is_set() {
        return declared.required(format_args!("because it is defined in {}", branch.path));
    }
    for_each_branch(branch, &mut |inner| check_declared(declared, inner));
    if let Some(items) = branch.find("items") {
        check_declared(&declared.get("items"), &items);
    }
    for (key, property) in branch.get("properties").entries() {
        check_declared(&declared.get("properties").key(key), &property);
    }
}
