//! The resources that the server offers: the built-in ones, and those of established definitions.
//!
//! A [`ServedResource`] is one resource in one version, and its [`Kind`] holds the schema. The
//! built-in ones are read once from a generated table of a real server's discovery, and every
//! server shares them. Each server's [`Registry`] adds the custom ones, which `crd` keeps up to
//! date.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

use crate::json::Json;
use crate::schema::custom::CustomVersion;
use crate::schema::structural::Coercion;
use crate::schema::{DecodeError, Shape, builtin, normalize};
use crate::status::Subject;

/// A kind in one API version, with its schema.
pub(crate) struct Kind {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) api_version: String,
    pub(crate) name: String,
    pub(crate) schema: KindSchema,
    /// Objects that are stored under another id need converting before they are served as this
    /// kind.
    pub(crate) schema_id: u64,
}

pub(crate) enum KindSchema {
    Builtin(Shape),
    Custom(Box<CustomVersion>),
}

pub(crate) fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() {
        version.to_owned()
    } else {
        format!("{group}/{version}")
    }
}

pub(crate) fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

impl Kind {
    pub(crate) fn new(
        api_version: &str,
        name: &str,
        schema: KindSchema,
        schema_id: u64,
    ) -> Arc<Self> {
        let (group, version) = split_api_version(api_version);
        let [group, version, api_version, name] =
            [group, version, api_version, name].map(str::to_owned);
        Arc::new(Self {
            group,
            version,
            api_version,
            name,
            schema,
            schema_id,
        })
    }

    pub(crate) fn shape(&self) -> &Shape {
        match &self.schema {
            KindSchema::Builtin(shape) => shape,
            KindSchema::Custom(version) => version.shape(),
        }
    }

    pub(crate) fn custom(&self) -> Option<&CustomVersion> {
        if let KindSchema::Custom(version) = &self.schema {
            Some(version)
        } else {
            None
        }
    }

    /// Drops unknown fields, returning their paths, and fills in defaults.
    pub(crate) fn normalize(&self, value: &mut Value) -> Result<Vec<String>, DecodeError> {
        self.coerce(value, Coercion::Full)
    }

    /// As `normalize`, but `coercion` says how much of that is done to a custom resource.
    pub(crate) fn coerce(
        &self,
        value: &mut Value,
        coercion: Coercion,
    ) -> Result<Vec<String>, DecodeError> {
        match &self.schema {
            KindSchema::Builtin(shape) => normalize::with_defaults(shape, value),
            KindSchema::Custom(version) => version.coerce(value, coercion),
        }
    }

    /// An object without content, and without the kind's name.
    pub(crate) fn zero(&self) -> &Value {
        static CUSTOM: LazyLock<Value> = LazyLock::new(|| serde_json::json!({"metadata": {}}));
        if let KindSchema::Builtin(Shape::Named(named, _)) = &self.schema {
            named.zero()
        } else {
            &CUSTOM
        }
    }

    /// Sets the `apiVersion` and `kind` of `value` to those of this kind.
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

/// A resource in one API version: what discovery says about it, and where its objects are stored.
pub(crate) struct ServedResource {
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
    /// `None` for a built-in resource.
    pub(crate) definition: Option<Arc<Definition>>,
}

impl ServedResource {
    pub(crate) fn subresource(&self, name: &str) -> Option<&Subresource> {
        self.subresources
            .iter()
            .find(|subresource| subresource.name == name)
    }

    pub(crate) fn subject<'a>(&'a self, name: &'a str) -> Subject<'a> {
        Subject::new(&self.kind.group, &self.plural, name)
    }

    /// Whether `create` is its only verb. The server answers such a request, as it does a
    /// TokenReview, and stores nothing.
    pub(crate) fn is_create_only(&self) -> bool {
        self.verbs == ["create"]
    }
    pub(crate) fn is_discoverable(&self) -> bool {
        self.definition
            .as_ref()
            .is_none_or(|definition| definition.is_established)
    }

