//! Finds, without a server, the fields of a manifest for which the API server would refuse it.
//!
//! It looks for what a schema alone shows: unknown fields, values of the wrong type, and words that
//! are no choice. It also reads names and labels, where a template's placeholders are often left. A
//! missing field is no misfit, as `apply` may send only a part of an object.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{ServedKind, fields::choices, schema::Field};
use crate::input::{Diagnostic, Manifest, Node, is_deferred};

static SUBDOMAIN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$").expect("a valid pattern"));
static LABEL_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^([A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?)?$").expect("a valid pattern")
});

/// Every misfit of `manifest`, which is an object of `resource`.
pub(crate) fn misfits(manifest: &Manifest, resource: &Arc<ServedKind>) -> Vec<Diagnostic> {
    let resource = resource.in_version(manifest.version());
    let mut found = bad_names(manifest, &resource);
    Field::root(&resource).find_misfits(&manifest.object, &manifest.written, &mut found);
    found
}

fn bad_names(manifest: &Manifest, resource: &ServedKind) -> Vec<Diagnostic> {
    let written = manifest.written.near("metadata");
    let mut found = Vec::new();
    let mut check = |text: &str, rule: &Regex, what: &str, node: &Node| {
        if !text.is_empty() && !is_deferred(text) && !rule.is_match(text) {
            found.push(node.error(format!("`{text}` is not a valid {what}")));
        }
    };
    // Several built-in kinds have rules of their own for names.
    if resource.is_custom() {
        check(
            manifest.field("/metadata/name"),
            &SUBDOMAIN,
            "name",
            written.near("name"),
        );
    }
    if resource.namespaced {
        check(
            manifest.field("/metadata/namespace"),
            &SUBDOMAIN,
            "namespace",
            written.near("namespace"),
        );
    }
    for (key, value) in manifest.object["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten()
    {
        check(
            value.as_str().unwrap_or_default(),
            &LABEL_VALUE,
            "label value",
            written.near("labels").near(key),
        );
    }
    found
}

impl Field<'_> {
    /// `written` is the place of `value`, or the nearest one.
    fn find_misfits(&self, value: &Value, written: &Node, found: &mut Vec<Diagnostic>) {
        if let Some(misfit) = self.wrong_value(value) {
            found.push(misfit.at(&written.place));
            return;
        }
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.element()
                .find_misfits(item, written.items().get(index).unwrap_or(written), found);
        }
        for (key, inner) in value.as_object().into_iter().flatten() {
            match self.child(key) {
                Ok(child) => child.find_misfits(inner, written.near(key), found),
                Err(_)
                    if self.keeps_unknown_fields()
                        || self.schema["x-kubernetes-embedded-resource"] == true => {}
                Err(unknown) => found.push(Diagnostic {
                    help: unknown.help,
                    ..written.key_error(key, unknown.message)
                }),
            }
        }
    }

    fn wrong_value(&self, value: &Value) -> Option<Diagnostic> {
        let path = &self.path;
        let kind = self.kind;
        if value.is_null() || value.as_str().is_some_and(is_deferred) {
            return None;
        }
        let (fits, wanted) = match self.schema["type"].as_str() {
            _ if self.schema["format"] == "int-or-string" => return None,
            Some("array") => (value.is_array(), "a list"),
            Some("boolean") => (value.is_boolean(), "true or false, without quotes"),
            Some("integer" | "number") => (value.is_number(), "a number"),
            Some("object") => (value.is_object(), "a map"),
            Some("string") => (value.is_string(), "text"),
            _ => return None,
        };
        if !fits {
            return Some(Diagnostic::new(format!(
                "`{path}` of a {kind} must be {wanted}"
            )));
        }
        // Empty text stands for a field that is left out.
        let word = value.as_str().filter(|word| !word.is_empty())?;
        let allowed = choices(self.schema).filter(|allowed| !allowed.contains(&word))?;
        Some(
            Diagnostic::new(format!("`{path}` of a {kind} cannot be `{word}`"))
                .suggest(word, allowed),
        )
    }
}
