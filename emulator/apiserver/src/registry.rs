//! The resources that the server offers: the built-in ones, and those of established definitions.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

use crate::crd::{self, Definition};
use crate::json::Json;
use crate::kinds::{self, Rules};
use crate::schema::structural::Coercion;
use crate::schema::{Shape, builtin, normalize};
use crate::status::Subject;

/// A kind in one API version, with its schema.
pub(crate) struct Kind {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) api_version: String,
    pub(crate) name: String,
    pub(crate) schema: KindSchema,
    /// Objects that are stored under another id need converting before they are served as this kind.
    pub(crate) schema_id: u64,
}

pub(crate) enum KindSchema {
    Builtin(Shape),
    Custom(Box<crd::Version>),
}

pub(crate) fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}

pub(crate) fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

impl Kind {
    pub(crate) fn new(api_version: &str, name: &str, schema: KindSchema, schema_id: u64) -> Arc<Self> {
        let (group, version) = split_api_version(api_version);
        let [group, version, api_version, name] = [group, version, api_version, name].map(str::to_owned);
        Arc::new(Self { group, version, api_version, name, schema, schema_id })
    }

    pub(crate) fn shape(&self) -> &Shape {
        match &self.schema {
            KindSchema::Builtin(shape) => shape,
            KindSchema::Custom(version) => version.shape(),
        }
    }

    pub(crate) fn custom(&self) -> Option<&crd::Version> {
        if let KindSchema::Custom(version) = &self.schema { Some(version) } else { None }
    }

    /// Drops unknown fields, returning their paths, and fills in defaults.
    pub(crate) fn normalize(&self, value: &mut Value) -> Result<Vec<String>, String> {
        self.coerce(value, Coercion::Full)
    }

    /// As `normalize`, but a custom resource may get less.
    pub(crate) fn coerce(&self, value: &mut Value, coercion: Coercion) -> Result<Vec<String>, String> {
        match &self.schema {
            KindSchema::Builtin(shape) => normalize::with_defaults(shape, value),
            KindSchema::Custom(version) => version.coerce(value, coercion),
        }
    }

    /// An object without content, and without the kind's name.
    pub(crate) fn zero(&self) -> &Value {
        static CUSTOM: LazyLock<Value> = LazyLock::new(|| serde_json::json!({"metadata": {}}));
        if let KindSchema::Builtin(Shape::Named(named, _)) = &self.schema { named.zero() } else { &CUSTOM }
    }

    pub(crate) fn label(&self, value: &mut Value) {
        for (field, text) in [("apiVersion", &self.api_version), ("kind", &self.name)] {
            if value[field] != **text {
                value.set(field, &**text);
            }
        }
    }

    pub(crate) fn subject<'a>(&'a self, name: &'a str) -> Subject<'a> {
        Subject::new(&self.group, &self.name, name)
    }

    /// As Go prints a GroupVersionKind.
    pub(crate) fn gvk(&self) -> String {
        format!("{}/{}, Kind={}", self.group, self.version, self.name)
    }
}

pub(crate) struct Subresource {
    pub(crate) name: String,
    pub(crate) kind: Arc<Kind>,
    pub(crate) verbs: Vec<String>,
}

/// A resource in one API version.
pub(crate) struct Resource {
    pub(crate) kind: Arc<Kind>,
    pub(crate) plural: String,
    pub(crate) singular: String,
    pub(crate) list_kind: String,
    pub(crate) namespaced: bool,
    pub(crate) verbs: Vec<String>,
    pub(crate) short_names: Vec<String>,
    pub(crate) categories: Vec<String>,
    pub(crate) storage_version_hash: String,
    pub(crate) subresources: Vec<Subresource>,
    /// Its name in the store, which all its versions share.
    pub(crate) collection: String,
    pub(crate) rules: Rules,
    pub(crate) definition: Option<Arc<Definition>>,
}

impl Resource {
    pub(crate) fn subresource(&self, name: &str) -> Option<&Subresource> {
        self.subresources.iter().find(|subresource| subresource.name == name)
    }

