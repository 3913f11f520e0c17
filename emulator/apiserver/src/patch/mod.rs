//! JSON patches, and the `strategic` merge patches of built-in kinds.
//!
//! The `json_patch` crate applies each operation, after this module has allowed for the ways in
//! which Kubernetes departs from RFC 6902. Merge patches come straight from that crate.
//!
//! Upstream: `gopkg.in/evanphx/json-patch.v4/patch.go`.

pub(crate) mod strategic;

use json_patch::{AddOperation, PatchOperation};
use serde_json::Value;

use crate::json::{self, Json};
use crate::registry::{BUILTIN, split_api_version};
use crate::schema::Shape;

/// How far `copy` may grow a document, so that a short patch cannot fill the memory.
const COPY_LIMIT: usize = 3 << 20;

/// Why a patch cannot be applied, in the server's words.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PatchError {
    /// An operation has no `path`.
    #[error("operation missing path field")]
    NoPath,
    /// An operation has an unknown name, or lacks what that name calls for.
    #[error("Unexpected kind: {0}")]
    UnknownOperation(String),
    /// The copies add too many bytes.
    #[error("the accumulated size increase of copy is {0}, exceeding the limit {COPY_LIMIT}")]
    TooMuchCopied(usize),
    /// The `test` of this path does not hold.
    #[error("testing value {0} failed: test failed")]
    TestFailed(String),
    /// The document does not have an operation's path.
    #[error("{operation} operation does not apply: doc is missing path: {path:?}: missing value")]
    MissingPath {
        /// Such as `remove`.
        operation: String,
        /// A JSON pointer.
        path: String,
    },
    /// The result would be nested too deeply.
    #[error("recursion limit exceeded")]
    TooDeep,
    /// A strategic merge patch is malformed. This holds the message of the server's Status.
    #[error("{0}")]
    Strategic(String),
}

/// Patches a manifest without a server: a list is a JSON patch, and a map a strategic merge patch.
///
/// Only the lists of built-in kinds have merge keys, so a custom kind's are replaced.
pub fn patch_manifest(manifest: &mut Value, patch: &Value) -> Result<(), PatchError> {
    if let Value::Array(operations) = patch {
        return apply_operations(manifest, operations);
    }
    let (group, version) = split_api_version(manifest["apiVersion"].as_str().unwrap_or_default());
    let mut kinds = BUILTIN.iter().map(|resource| &resource.kind);
    let kind = kinds.find(|kind| {
        kind.group == group && kind.version == version && manifest["kind"] == *kind.name
    });
    let shape = kind.map_or(&Shape::Any, |kind| kind.shape());
    strategic::apply(shape, manifest, patch).map_err(|error| PatchError::Strategic(error.message))
}

/// Applies RFC 6902 operations with the liberties that Kubernetes takes: `replace` may add a key,
/// a missing field tests equal to null, and a negative index counts from the end.
pub(crate) fn apply_operations(
    document: &mut Value,
    operations: &[Value],
) -> Result<(), PatchError> {
    let mut copied = 0;
    for operation in operations {
        let path = operation["path"].as_str().ok_or(PatchError::NoPath)?;
        let name = operation.text("op");
        let Some(operation) = to_standard(document, operation, path)? else {
            continue;
        };
        if let PatchOperation::Copy(copy) = &operation {
            copied += document
                .pointer(copy.from.as_str())
                .map_or(0, |value| json::to_bytes(value).len());
            if copied > COPY_LIMIT {
                return Err(PatchError::TooMuchCopied(copied));
            }
        }
        json_patch::patch_unsafe(document, &[operation]).map_err(|_| match name {
            "test" => PatchError::TestFailed(path.to_owned()),
            _ => PatchError::MissingPath {
                operation: name.to_owned(),
                path: path.to_owned(),
            },
        })?;
        // Moves and copies could otherwise nest a document deeper than anything may be read.
        if name != "remove"
            && path.matches('/').count() + document.pointer(path).map_or(0, depth) > json::MAX_DEPTH
        {
            return Err(PatchError::TooDeep);
        }
    }
    Ok(())
}

/// The operation that does by RFC 6902 what `sent` does in Kubernetes. It is `None` for a test that
/// is known to hold.
fn to_standard(
    document: &Value,
    sent: &Value,
    path: &str,
) -> Result<Option<PatchOperation>, PatchError> {
    let mut operation = sent.clone();
    let (parent, last) = path.rsplit_once('/').unwrap_or_default();
    let parent_value = document.pointer(parent);
    if let (Some(Value::Array(items)), Ok(index @ ..0)) = (parent_value, last.parse::<i64>()) {
        let end = items.len() as i64 + i64::from(operation["op"] == "add");
        operation["path"] = format!("{parent}/{}", end + index).into();
    }
    if operation.get("value").is_none() {
        operation["value"] = Value::Null;
    }
    let operation = serde_json::from_value(operation)
        .map_err(|_| PatchError::UnknownOperation(sent.text("op").to_owned()))?;
    let in_object = parent_value.is_some_and(Value::is_object);
    Ok(match operation {
        PatchOperation::Replace(replace) if in_object => Some(PatchOperation::Add(AddOperation {
            path: replace.path,
            value: replace.value,
        })),
        PatchOperation::Test(test)
            if in_object && test.value.is_null() && document.pointer(path).is_none() =>
        {
            None
        }
        operation => Some(operation),
    })
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
