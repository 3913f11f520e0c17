//! Checks what identifies the parts of a custom resource.
//!
//! The items of sets and of keyed lists must be unique, and an embedded object must have a kind and
//! valid metadata.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype/validation.go`,
//! `k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta/validation.go`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::field::{Field, Report};
use crate::kinds::meta;
use crate::names;
use crate::schema::structural::Schema;

/// Calls `visit` for each field, entry and item of `field` that has a schema.
fn for_each_child(schema: &Schema, field: &Field, mut visit: impl FnMut(&Schema, &Field)) {
    if let Some(items) = &schema.items {
        for item in field.items() {
            visit(items, &item);
        }
    }
    for (key, entry) in field.entries() {
        match (schema.properties.get(key), &schema.values) {
            (Some(property), _) => visit(
                property,
                &Field {
                    path: field.path.child(key),
                    ..entry
                },
            ),
            (None, Some(values)) => visit(values, &entry),
            (None, None) => {}
        }
    }
}

/// Refuses repeated items in sets and keyed lists. If the old object had a duplicate anywhere, the
/// new one may have any.
pub(super) fn check_unique_items(schema: &Schema, object: &Field, old: Option<&Value>) {
    let duplicates = |value| {
        let report = Report::default();
        find_duplicates(schema, &report.root(value));
        report.errors.take()
    };
    let found = duplicates(object.value);
    if !found.is_empty() && old.is_none_or(|old| duplicates(old).is_empty()) {
        for error in found {
            object.report.add(error);
        }
    }
}

fn find_duplicates(schema: &Schema, field: &Field) {
    let is_keyed = schema.list_type == "map";
    if let Some(stray) = field
        .items()
        .find(|item| is_keyed && item.is_set() && !item.value.is_object())
    {
        stray.invalid("must be an object for an array of list-type map");
    } else if (is_keyed || schema.list_type == "set") && field.len() > 1 {
        let mut times_seen = BTreeMap::new();
        for item in field.items() {
            let keys = schema
                .list_keys
                .iter()
                .filter_map(|key| Some((key.clone(), item.value.get(key)?.clone())));
            let identity = if is_keyed {
                keys.collect()
            } else {
                item.value.clone()
            };
            let times = times_seen.entry(identity.to_string()).or_insert(0);
            *times += 1;
            // Only the first repeat of an item is reported.
            if *times == 2 {
                item.with(&identity).duplicate();
            }
        }
    }
    for_each_child(schema, field, find_duplicates);
}

pub(super) fn check_embedded_below(schema: &Schema, field: &Field) {
    for_each_child(schema, field, check_embedded);
}

pub(super) fn check_embedded(schema: &Schema, field: &Field) {
    if schema.is_resource && field.value.is_object() {
        check_identity(field);
    }
    check_embedded_below(schema, field);
}

pub(super) fn check_identity(object: &Field) {
    for key in ["apiVersion", "kind"] {
        let field = object.get(key);
        match field.value.as_str() {
            None if field.is_set() => field.invalid("must be a string"),
            None => field.required(""),
            Some("") => field.invalid("must not be empty"),
            Some(text) if key == "kind" => {
                let problems = names::dns_1035_label(&text.to_lowercase());
                if !problems.is_empty() {
                    field.invalid(format_args!(
                        "may have mixed case, but should otherwise match: {}",
                        problems.join(",")
                    ));
                }
            }
            Some(text) if text.matches('/').count() > 1 => {
                field.invalid(format_args!("unexpected GroupVersion string: {text}"));
            }
            Some(_) => {}
        }
    }
    let metadata = object.get("metadata");
    // A prefix may be `.` or `..`, so it is checked with a letter after it.
    metadata
        .get("generateName")
        .check_optional(|prefix| names::path_segment(&format!("{prefix}a")));
    metadata.get("name").check_optional(names::path_segment);
    metadata.get("namespace").check_optional(names::dns_label);
    metadata.get("generation").non_negative();
    meta::content(&metadata);
}
