//! JSON patches and strategic merge patches. Merge patches come from `json_patch`.

pub(crate) mod strategic;

use json_patch::{AddOperation, PatchOperation};
use serde_json::Value;

use crate::json;
use crate::registry::BUILTIN;
use crate::schema::Shape;

/// How far `copy` may grow a document, so that a short patch cannot fill the memory.
const COPY_LIMIT: usize = 3 << 20;

/// Patches a manifest without a server: a list is a JSON patch, and a map a strategic merge patch.
///
/// Only the lists of built-in kinds have merge keys, so a custom kind's are replaced. The error is the server's message.
pub fn patch_manifest(manifest: &mut Value, patch: &Value) -> Result<(), String> {
    if let Value::Array(operations) = patch {
        return apply_operations(manifest, operations);
    }
    let api_version = manifest["apiVersion"].as_str().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let mut kinds = BUILTIN.iter().map(|resource| &resource.kind);
    let kind = kinds.find(|kind| kind.group == group && kind.version == version && manifest["kind"] == *kind.name);
    let shape = kind.map_or(&Shape::Any, |kind| kind.shape());
    strategic::apply(shape, manifest, patch).map_err(|error| error.message)
}

/// Applies RFC 6902 operations with the liberties that Kubernetes takes: `replace` may add a key,
/// a missing field tests equal to null, and a negative index counts from the end.
pub(crate) fn apply_operations(document: &mut Value, operations: &[Value]) -> Result<(), String> {
    let mut copied = 0;
    for operation in operations {
        let mut operation = operation.clone();
        let path = operation["path"].as_str().ok_or("operation missing path field")?.to_owned();
        let (parent, last) = path.rsplit_once('/').unwrap_or_default();
        let parent_value = document.pointer(parent);
        if let (Some(Value::Array(items)), Ok(index @ ..0)) = (parent_value, last.parse::<i64>()) {
            let end = items.len() as i64 + i64::from(operation["op"] == "add");
            operation["path"] = format!("{parent}/{}", end + index).into();
        }
        let name = operation["op"].as_str().unwrap_or_default().to_owned();
        let in_object = parent_value.is_some_and(Value::is_object);
        if operation.get("value").is_none() {
            operation["value"] = Value::Null;
        }
        let operation = match serde_json::from_value(operation).map_err(|_| format!("Unexpected kind: {name}"))? {
            PatchOperation::Replace(replace) if in_object => {
                PatchOperation::Add(AddOperation { path: replace.path, value: replace.value })
            }
            PatchOperation::Test(test) if in_object && test.value.is_null() && document.pointer(&path).is_none() => {
                continue;
            }
            operation => operation,
        };
        if let PatchOperation::Copy(copy) = &operation {
            copied += document.pointer(copy.from.as_str()).map_or(0, |value| json::to_bytes(value).len());
            if copied > COPY_LIMIT {
                return Err(format!(
                    "the accumulated size increase of copy is {copied}, exceeding the limit {COPY_LIMIT}"
                ));
            }
        }
        json_patch::patch_unsafe(document, &[operation]).map_err(|_| match name.as_str() {
            "test" => format!("testing value {path} failed: test failed"),
            _ => format!("{name} operation does not apply: doc is missing path: {path:?}: missing value"),
        })?;
        // Moves and copies could otherwise nest a document deeper than anything may be read.
        if name != "remove" && path.matches('/').count() + document.pointer(&path).map_or(0, depth) > json::MAX_DEPTH {
            return Err("recursion limit exceeded".to_owned());
        }
    }
    Ok(())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
