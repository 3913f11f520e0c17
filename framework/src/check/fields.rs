//! Refuses a check on a field that its kind cannot have, which in `never` or `absent` would pass for ever.

use std::sync::LazyLock;

use serde_json::Value;

use super::{Check, Resource, Selection, Test, catalog::Shape};
use crate::{
    input::{Data, Diagnostic, Node, nearest},
    scenario::is_deferred,
};

const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";

static DEFINITIONS: LazyLock<Value> = LazyLock::new(kubestage_apiserver::builtin_definitions);

impl Check {
    pub(crate) fn validate(&self, resource: &Resource) -> Result<(), Diagnostic> {
        self.selection.validate(resource)?;
        self.test.as_ref().map_or(Ok(()), |test| test.validate(resource))
    }
}

impl Selection {
    pub(crate) fn validate(&self, resource: &Resource) -> Result<(), Diagnostic> {
        if self.name.as_deref() == Some("") {
            return Err(self.node.near("resource").error("the name after `/` is empty"));
        }
        self.filter.as_ref().map_or(Ok(()), |filter| filter.validate(resource))
    }
}

impl Test {
    fn validate(&self, resource: &Resource) -> Result<(), Diagnostic> {
        if self.log.is_some() && !resource.has_logs() {
            return Err(self.node.key_error("log", "only pods, hosts and the install have a log"));
        }
        let own;
        let root = Field::new(
            &resource.kind,
            String::new(),
            match &resource.shape {
                Shape::Builtin => builtin_schema(resource),
                Shape::Custom(schema) => schema,
                Shape::Own(schema) => {
                    own = schema();
                    &own
                }
            },
        );
        let root = Field { has_object_meta: !resource.is_read_only(), ..root };
        if let Some(pattern) = self.node.get("matches") {
            root.fits(pattern)?;
        }
        if self.node.get("conditions").is_some() && root.descend(["status", "conditions"]).is_err() {
            return Err(self.node.key_error("conditions", format!("a {} has no conditions", resource.kind)));
        }
        for path in self.cel.iter().flat_map(|(_, expression)| expression.paths("object")) {
            root.descend(path.iter().map(String::as_str)).map_err(|error| error.at(&self.node.near("cel").place))?;
        }
        Ok(())
    }
}

fn builtin_schema(resource: &Resource) -> &'static Value {
    let is_it = |kind: &Value| {
        kind["kind"] == *resource.kind
            && kind["group"] == *resource.id.group
            && kind["version"] == *resource.versions[0]
    };
    let mut schemas = DEFINITIONS.as_object().into_iter().flat_map(|definitions| definitions.values());
    let found = schemas
        .find(|schema| schema["x-kubernetes-group-version-kind"].as_array().is_some_and(|it| it.iter().any(is_it)));
    found.unwrap_or(&Value::Null)
}

/// The words that a schema allows, if it lists them.
fn choices(schema: &Value) -> Option<Vec<&str>> {
    match (schema["enum"].as_array(), schema["oneOf"].as_array()) {
        (Some(words), _) => words.iter().filter(|word| !word.is_null()).map(Value::as_str).collect(),
        (_, Some(alternatives)) => alternatives.iter().map(|alternative| alternative["const"].as_str()).collect(),
        _ => None,
    }
}

/// A field of a kind, with its schema. A null schema allows anything.
#[derive(Clone)]
struct Field<'a> {
    kind: &'a str,
    path: String,
    schema: &'a Value,
    /// A CRD's schema leaves out what every object has.
    has_object_meta: bool,
}

impl<'a> Field<'a> {
    fn new(kind: &'a str, path: String, mut schema: &'a Value) -> Self {
        loop {
            schema = match (schema["$ref"].as_str(), schema["allOf"].as_array().map(Vec::as_slice)) {
                (Some(reference), _) => &DEFINITIONS[reference.rsplit('/').next().unwrap_or_default()],
                (_, Some([only])) if schema.get("properties").is_none() => only,
                _ => return Self { kind, path, schema, has_object_meta: false },
            };
        }
    }

    fn is(&self, type_name: &str) -> bool {
        let types = &self.schema["type"];
        types == type_name || types.as_array().is_some_and(|types| types.iter().any(|its| its == type_name))
    }

    fn is_scalar(&self) -> bool {
        ["string", "integer", "number", "boolean"].iter().any(|name| self.is(name))
    }

    fn element(&self) -> Self {
        Self::new(self.kind, format!("{}[]", self.path), &self.schema["items"])
    }

    fn child(&self, key: &str) -> Result<Self, Diagnostic> {
        let path = if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) };
        let properties = self.schema["properties"].as_object();
        let known = || properties.into_iter().flat_map(|properties| properties.keys().map(String::as_str));
        let additional = &self.schema["additionalProperties"];
        // Where unknown fields are kept, any could exist, but one that is all but a known one is a slip.
        let open = (self.schema["x-kubernetes-preserve-unknown-fields"] == true || *additional == true)
            && nearest(key, known()).is_none_or(|near| {
                strsim::osa_distance(&near.to_lowercase(), &key.to_lowercase()) > 1 + key.len() / 12
            });
        let schema = match properties.and_then(|properties| properties.get(key)) {
            _ if self.has_object_meta && key == "metadata" => &DEFINITIONS[OBJECT_META],
            Some(schema) => schema,
            None if additional.is_object() => additional,
            None if self.has_object_meta && ["apiVersion", "kind"].contains(&key) => &Value::Null,
            None if open || is_deferred(key) || (properties.is_none() && !self.is_scalar()) => &Value::Null,
            None => return Err(Diagnostic::new(format!("a {} has no field `{path}`", self.kind)).suggest(key, known())),
        };
        Ok(Self::new(self.kind, path, schema))
    }

    /// Follows field names, through any lists between them.
    fn descend<'k>(&self, keys: impl IntoIterator<Item = &'k str>) -> Result<Self, Diagnostic> {
        keys.into_iter()
            .try_fold(self.clone(), |field, key| if field.is("array") { field.element() } else { field }.child(key))
    }

    fn fits(&self, pattern: &Node) -> Result<(), Diagnostic> {
        let is_regex = pattern.pairs().len() == 1 && pattern.get("regex").is_some_and(|regex| regex.text().is_some());
        let shape = match () {
            () if self.is("array") => "a list",
            () if self.is("object") => "a map",
            () if self.is_scalar() => "a single value",
            () => "",
        };
        let written = match &pattern.data {
            Data::Null => return Ok(()),
            Data::Text(text) if is_deferred(text) => return Ok(()),
            Data::List(_) => "a list",
            Data::Map(_) if !is_regex => "a map",
            _ => "a single value",
        };
        if !shape.is_empty() && shape != written {
            return Err(pattern
                .error(format!("`{}` of a {} is {shape}, so {written} can never match it", self.path, self.kind)));
        }
        if let (Some(text), Some(allowed)) = (pattern.text(), choices(self.schema))
            && !allowed.contains(&text)
            && !pattern.to_value().is_boolean()
        {
            return Err(pattern
                .error(format!("`{}` of a {} is never `{text}`", self.path, self.kind))
                .suggest(text, allowed));
        }
        pattern.items().iter().try_for_each(|item| self.element().fits(item))?;
        pattern
            .pairs()
            .iter()
            .filter(|_| !is_regex)
            .try_for_each(|(key, value)| self.child(&key.to_text()).map_err(|error| error.at(&key.place))?.fits(value))
    }
}
