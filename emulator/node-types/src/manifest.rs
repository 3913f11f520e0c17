//! Reads documents that no API server has checked or defaulted.
//!
//! Go's decoder takes `null` as a field's zero value, where serde reports an error. So nulls are
//! removed before a document is parsed, and an error names the path of the field at fault.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// A field has the wrong shape.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ManifestError(String);

/// Reads a document in which `null` is the zero value.
///
/// `string_maps` names the fields that hold a map of strings, where `key:` with nothing after it
/// means the empty string.
pub fn read_as_go_does<T: DeserializeOwned>(
    document: &Value,
    string_maps: &[&str],
) -> Result<T, ManifestError> {
    let document = without_nulls(document, string_maps, false);
    serde_path_to_error::deserialize(document).map_err(|error| ManifestError(error.to_string()))
}

fn without_nulls(value: &Value, string_maps: &[&str], is_string_map: bool) -> Value {
    match value {
        Value::Array(items) => items
            .iter()
            .map(|item| without_nulls(item, string_maps, false))
            .collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter_map(|(key, value)| match value {
                // A selector can have the name of a string map, and its two fields are no strings.
                Value::Null
                    if is_string_map
                        && !matches!(key.as_str(), "matchLabels" | "matchExpressions") =>
                {
                    Some((key.clone(), Value::from("")))
                }
                Value::Null => None,
                _ => Some((
                    key.clone(),
                    without_nulls(value, string_maps, string_maps.contains(&key.as_str())),
                )),
            });
            Value::Object(kept.collect())
        }
        scalar => scalar.clone(),
    }
}
