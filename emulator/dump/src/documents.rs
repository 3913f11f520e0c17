//! Takes the objects out of YAML and JSON files, and keeps the newest version of each.
//!
//! A must-gather has many objects twice, singly and in a list, and from moments that are minutes
//! apart. Whatever has no `apiVersion`, `kind` and name is passed over in silence, as a dump is
//! full of other tools' output.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Error;

/// Deeper than any schema of a CRD, and shallower than what the JSON parser takes back.
const MAX_DEPTH: usize = 100;
/// What aliases may repeat in one file. kubectl writes none.
const MAX_REPEATED: usize = 250_000;
/// The objects that a cluster keeps from its install to its end, by group, kind and name. Two UIDs
/// for one of them show that a dump mixes two clusters.
const LIFELONG: [(&str, &str, &str); 2] = [
    ("", "Namespace", "kube-system"),
    ("config.openshift.io", "ClusterVersion", "version"),
];

/// Why a file is neither YAML nor JSON. It names the line and not the text there, which may be a
/// secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SyntaxError {
    #[error("invalid YAML at line {0}")]
    Yaml(u64),
    #[error("invalid JSON at line {0}")]
    Json(usize),
    #[error("it is nested too deeply, or its aliases repeat too much")]
    TooComplex,
}

/// What tells an object from the others.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    group: String,
    kind: String,
    namespace: String,
    name: String,
}

/// The objects so far.
#[derive(Default)]
pub(crate) struct Found {
    objects: BTreeMap<Identity, Value>,
    /// For each kind in [`LIFELONG`], the first file that had the object with each UID.
    lifelong: BTreeMap<String, BTreeMap<String, String>>,
}

impl Found {
    pub fn add_file(&mut self, name: &str, bytes: &[u8]) -> Result<(), SyntaxError> {
        // The decoder obeys a byte order mark, so it also reads the UTF-16 that PowerShell writes.
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        for document in parse(name, &text)? {
            self.add(name, document);
        }
        Ok(())
    }

    fn add(&mut self, file: &str, mut document: Value) {
        let item_kind = text(&document, "/kind")
            .strip_suffix("List")
            .map(str::to_owned);
        if let Some((kind, Value::Array(items))) =
            item_kind.zip(document.get_mut("items").map(Value::take))
        {
            for mut item in items {
                // The server leaves these out of the items of a typed list.
                if let Some(fields) = item.as_object_mut()
                    && !kind.is_empty()
                {
                    fields.entry("kind").or_insert_with(|| kind.as_str().into());
                    fields
                        .entry("apiVersion")
                        .or_insert_with(|| document["apiVersion"].clone());
                }
                self.add(file, item);
            }
        } else if let Value::Array(items) = document {
            items.into_iter().for_each(|item| self.add(file, item));
        } else if let Some(identity) = Identity::of(&document) {
            self.add_object(file, identity, document);
        }
    }

    fn add_object(&mut self, file: &str, identity: Identity, mut object: Value) {
        let uid = text(&object, "/metadata/uid");
        if !uid.is_empty() && LIFELONG.contains(&(&identity.group, &identity.kind, &identity.name))
        {
            let files = self.lifelong.entry(identity.kind.clone()).or_default();
            files
                .entry(uid.to_owned())
                .or_insert_with(|| file.to_owned());
        }
        if self
            .objects
            .get(&identity)
            .is_some_and(|known| version(known) >= version(&object))
        {
            return;
        }
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("managedFields");
        }
        self.objects.insert(identity, object);
    }

    pub fn finish(self) -> Result<Vec<Value>, Error> {
        for files in self.lifelong.into_values() {
            let mut files = files.into_values();
            if let Some(one) = files.next()
                && let Some(other) = files.next()
            {
                return Err(Error::TwoClusters(one, other));
            }
        }
        Ok(self.objects.into_values().collect())
    }
}

impl Identity {
    fn of(object: &Value) -> Option<Self> {
        let required = |pointer| Some(text(object, pointer)).filter(|text| !text.is_empty());
        let group = required("/apiVersion")?
            .split_once('/')
            .map_or("", |(group, _)| group);
        Some(Self {
            group: group.to_owned(),
            kind: required("/kind")?.to_owned(),
            namespace: text(object, "/metadata/namespace").to_owned(),
            name: required("/metadata/name")?.to_owned(),
        })
    }
}

/// Whether it has something that only a server gives.
pub(crate) fn is_from_a_cluster(object: &Value) -> bool {
    let has_status = object["status"]
        .as_object()
        .is_some_and(|status| !status.is_empty());
    has_status || object["kind"] == "Node" || !text(object, "/metadata/uid").is_empty()
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

/// The object's resource version. One that has none counts as the oldest.
fn version(object: &Value) -> u64 {
    text(object, "/metadata/resourceVersion")
        .parse()
        .unwrap_or_default()
}

fn parse(name: &str, text: &str) -> Result<Vec<Value>, SyntaxError> {
    // JSON is YAML too, but its own parser is many times faster, and takes one document after
    // another.
    let as_json = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect();
    match as_json {
        Ok(documents) => return Ok(documents),
        Err(error) if name.ends_with(".json") => return Err(SyntaxError::Json(error.line())),
        Err(_) => {}
    }
    let mut options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false, emit_comments: false };
    options.alias_limits.max_total_replayed_events = MAX_REPEATED;
    let budget = options.budget.get_or_insert_default();
    budget.max_depth = MAX_DEPTH;
    // The size of the file bounds these.
    budget.max_events = usize::MAX;
    budget.max_nodes = usize::MAX;
    budget.max_documents = usize::MAX;
    budget.max_total_scalar_bytes = text.len() * 2 + (1 << 20);
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        match error.location() {
            Some(location) if error.budget_breach().is_none() => SyntaxError::Yaml(location.line()),
            _ => SyntaxError::TooComplex,
        }
    })
}
