//! Files of manifests, as software ships them and as users save them.
//!
//! A [`ManifestFile`] holds text, which is parsed only when its objects are needed. It takes what
//! kubectl takes: one JSON document or several YAML documents, any of which may be a `List`.

use serde::Serialize;
use serde_json::Value;

use crate::BoxError;

/// A named file of YAML or JSON manifests.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ManifestFile {
    /// The file's name, without a folder.
    pub name: String,
    /// What it holds.
    pub text: String,
}

impl ManifestFile {
    /// A file that holds `text`.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
        }
    }

    /// A file that holds one object.
    pub fn of(name: impl Into<String>, object: &impl Serialize) -> Result<Self, BoxError> {
        Ok(Self::new(name, serde_json::to_string(object)?))
    }

    /// Its objects, with empty documents left out and each `List` opened.
    pub fn objects(&self) -> Result<Vec<Value>, BoxError> {
        let text = self.text.trim_start_matches('\u{feff}');
        let documents: Vec<Value> = match serde_json::from_str(text) {
            Ok(json) => vec![json],
            Err(_) => {
                // Kubernetes reads YAML 1.1, in which a file mode such as `0644` is octal.
                let options = serde_saphyr::options! { legacy_octal_numbers: true };
                serde_saphyr::from_multiple_with_options(text, options)
                    .map_err(|error| format!("{}: {error}", self.name))?
            }
        };
        let mut objects = Vec::new();
        for mut document in documents.into_iter().filter(|document| !document.is_null()) {
            let is_list = document["kind"]
                .as_str()
                .is_some_and(|kind| kind.ends_with("List"));
            match document.get_mut("items") {
                Some(Value::Array(items)) if is_list => objects.append(items),
                _ => objects.push(document),
            }
        }
        match objects
            .iter()
            .position(|object| !object["kind"].is_string() || !object["apiVersion"].is_string())
        {
            Some(index) => Err(format!(
                "{}: object {} has no apiVersion or no kind",
                self.name,
                index + 1
            )
            .into()),
            None => Ok(objects),
        }
    }
}
