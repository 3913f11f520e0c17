//! The ways to spoil an object.
//!
//! They come from the real server's OpenAPI schemas, so fields that a sample leaves out are tried
//! too. Each is one operation of a JSON patch. Most edits keep to the field's type, since a wrong
//! type is refused before validation. Many edits leave the object valid. Those compare defaults and
//! warnings, and on an update they find the immutable fields.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, Result};
use kubestage_sim::resource::Resource;
use serde::Deserialize;
use serde_json::{Value, json};

use super::server::{Server, StoredKind};

/// The fields that the server sets or routes by. The recorded cases cover these.
const LEFT_ALONE: [&str; 12] = [
    "/apiVersion",
    "/kind",
    "/metadata/creationTimestamp",
    "/metadata/deletionGracePeriodSeconds",
    "/metadata/deletionTimestamp",
    "/metadata/generateName",
    "/metadata/generation",
    "/metadata/managedFields",
    "/metadata/namespace",
    "/metadata/resourceVersion",
    "/metadata/selfLink",
    "/metadata/uid",
];

/// One change to an object.
pub struct Edit {
    pub pointer: String,
    change: Change,
}

enum Change {
    Nothing,
    Remove,
    Replace(Value),
    Add(Value),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    r#type: String,
    format: String,
    r#enum: Vec<Value>,
    properties: BTreeMap<String, Schema>,
    additional_properties: Option<Box<Schema>>,
    items: Option<Box<Schema>>,
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<Schema>,
    one_of: Vec<Schema>,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<GroupVersionKind>,
}

#[derive(Deserialize)]
struct GroupVersionKind {
    group: String,
    version: String,
    kind: String,
}

#[derive(Default)]
pub struct Schemas {
    loaded: BTreeSet<String>,
    by_name: BTreeMap<String, Schema>,
}

impl Edit {
    pub fn none() -> Self {
        Self {
            pointer: String::new(),
            change: Change::Nothing,
        }
    }

    pub fn to_patch(&self) -> Value {
        match &self.change {
            Change::Nothing => json!([]),
            Change::Remove => json!([{"op": "remove", "path": self.pointer}]),
            Change::Replace(value) => {
                json!([{"op": "replace", "path": self.pointer, "value": value}])
            }
            Change::Add(value) => json!([{"op": "add", "path": self.pointer, "value": value}]),
        }
    }

    pub fn applied_to(&self, mut object: Value) -> Result<Value> {
        let patch: json_patch::Patch = serde_json::from_value(self.to_patch())?;
        json_patch::patch(&mut object, &patch).with_context(|| format!("cannot apply {self}"))?;
        Ok(object)
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.change {
            Change::Nothing => f.write_str("unchanged"),
            Change::Remove => write!(f, "{} removed", self.pointer),
            Change::Replace(value) | Change::Add(value) => {
                write!(f, "{} = {:.60}", self.pointer, value.to_string())
            }
        }
    }
}

impl Schemas {
    /// Fetches the schemas of a kind's API group, unless they are here already.
    pub async fn load(&mut self, server: &Server, kind: &StoredKind) -> Result<()> {
        #[derive(Deserialize)]
        struct Document {
            components: Components,
        }
        #[derive(Deserialize)]
        struct Components {
            schemas: BTreeMap<String, Schema>,
        }
        let path = Resource::discovery(&kind.api_version);
        let is_new = self.loaded.insert(path.clone());
        if is_new {
            let text = server.get(&format!("/openapi/v3{path}")).await?;
            self.by_name
                .extend(serde_json::from_str::<Document>(&text)?.components.schemas);
        }
        Ok(())
    }

    pub fn edits(&self, kind: &StoredKind, object: &Value) -> Vec<Edit> {
        let is_its = |gvk: &GroupVersionKind| {
            let api_version = format!("{}/{}", gvk.group, gvk.version);
            gvk.kind == kind.name && api_version.trim_start_matches('/') == kind.api_version
        };
        let mut edits = Vec::new();
        if let Some(schema) = self
            .by_name
            .values()
            .find(|schema| schema.kinds.iter().any(is_its))
        {
            self.spoil_parts(schema, object, "", &mut edits);
        }
        edits
    }

    fn resolve<'a>(&'a self, schema: &'a Schema) -> &'a Schema {
        let reference = schema.all_of.first().unwrap_or(schema).reference.as_deref();
        let name = reference.and_then(|reference| reference.rsplit('/').next());
        name.and_then(|name| self.by_name.get(name))
            .unwrap_or(schema)
    }

