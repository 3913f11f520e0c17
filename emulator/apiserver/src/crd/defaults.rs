//! Checks that the defaults in a schema are valid by that schema.
//!
//! Each default goes through what an object would: pruning, the keywords and the CEL rules.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting/validation.go`.

use serde_json::{Value, json};

use super::{identities, rules, values};
use crate::field::{Field, Report, aggregate};
use crate::schema::structural::{Coercion, Schema, TYPE_FIELDS};

pub(super) fn check(node: &Field, schema: &Schema) {
    visit(node, schema, &[]);
}

/// `identity` is the path from the nearest resource to `node` if that lies in the resource's
/// `apiVersion`, `kind` or `metadata`, and is empty otherwise.
fn visit(node: &Field, schema: &Schema, identity: &[&str]) {
    if let Some(default) = node.find("default") {
        if identity.is_empty() {
            let mut pruned = default.value.clone();
            if !schema
                .coerce(&mut pruned, Coercion::NoDefaults)
                .is_ok_and(|unknown| unknown.is_empty())
            {
                default.invalid("must not have unknown fields");
            }
        }
        let earlier = node.report.count();
        let is_valid = || node.report.count() == earlier;
        if identity.is_empty() {
            identities::check_embedded(schema, &default)
        } else {
            check_identity(&default, identity)
        }
        if is_valid() {
            values::validate_part(schema, &default, None);
        }
        if is_valid() {
            rules::validate_default(schema, &default);
        }
    }
    // Kubernetes does not look at the defaults of a map's values.
    if let Some(items) = &schema.items {
        visit(&node.get("items"), items, &[]);
    }
    for (key, property) in &schema.properties {
        let is_identity = identity.first() == Some(&"metadata")
            || (schema.is_resource && TYPE_FIELDS.contains(&key.as_str()));
        let path = if is_identity {
            [identity, &[key]].concat()
        } else {
            Vec::new()
        };
        visit(&node.get("properties").key(key), property, &path);
    }
}

/// Tries a default in an object that has nothing else.
fn check_identity(default: &Field, path: &[&str]) {
    let mut object = json!({"apiVersion": "validation/v1", "kind": "Validation"});
    let place = path
        .iter()
        .fold(&mut object, |holder: &mut Value, key| &mut holder[*key]);
    *place = default.value.clone();
    let report = Report::default();
    identities::check_identity(&report.root(&object));
    if report.count() > 0 {
        default.invalid(format_args!(
            "must result in valid metadata: {}",
            aggregate(report.errors.take())
        ));
    }
}