    pub(crate) fn storage_kind(&self) -> &Kind {
        match &self.definition {
            Some(definition) => &definition.storage,
            None if self.kind.schema_id == 0 => &self.kind,
            None => &stored_as(&self.collection).kind,
        }
    }
}

/// What the versions of a CustomResourceDefinition share.
pub(crate) struct Definition {
    pub(crate) uid: String,
    pub(crate) generation: i64,
    /// The definition's `status.acceptedNames`.
    pub(crate) names: Value,
    /// Until the definition is established, its objects are served but discovery does not list
    /// them.
    pub(crate) is_established: bool,
    pub(crate) storage: Arc<Kind>,
    pub(crate) versions: Vec<Arc<Kind>>,
    /// The conversion webhook, or null.
    pub(crate) webhook: Value,
}

/// A line of the generated table: an APIResource from a real server's discovery, with the name of
/// its Go type.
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

/// The built-in resources, in the order of discovery.
pub(crate) static BUILTIN: LazyLock<Vec<Arc<ServedResource>>> = LazyLock::new(|| {
    let mut resources: Vec<ServedResource> = Vec::new();
    for line in include_str!("../generated/resources.jsonl").lines() {
        let line: Line = serde_json::from_str(line).expect("the generated table is well formed");
        let (plural, subresource) = line.name.split_once('/').unwrap_or((&line.name, ""));
        // Events and HorizontalPodAutoscalers are served in a second version, which needs
        // converting. A schema id of 1 marks that version.
        let (collection, schema_id) = match (line.group_version.as_str(), plural) {
            ("events.k8s.io/v1", _) => ("events".to_owned(), 1),
            (group_version, _) => {
                let collection =
                    Subject::new(split_api_version(group_version).0, plural, "").qualified();
                (collection, u64::from(group_version == "autoscaling/v1"))
            }
        };
        // A subresource names its own group and version only where they differ from its parent's,
        // as a Scale's do.
        let kind_version = if line.version.is_empty() {
            line.group_version.clone()
        } else {
            api_version(&line.group, &line.version)
        };
        let schema = KindSchema::Builtin(line.r#type.as_deref().map_or(Shape::Any, builtin::shape));
        let kind = Kind::new(&kind_version, &line.kind, schema, schema_id);
        match resources.last_mut().filter(|_| !subresource.is_empty()) {
            Some(parent) => parent.subresources.push(Subresource {
                name: subresource.to_owned(),
                kind,
                verbs: line.verbs,
            }),
            None => resources.push(ServedResource {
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
pub(crate) fn stored_as(collection: &str) -> &'static Arc<ServedResource> {
    let found = BUILTIN
        .iter()
        .find(|resource| resource.collection == collection && resource.kind.schema_id == 0);
    found.unwrap_or_else(|| panic!("{collection} is not built in"))
}

/// A built-in kind in one of its versions.
pub(crate) fn builtin_kind(api_version: &str, name: &str) -> Option<&'static Kind> {
    BUILTIN
        .iter()
        .map(|resource| &*resource.kind)
        .find(|kind| kind.name == name && kind.api_version == api_version)
}

/// The resources of one API version of a group.
pub(crate) type GroupVersion = Vec<Arc<ServedResource>>;

/// A key that sorts versions as Kubernetes prefers them: stable before beta before alpha, newer
/// first, and other names last.
pub(crate) fn version_rank(version: &str) -> (u8, Reverse<(u64, u64)>, &str) {
    let parse = || {
        let rest = version.strip_prefix('v')?;
        let (stage, (major, minor)) = match (rest.split_once("beta"), rest.split_once("alpha")) {
            (Some(numbers), _) => (1, numbers),
            (None, Some(numbers)) => (2, numbers),
            (None, None) => (0, (rest, "0")),
        };
        Some((
            stage,
            Reverse((major.parse().ok()?, minor.parse().ok()?)),
            "",
        ))
    };
    parse().unwrap_or((3, Reverse((0, 0)), version))
}
#[derive(Default)]
pub(crate) struct Registry {
    /// The served versions of each established definition, by its name.
    pub(crate) custom: BTreeMap<String, Vec<Arc<ServedResource>>>,
    pub(crate) last_schema_id: u64,
}

impl Registry {
    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<ServedResource>> {
        BUILTIN.iter().chain(self.custom.values().flatten())
    }

    pub(crate) fn find(
        &self,
        group: &str,
        version: &str,
        plural: &str,
    ) -> Option<Arc<ServedResource>> {
        let is_it = |resource: &&Arc<ServedResource>| {
            resource.plural == plural
                && resource.kind.version == version
                && resource.kind.group == group
        };
        let custom = || {
            self.custom
                .get(&[plural, ".", group].concat())?
                .iter()
                .find(is_it)
        };
        BUILTIN.iter().find(is_it).or_else(custom).cloned()
    }

    /// Every group that discovery lists, with its versions. The core group comes first, and so does
    /// each group's preferred version.
    pub(crate) fn groups(&self) -> Vec<Vec<GroupVersion>> {
        let mut resources: Vec<_> = self
            .all()
            .filter(|each| each.is_discoverable())
            .cloned()
            .collect();
        let first_custom = resources.partition_point(|resource| resource.definition.is_none());
        resources[first_custom..].sort_by_cached_key(|resource| {
            let Kind { group, version, .. } = &*resource.kind;
            let (stage, number, _) = version_rank(version);
            (group.clone(), stage, number, version.clone())
        });
        let groups = resources.chunk_by(|a, b| a.kind.group == b.kind.group);
        groups
            .map(|group| {
                group
                    .chunk_by(|a, b| a.kind.version == b.kind.version)
                    .map(<[_]>::to_vec)
                    .collect()
            })
            .collect()
    }

    pub(crate) fn by_kind(&self, api_version: &str, kind: &str) -> Option<Arc<ServedResource>> {
        self.all()
            .find(|resource| resource.kind.name == kind && resource.kind.api_version == api_version)
            .cloned()
    }
}
