//! Tables of keys, for the maps of a scenario that are read key by key.
//!
//! Steps and checks keep the nodes that they are compiled from, so that a failure can point at its
//! line. They are not read by serde, which would lose those. A table of [`Key`]s then gives what a
//! derived type would have: an error for an unknown key, and the JSON Schema that editors use.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Map;

use super::{Diagnostic, Node};

/// One key that a map may have.
#[derive(Clone, Copy)]
pub(crate) struct Key {
    pub(crate) name: &'static str,
    /// What editors show for it.
    help: &'static str,
    schema: fn(&mut SchemaGenerator) -> Schema,
}

impl Key {
    /// A key whose value has the schema of `T`.
    pub(crate) const fn of<T: JsonSchema>(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            schema: SchemaGenerator::subschema_for::<Option<T>>,
        }
    }

    /// The schema of a map that has no other keys than these.
    pub(crate) fn object_schema(
        description: &str,
        keys: &[Self],
        generator: &mut SchemaGenerator,
    ) -> Schema {
        let mut properties = Map::new();
        for key in keys {
            let mut schema = (key.schema)(generator);
            schema.insert("description".to_owned(), key.help.into());
            properties.insert(key.name.to_owned(), schema.into());
        }
        json_schema!({"description": description, "type": "object", "properties": properties, "additionalProperties": false})
    }
}

impl Node {
    /// Refuses a node that is no map, or that has another key than these.
    pub(crate) fn check_keys(&self, keys: &[Key]) -> Result<(), Diagnostic> {
        let known = || keys.iter().map(|key| key.name);
        for (key, _) in self.map()? {
            let name = key.to_text();
            if !known().any(|its| its == name) {
                return Err(key
                    .error(format!("unknown key `{name}`"))
                    .suggest(&name, known()));
            }
        }
        Ok(())
    }
}

/// Declares a type that exists only to have a JSON Schema, under its own name. The closure makes
/// the schema.
macro_rules! schema_only {
    ($name:ident, $schema:expr) => {
        pub(crate) struct $name;

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                let schema: fn(&mut schemars::SchemaGenerator) -> schemars::Schema = $schema;
                schema(generator)
            }
        }
    };
}

pub(crate) use schema_only;
