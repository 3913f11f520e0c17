//! Reading objects that no API server has checked or defaulted.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// A field has the wrong shape.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ManifestError(String);

/// Fields that hold a map of strings, where `key:` with nothing after it means the empty string.
const STRING_MAPS: [&str; 7] = [
    "labels",
    "annotations",
    "matchLabels",
    "nodeSelector",
    "machineConfigLabel",
    "machineConfigLabels",
    "machineConfigPoolSelector",
];

/// Reads an object from a file as OpenShift's offline tools do: `null` is the zero value, and `spec` may be left out.
pub fn from_manifest<T: DeserializeOwned>(manifest: &Value) -> Result<T, ManifestError> {
    let mut manifest = without_nulls(manifest, false);
    if let Some(fields) = manifest.as_object_mut() {
        fields.entry("spec").or_insert_with(|| Value::Object(crate::Other::new()));
    }
    decode(manifest)
}

/// Reads a document that an object embeds without a schema.
pub(crate) fn from_embedded<T: DeserializeOwned>(document: &Value) -> Result<T, ManifestError> {
    decode(without_nulls(document, false))
}

fn decode<T: DeserializeOwned>(value: Value) -> Result<T, ManifestError> {
    serde_path_to_error::deserialize(value).map_err(|error| ManifestError(error.to_string()))
}

fn without_nulls(value: &Value, string_map: bool) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| without_nulls(item, false)).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter_map(|(key, value)| match value {
                Value::Null if string_map && !matches!(key.as_str(), "matchLabels" | "matchExpressions") => {
                    Some((key.clone(), Value::from("")))
                }
                Value::Null => None,
                _ => Some((key.clone(), without_nulls(value, STRING_MAPS.contains(&key.as_str())))),
            });
            Value::Object(kept.collect())
        }
        scalar => scalar.clone(),
    }
}
