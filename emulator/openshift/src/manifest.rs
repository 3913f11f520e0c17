//! Reads objects that no API server has checked or defaulted.
//!
//! The installer's renders get their objects from files, and an Ignition config is embedded without
//! a schema. People write `null` and leave `spec` out in those, which Go's decoder accepts and
//! serde would not.

use kubestage_node_types::{ManifestError, read_as_go_does};
use serde::de::DeserializeOwned;
use serde_json::Value;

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

/// Reads an object from a file as OpenShift's offline tools do: `null` is the zero value, and
/// `spec` may be left out.
pub fn from_manifest<T: DeserializeOwned>(manifest: &Value) -> Result<T, ManifestError> {
    let mut manifest = manifest.clone();
    if manifest.is_object() && manifest["spec"].is_null() {
        manifest["spec"] = Value::Object(crate::Other::new());
    }
    from_embedded(&manifest)
}

/// Reads a document that an object embeds without a schema.
pub(crate) fn from_embedded<T: DeserializeOwned>(document: &Value) -> Result<T, ManifestError> {
    read_as_go_does(document, &STRING_MAPS)
}
