//! The built-in kinds and their schemas, for tools that check their input before any server runs.

use serde_json::Value;

use crate::registry::BUILTIN;
use crate::schema::builtin::table_lines;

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
    });
    kinds.collect()
}

/// The OpenAPI v3 schema of every built-in type, by name.
pub fn builtin_definitions() -> Value {
    let parse = |(name, line)| (name, serde_json::from_str::<Value>(line).expect("the generated table is well formed"));
    table_lines(include_str!("../generated/openapi.jsonl")).map(parse).collect()
}
