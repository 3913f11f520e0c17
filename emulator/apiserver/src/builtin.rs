//! The built-in kinds and their schemas, for tools that check their input before any server runs.
//!
//! The kinds come from the registry's table, and the schemas from the OpenAPI table that
//! `cargo xtask codegen` writes.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use serde_json::Value;

use crate::registry::BUILTIN;
use crate::schema::Shape;
use crate::schema::builtin::{find, table_lines};

static OPENAPI: &str = include_str!("../generated/openapi.jsonl");
/// Each type's line of the table, and its schema once that has been parsed.
static DEFINITIONS: LazyLock<HashMap<&str, (&str, OnceLock<Value>)>> = LazyLock::new(|| {
    table_lines(OPENAPI)
        .map(|(name, line)| (name, (line, OnceLock::new())))
        .collect()
});

/// A built-in kind in one version.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuiltinKind {
    /// Empty for the core group.
    pub group: String,
    /// Such as `v1`.
    pub version: String,
    /// Such as `Pod`.
    pub kind: String,
    /// Such as `pods`.
    pub plural: String,
    /// Such as `po`.
    pub short_names: Vec<String>,
    /// Whether its objects live in a namespace.
    pub namespaced: bool,
    /// The name of its type, for [`builtin_definition`].
    pub definition: &'static str,
}

/// Every built-in kind, in the order of discovery.
pub fn builtin_kinds() -> Vec<BuiltinKind> {
    let kinds = BUILTIN.iter().map(|resource| BuiltinKind {
        group: resource.kind.group.clone(),
        version: resource.kind.version.clone(),
        kind: resource.kind.name.clone(),
        plural: resource.plural.clone(),
        short_names: resource.short_names.clone(),
        namespaced: resource.namespaced,
        definition: if let Shape::Named(named, _) = resource.kind.shape() {
            named.name
        } else {
            ""
        },
    });
    kinds.collect()
}

/// Whether a field of a built-in type, named as in [`builtin_definitions`], is a pointer in Go.
///
/// Only such a field tells zero from unset. The server leaves any other out when it is zero, false
/// or empty.
pub fn builtin_is_pointer(definition: &str, field: &str) -> bool {
    let property = find(definition).and_then(|named| named.definition().property(field));
    property.is_some_and(|property| property.encoding.pointer)
}

/// The OpenAPI v3 schema of one built-in type. It is parsed when it is first asked for.
pub fn builtin_definition(name: &str) -> Option<&'static Value> {
    let (line, parsed) = DEFINITIONS.get(name)?;
    Some(
        parsed.get_or_init(|| {
            serde_json::from_str(line).expect("the generated table is well formed")
        }),
    )
}

/// The OpenAPI v3 schema of every built-in type, by name.
pub fn builtin_definitions() -> Value {
    table_lines(OPENAPI)
        .map(|(name, _)| (name, builtin_definition(name).cloned()))
        .collect()
}
