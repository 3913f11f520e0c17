//! The kinds that a scenario can name, and which of them a word such as `mcp` or `deploy` stands
//! for.
//!
//! A [`Catalog`] starts with Kubernetes' own kinds and the read-only ones, and learns more from
//! CRDs. It needs no API server, so that scenarios can be checked before they run. Words are
//! resolved as kubectl resolves them: by plural, kind or short name, perhaps followed by a version
//! and a group.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock, OnceLock},
};

use kubestage_cluster::{HostState, InstallState, PodResources};
use kubestage_openshift::outlines;
use kubestage_sim::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::Selection;
use crate::{
    input::{Diagnostic, INSTALL_CONFIG, Manifest},
    journal::{GroupResource, OWN_GROUP, RecordedRequest, TraceLine},
};

/// The groups of OpenShift's own settings.
const STOCK_GROUPS: [&str; 2] = ["config.openshift.io", "operator.openshift.io"];

/// A kind, and where the API serves it.
#[derive(Clone, Debug)]
pub(crate) struct ServedKind {
    pub(crate) id: GroupResource,
    /// The preferred one first.
    pub(crate) versions: Vec<String>,
    pub(crate) kind: String,
    pub(crate) namespaced: bool,
    short_names: Vec<String>,
    /// The schema of each version.
    shapes: Vec<Shape>,
    /// Whether the first version was asked for by name, and may not be the one that the journal
    /// has.
    pub(crate) is_pinned: bool,
    /// Whether it is one of OpenShift's many stock kinds. If a user's kind has the same name, such
    /// as `routes`, the name means the user's.
    gives_way: bool,
}

/// Where a kind's schema comes from.
#[derive(Clone, Debug)]
pub(super) enum Shape {
    /// The name of its type.
    Builtin(&'static str),
    Custom(Arc<CustomSchema>),
    Own(Arc<LazyLock<Value>>),
}

/// The schema in a CRD. It is parsed when it is first asked for, as a scenario names few of its
/// cluster's many kinds.
#[derive(Debug, Default, Deserialize)]
pub(super) struct CustomSchema {
    #[serde(rename = "openAPIV3Schema")]
    text: Option<Box<RawValue>>,
    #[serde(skip)]
    parsed: OnceLock<Value>,
}

impl CustomSchema {
    /// Null, which allows any field, if the CRD has no schema or one that is too deep to parse.
    pub(super) fn get(&self) -> &Value {
        let parse = || self.text.as_ref()?.get().parse().ok();
        self.parsed.get_or_init(|| parse().unwrap_or(Value::Null))
    }
}

impl ServedKind {
    pub(super) fn shape(&self) -> &Shape {
        &self.shapes[0]
    }

    /// Where the journal has its objects as they are stored. Both API groups of events are one
    /// resource in the store.
    pub(crate) fn stored_as(&self) -> GroupResource {
        self.id.stored_as()
    }

    /// Where the journal has its objects in the version that was asked for.
    pub(crate) fn followed_as(&self) -> GroupResource {
        match self.is_pinned {
            true => GroupResource::own(&format!(
                "{}.{}.{}",
                self.id.plural, self.versions[0], self.id.group
            )),
            false => self.id.clone(),
        }
    }

    /// Whether `namespace` narrows a selection of it.
    pub(crate) fn has_namespaces(&self) -> bool {
        self.namespaced || self.is_writes()
    }

    /// The resource in the version that `qualifier` starts with, if it starts with one.
    pub(super) fn in_version(self: &Arc<Self>, qualifier: &str) -> Arc<Self> {
        let version = qualifier
            .split_once('.')
            .map_or(qualifier, |(version, _)| version);
        let index = match self.versions.iter().position(|its| its == version) {
            Some(index) if self.versions.len() > 1 => index,
            // The journal has the Events of `events.k8s.io` only in their core form, so these need
            // a watch of their own too.
            _ if self.stored_as() != self.id => 0,
            _ => return self.clone(),
        };
        let mut pinned = Self {
            is_pinned: true,
            ..Self::clone(self)
        };
        pinned.versions.swap(0, index);
        pinned.shapes.swap(0, index);
        Arc::new(pinned)
    }