    pub(crate) fn subject<'a>(&'a self, name: &'a str) -> Subject<'a> {
        Subject::new(&self.kind.group, &self.plural, name)
    }

    pub(crate) fn is_discoverable(&self) -> bool {
        self.definition.as_ref().is_none_or(|definition| definition.is_established)
    }

    pub(crate) fn storage_kind(&self) -> &Kind {
        match &self.definition {
            Some(definition) => &definition.storage,
            None if self.kind.schema_id == 0 => &self.kind,
            None => &stored_as(&self.collection).kind,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line {
    group_version: String,
    name: String,
    singular_name: String,
    kind: String,
    group: String,
    version: String,
    r#type: Option<String>,
    namespaced: bool,
    verbs: Vec<String>,
    short_names: Vec<String>,
    categories: Vec<String>,
    storage_version_hash: String,
}

/// In the order of discovery.
pub(crate) static BUILTIN: LazyLock<Vec<Arc<Resource>>> = LazyLock::new(|| {
    let mut resources: Vec<Resource> = Vec::new();
    for line in include_str!("../generated/resources.jsonl").lines() {
        let line: Line = serde_json::from_str(line).expect("the generated table is well formed");
        let (plural, subresource) = line.name.split_once('/').unwrap_or((&line.name, ""));
        let (collection, schema_id) = match (line.group_version.as_str(), plural) {
            ("events.k8s.io/v1", _) => ("events".to_owned(), 1),
            (group_version, _) => {
                let collection = Subject::new(split_api_version(group_version).0, plural, "").qualified();
                (collection, u64::from(group_version == "autoscaling/v1"))
            }
        };
        let own_version = Some(api_version(&line.group, &line.version)).filter(|_| !line.version.is_empty());
        let schema = KindSchema::Builtin(line.r#type.as_deref().map_or(Shape::Any, builtin::shape));
        let kind = Kind::new(own_version.as_ref().unwrap_or(&line.group_version), &line.kind, schema, schema_id);
        match resources.last_mut().filter(|_| !subresource.is_empty()) {
            Some(parent) => {
                parent.subresources.push(Subresource { name: subresource.to_owned(), kind, verbs: line.verbs })
            }
            None => resources.push(Resource {
                rules: kinds::rules(&kind.api_version, &kind.name),
                list_kind: format!("{}List", line.kind),
                plural: plural.to_owned(),
                singular: line.singular_name,
                namespaced: line.namespaced,
                verbs: line.verbs,
                short_names: line.short_names,
                categories: line.categories,
                storage_version_hash: line.storage_version_hash,
                subresources: Vec::new(),
                definition: None,
                kind,
                collection,
            }),
        }
    }
    resources.into_iter().map(Arc::new).collect()
});

/// The built-in resource that a collection is stored as.
pub(crate) fn stored_as(collection: &str) -> &'static Arc<Resource> {
    let found = BUILTIN.iter().find(|resource| resource.collection == collection && resource.kind.schema_id == 0);
    found.unwrap_or_else(|| panic!("{collection} is not built in"))
}

#[derive(Default)]
pub(crate) struct Registry {
    /// The served versions of each established definition, by its name.
    pub(crate) custom: BTreeMap<String, Vec<Arc<Resource>>>,
    pub(crate) last_schema_id: u64,
}

impl Registry {
    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Resource>> {
        BUILTIN.iter().chain(self.custom.values().flatten())
    }

    pub(crate) fn find(&self, group: &str, version: &str, plural: &str) -> Option<Arc<Resource>> {
        let is_it = |resource: &&Arc<Resource>| {
            resource.plural == plural && resource.kind.version == version && resource.kind.group == group
        };
        BUILTIN
            .iter()
            .find(is_it)
            .or_else(|| self.custom.get(&[plural, ".", group].concat())?.iter().find(is_it))
            .cloned()
    }

    pub(crate) fn by_kind(&self, api_version: &str, kind: &str) -> Option<Arc<Resource>> {
        self.all().find(|resource| resource.kind.name == kind && resource.kind.api_version == api_version).cloned()
    }
}