    /// Adds the edits of a value that is there: it can be removed, set to null, or replaced with
    /// another.
    fn spoil(&self, schema: &Schema, value: &Value, pointer: &str, edits: &mut Vec<Edit>) {
        let edit = |change| Edit {
            pointer: pointer.to_owned(),
            change,
        };
        edits.push(edit(Change::Remove));
        let mut others = self.odd_values(schema);
        others.push(Value::Null);
        others.push(of_another_type(value));
        // Times, quantities and bytes are strings too, but have a type of their own.
        if schema.r#type == "string" && schema.format.is_empty() {
            others.extend(near_misses(value));
        }
        let others = others.into_iter().filter(|other| other != value);
        edits.extend(others.map(|other| edit(Change::Replace(other))));
        self.spoil_parts(self.resolve(schema), value, pointer, edits);
    }

    fn spoil_parts(&self, schema: &Schema, value: &Value, pointer: &str, edits: &mut Vec<Edit>) {
        // A JSON pointer escapes `~` and `/` in a key, and `-` names the end of a list.
        let below = |key: &str| format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
        if let Some(item_schema) = &schema.items
            && let Value::Array(items) = value
        {
            for (index, item) in items.iter().enumerate() {
                edits.push(Edit {
                    pointer: below("-"),
                    change: Change::Add(item.clone()),
                });
                self.spoil(item_schema, item, &below(&index.to_string()), edits);
            }
        }
        let Value::Object(map) = value else { return };
        if let Some(entry_schema) = &schema.additional_properties {
            for (key, entry) in map {
                self.spoil(entry_schema, entry, &below(key), edits);
            }
            for (key, entry) in ["other", "Not a key!", "example.com/key"]
                .into_iter()
                .zip(map.values().cycle())
            {
                edits.push(Edit {
                    pointer: below(key),
                    change: Change::Add(entry.clone()),
                });
            }
        }
        for (key, property) in &schema.properties {
            let pointer = below(key);
            match map.get(key) {
                _ if LEFT_ALONE.contains(&pointer.as_str()) => {}
                Some(part) => self.spoil(property, part, &pointer, edits),
                None => {
                    let added = self.odd_values(property).into_iter().map(Change::Add);
                    edits.extend(added.map(|change| Edit {
                        pointer: pointer.clone(),
                        change,
                    }));
                }
            }
        }
    }

    /// Values of the right type, most of which are wrong somewhere.
    fn odd_values(&self, schema: &Schema) -> Vec<Value> {
        let named_values = schema.r#enum.iter().cloned();
        let schema = self.resolve(schema);
        let odd = match (schema.r#type.as_str(), schema.format.as_str()) {
            (_, "int-or-string") => json!([0, -1, 70000, "", "other", "150%"]),
            (_, "date-time") => json!(["2001-02-03T04:05:06.000000Z"]),
            (_, "byte") => json!(["", "b3RoZXI="]),
            ("string", _) if !schema.r#enum.is_empty() => json!(["", "other"]),
            ("string", _) => json!(["", "other", "../Not valid!"]),
            ("integer", _) => json!([0, -1, 1, 2_000_000_000]),
            ("number", _) => json!([0, -1.5]),
            ("boolean", _) => json!([true, false]),
            ("object", _) => json!([{}]),
            ("array", _) => {
                let items = schema.items.iter().flat_map(|item| self.odd_values(item));
                items.map(|item| json!([item])).collect()
            }
            // Only a quantity is either a string or a number.
            _ if !schema.one_of.is_empty() => json!(["0", "-1", "1500m", "3Ti"]),
            _ => json!([]),
        };
        named_values
            .chain(odd.as_array().into_iter().flatten().cloned())
            .collect()
    }
}

/// What a missing or a surplus pair of quotes, or a wrong indentation, makes of a value in YAML.
fn of_another_type(value: &Value) -> Value {
    match value {
        Value::String(_) => json!(true),
        Value::Array(_) => json!({}),
        Value::Object(_) => json!([]),
        _ => value.to_string().into(),
    }
}

/// Typing mistakes in a name, path or address that was right.
fn near_misses(value: &Value) -> Vec<Value> {
    let Some(text) = value.as_str().filter(|text| !text.is_empty()) else {
        return Vec::new();
    };
    let too_long = text.repeat(260 / text.len() + 1);
    [
        text.to_uppercase(),
        format!("{text}."),
        format!("/{text}"),
        too_long,
    ]
    .map(Value::from)
    .to_vec()
}