    pub(crate) fn is_custom(&self) -> bool {
        matches!(self.shape(), Shape::Custom(_))
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.id.group == OWN_GROUP
    }

    pub(crate) fn is_writes(&self) -> bool {
        self.id.is(OWN_GROUP, "writes")
    }

    pub(crate) fn has_logs(&self) -> bool {
        self.id.is("", "pods") || self.id.is(OWN_GROUP, "hosts") || self.id.is(OWN_GROUP, "install")
    }

    /// The path of an object, or with an empty `name` of its collection.
    pub(crate) fn path(&self, version: &str, namespace: &str, name: &str) -> String {
        let resource = Resource {
            group: self.id.group.clone().into(),
            version: version.to_owned().into(),
            plural: self.id.plural.clone().into(),
        };
        let namespace = if self.namespaced { namespace } else { "" };
        match name {
            "" => resource.collection(namespace),
            _ => resource.object(namespace, name),
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        [&self.id.plural, &self.kind]
            .into_iter()
            .chain(&self.short_names)
            .map(String::as_str)
    }

    /// Whether `qualifier`, which follows the name and a dot, is a start of the group, perhaps
    /// after a version.
    fn is_in(&self, qualifier: &str) -> bool {
        let starts_group = |start: &str| {
            self.id
                .group
                .strip_prefix(start)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let (version, group) = qualifier.split_once('.').unwrap_or((qualifier, ""));
        starts_group(qualifier)
            || (self.versions.iter().any(|its| its == version) && starts_group(group))
    }
}

/// The parts of a CRD that name its kind.
#[derive(Deserialize)]
struct Crd {
    #[serde(default)]
    metadata: Metadata,
    spec: Definition,
}

#[derive(Default, Deserialize)]
struct Metadata {
    annotations: Option<serde_json::Map<String, Value>>,
}

#[derive(Deserialize)]
struct Definition {
    group: String,
    scope: String,
    names: Names,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Names {
    kind: String,
    plural: String,
    singular: Option<String>,
    short_names: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    #[serde(default)]
    storage: bool,
    #[serde(default)]
    schema: Option<CustomSchema>,
}

#[derive(Clone)]
pub(crate) struct Catalog {
    resources: Vec<Arc<ServedKind>>,
    /// The names of CRDs that are yet to come.
    awaited: BTreeSet<String>,
}

impl Catalog {
    /// The kinds of Kubernetes itself, and the read-only kinds.
    pub(crate) fn new() -> Self {
        static BASE: LazyLock<Catalog> = LazyLock::new(|| {
            let mut resources: Vec<ServedKind> = Vec::new();
            for builtin in kubestage_apiserver::builtin_kinds() {
                let id = GroupResource::new(&builtin.group, &builtin.plural);
                match resources.iter_mut().find(|known| known.id == id) {
                    Some(known) => {
                        known.versions.push(builtin.version);
                        known.shapes.push(Shape::Builtin(builtin.definition));
                    }
                    None => resources.push(ServedKind {
                        id,
                        versions: vec![builtin.version],
                        kind: builtin.kind,
                        namespaced: builtin.namespaced,
                        short_names: builtin.short_names,
                        shapes: vec![Shape::Builtin(builtin.definition)],
                        is_pinned: false,
                        gives_way: false,
                    }),
                }
            }
            resources.extend([
                own("install", "Install", false, schema_of::<InstallState>),
                own("hosts", "Host", false, schema_of::<HostState>),
                own(
                    "podresources",
                    "PodResources",
                    true,
                    schema_of::<PodResources>,
                ),
                own("requests", "Request", false, schema_of::<RecordedRequest>),
                own("writes", "Write", false, schema_of::<TraceLine<'static>>),
            ]);
            Catalog {
                resources: resources.into_iter().map(Arc::new).collect(),
                awaited: BTreeSet::new(),
            }
        });
        BASE.clone()
    }

    /// As [`new`](Self::new), for a cluster that will get the CRDs of these names. Until then,
    /// their plurals do not resolve to a stock kind of the same name.
    pub(crate) fn awaiting(awaited: BTreeSet<String>) -> Self {
        Self {
            awaited,
            ..Self::new()
        }
    }

    /// Each kind that is served, with its group.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.served()
            .map(|resource| (resource.id.group.as_str(), resource.kind.as_str()))
    }

    fn served(&self) -> impl Iterator<Item = &Arc<ServedKind>> + Clone {
        self.resources
            .iter()
            .filter(|resource| !resource.is_read_only())
    }

    /// Adds the kind that `object` defines, if it is a CRD. A malformed one is the API server's to
    /// refuse.
    pub(crate) fn learn(&mut self, object: &Value) {
        if object["kind"] == "CustomResourceDefinition" {
            self.learn_json(object.to_string().as_bytes());
        }
    }

    /// Adds the kind that the JSON of a CRD defines.
    pub(crate) fn learn_json(&mut self, crd: &[u8]) {
        let Ok(Crd {
            metadata,
            spec: mut definition,
        }) = serde_json::from_slice(crd)
        else {
            return;
        };
        definition.versions.sort_by_key(|version| !version.storage);
        if definition.versions.is_empty() {
            return;
        }
        let shape =
            |version: &mut Version| Shape::Custom(version.schema.take().unwrap_or_default().into());
        let shapes = definition.versions.iter_mut().map(shape).collect();
        let Names {
            kind,
            plural,
            singular,
            short_names,
        } = definition.names;
        let id = GroupResource {
            group: definition.group,
            plural,
        };
        let is_outline = metadata
            .annotations
            .is_some_and(|all| all.contains_key(outlines::ANNOTATION));
        let gives_way = is_outline || STOCK_GROUPS.contains(&id.group.as_str());
        self.resources.retain(|known| known.id != id);
        self.resources.push(Arc::new(ServedKind {
            id,
            versions: definition
                .versions
                .into_iter()
                .map(|version| version.name)
                .collect(),
            kind,
            namespaced: definition.scope == "Namespaced",
            short_names: short_names.into_iter().flatten().chain(singular).collect(),
            shapes,
            is_pinned: false,
            gives_way,
        }));
    }

    /// The resource that `word` stands for: a plural, a kind or a short name, perhaps with its
    /// version and group.
    pub(crate) fn named(&self, word: &str) -> Result<Arc<ServedKind>, Diagnostic> {
        let qualifier = word.split_once('.').map(|(_, qualifier)| qualifier);
        let mut found: Vec<&Arc<ServedKind>> = self.fitting(word).collect();
        let has_own_kind = found.iter().any(|resource| !resource.gives_way);
        let is_displaced = |resource: &ServedKind| {
            has_own_kind || (qualifier.is_none() && self.awaits_namesake(resource))
        };
        found.retain(|resource| !(resource.gives_way && is_displaced(resource)));
        // Where stock kinds share a name, `oc` prefers any other group to `config.openshift.io`,
        // and that to `operator.openshift.io`.
        let rank = |resource: &ServedKind| {
            STOCK_GROUPS
                .iter()
                .position(|group| *group == resource.id.group)
        };
        let best = found.iter().map(|resource| rank(resource)).min().flatten();
        let mut found = found.into_iter().filter(|resource| rank(resource) == best);
        let Some(first) = found.next() else {
            let qualified: Vec<String> = self
                .resources
                .iter()
                .map(|resource| resource.id.to_string())
                .collect();
            let names = self.resources.iter().flat_map(|resource| resource.names());
            let names = names.chain(qualified.iter().map(String::as_str));
            let error = Diagnostic::new(format!("there is no kind `{word}` in this cluster"));
            return Err(error
                .help("a custom kind needs its CRD, from a component or an earlier step")
                .suggest(word, names));
        };
        match found.next() {
            Some(second) if first.is_custom() => {
                Err(Diagnostic::new(format!("`{word}` is ambiguous"))
                    .help(format!("write `{}` or `{}`", first.id, second.id)))
            }
            _ => Ok(first.in_version(qualifier.unwrap_or_default())),
        }
    }

    /// The plural of what `word` stands for. Unlike [`named`](Self::named), it takes a plural that
    /// several groups have.
    pub(crate) fn plural_of(&self, word: &str) -> Result<String, Diagnostic> {
        match self.named(word) {
            Ok(resource) => Ok(resource.id.plural.clone()),
            Err(_)
                if self
                    .resources
                    .iter()
                    .any(|resource| resource.id.plural == word) =>
            {
                Ok(word.to_owned())
            }
            Err(error) => Err(error),
        }
    }

    /// Whether `word` may stand for some kind. It is much quicker than an error of
    /// [`named`](Self::named).
    pub(crate) fn has_heard_of(&self, word: &str) -> bool {
        self.fitting(word).next().is_some()
    }

    fn fitting(&self, word: &str) -> impl Iterator<Item = &Arc<ServedKind>> {
        let (name, qualifier) = word
            .split_once('.')
            .map_or((word, None), |(name, rest)| (name, Some(rest)));
        self.resources.iter().filter(move |resource| {
            resource.names().any(|its| its.eq_ignore_ascii_case(name))
                && qualifier.is_none_or(|it| resource.is_in(it))
        })
    }

    /// Whether a CRD is to come whose plural is that of `resource`, in another group.
    fn awaits_namesake(&self, resource: &ServedKind) -> bool {
        let mut awaited = self.awaited.iter().filter_map(|name| name.split_once('.'));
        awaited.any(|(plural, group)| plural == resource.id.plural && group != resource.id.group)
    }

    pub(crate) fn of_selection(
        &self,
        selection: &Selection,
    ) -> Result<Arc<ServedKind>, Diagnostic> {
        self.named(&selection.kind)
            .map_err(|error| error.at(&selection.node.near("resource").place))
    }

    pub(crate) fn of_manifest(&self, manifest: &Manifest) -> Result<Arc<ServedKind>, Diagnostic> {
        let api_version = manifest.field("/apiVersion");
        let kind = manifest.kind();
        let group = manifest.group();
        let version = manifest.version();
        let served = || self.served();
        let found = served().find(|resource| resource.kind == kind && resource.id.group == group);
        if let Some(found) = found.filter(|found| found.versions.iter().any(|its| its == version)) {
            return Ok(found.clone());
        }
        let error = Diagnostic::new(format!("there is no kind `{kind}` in `{api_version}`"))
            .at(manifest.place());
        if kind == INSTALL_CONFIG || kind == "AgentConfig" {
            return Err(
                error.help("this file describes a cluster, so it goes under `cluster.day0`")
            );
        }
        if let Some(package) = outlines::package_of(group, kind).filter(|_| found.is_none()) {
            return Err(error.help(format!(
                "it comes with a Subscription to `{package}`, or with its CRD"
            )));
        }
        Err(
            match found
                .or_else(|| served().find(|resource| resource.kind == kind))
                .map(Arc::as_ref)
            {
                Some(ServedKind { id, versions, .. }) if id.group.is_empty() => {
                    error.help(format!("did you mean `{}`?", versions[0]))
                }
                Some(ServedKind { id, versions, .. }) => {
                    error.help(format!("did you mean `{}/{}`?", id.group, versions[0]))
                }
                None => error
                    .help("a custom kind needs its CRD, from a component or an earlier step")
                    .suggest(kind, served().map(|resource| resource.kind.as_str())),
            },
        )
    }
}

fn own(plural: &str, kind: &str, namespaced: bool, schema: fn() -> Value) -> ServedKind {
    ServedKind {
        id: GroupResource::own(plural),
        versions: Vec::new(),
        kind: kind.to_owned(),
        namespaced,
        short_names: Vec::new(),
        shapes: vec![Shape::Own(Arc::new(LazyLock::new(schema)))],
        is_pinned: false,
        gives_way: false,
    }
}

/// The schema of a read-only kind, which has `metadata` too so that one grammar serves all.
fn schema_of<T: JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::draft07()
        .for_serialize()
        .with(|it| it.inline_subschemas = true);
    let mut schema: Value = settings.into_generator().into_root_schema_for::<T>().into();
    let text = json!({"type": "string"});
    schema["properties"]["metadata"] =
        json!({"properties": {"name": text, "namespace": text, "labels": {"type": "object"}}});
    schema
}
