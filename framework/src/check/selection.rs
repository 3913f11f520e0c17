//! Which objects a check or a write is about: `resource`, `namespace`, `selector` and `where`.
//!
//! The first three put an object *in scope*, and `where` is a test that narrows those down. The
//! kind stays as it was written, since its CRD may come only during the run.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use kubestage_apiserver::LabelSelector;
use serde_json::Value;

use super::{ServedKind, Test, test::TestSpec};
use crate::{
    input::{Diagnostic, Either, Key, Manifest, Node, is_deferred},
    journal::Entry,
};

/// `resource`, `namespace`, `selector` and `where`.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub(crate) node: Node,
    /// As written: a plural, a kind or a short name, perhaps with its group.
    pub(crate) kind: String,
    pub(crate) name: Option<String>,
    pub(crate) namespace: Option<String>,
    pub(crate) selector: Option<(String, LabelSelector)>,
    pub(crate) filter: Option<Test>,
}

impl Selection {
    pub(crate) const KEYS: [Key; 4] = [
        Key::of::<String>(
            "resource",
            "`KIND` or `KIND/NAME`, as after `kubectl get`. A check may also name `install`, `hosts`, `podresources`, `requests` or `writes`.",
        ),
        Key::of::<String>(
            "namespace",
            "By default, `default`. `*` is every namespace.",
        ),
        Key::of::<Either<BTreeMap<String, String>>>(
            "selector",
            "A label selector, as kubectl writes it or as a map.",
        ),
        Key::of::<TestSpec>("where", "Only the objects that pass this check."),
    ];

    /// Reads the [keys of a selection](Self::KEYS) out of a map. With a `default_kind`, `resource`
    /// may be left out.
    pub(crate) fn compile(node: &Node, default_kind: Option<&str>) -> Result<Self, Diagnostic> {
        let resource: Option<String> = node.read_key("resource")?;
        let resource = resource
            .as_deref()
            .or(default_kind)
            .ok_or_else(|| node.error("the key `resource` is missing"))?;
        let namespace: Option<String> = node.read_key("namespace")?;
        let mut selection = Self::named(node, resource, namespace.as_deref());
        if let Some(filter) = node.get("where") {
            filter.check_keys(&Test::KEYS)?;
            selection.filter =
                Some(Test::compile(filter)?.ok_or_else(|| filter.error("`where` is empty"))?);
        }
        if let Some(written) = node.get("selector") {
            selection.selector = selector(written)?;
        }
        Ok(selection)
    }

    /// `KIND` or `KIND/NAME`.
    pub(crate) fn named(node: &Node, resource: &str, namespace: Option<&str>) -> Self {
        // A reference to a saved field may hold a slash of its own, but only after the first.
        let (kind, name) = resource
            .split_once('/')
            .map_or((resource, None), |(kind, name)| (kind, Some(name)));
        let kind = kind.trim().to_owned();
        let name = name.map(str::to_owned);
        let namespace = namespace.map(str::to_owned);
        Self {
            node: node.clone(),
            kind,
            name,
            namespace,
            selector: None,
            filter: None,
        }
    }

    /// The object that a manifest describes.
    pub(crate) fn of_manifest(node: &Node, manifest: &Manifest, namespace: Option<&str>) -> Self {
        let group = manifest
            .field("/apiVersion")
            .split_once('/')
            .map_or(String::new(), |(group, _)| format!(".{group}"));
        let resource = format!(
            "{}{group}/{}",
            manifest.field("/kind"),
            manifest.field("/metadata/name")
        );
        Self::named(
            node,
            &resource,
            Some(manifest.field("/metadata/namespace"))
                .filter(|it| !it.is_empty())
                .or(namespace),
        )
    }

    /// The one namespace that it looks in, if it does not look in all.
    pub(super) fn namespace_for(&self, resource: &ServedKind) -> Option<&str> {
        let default = Some("default").filter(|_| resource.namespaced);
        self.namespace
            .as_deref()
            .or(default)
            .filter(|namespace| resource.has_namespaces() && *namespace != "*")
    }

    /// Whether an object of `resource` is in scope, labels aside. A foreign object is in scope only
    /// if it is named.
    pub(super) fn covers(&self, resource: &ServedKind, entry: &Entry) -> bool {
        self.namespace_for(resource)
            .is_none_or(|namespace| namespace == entry.namespace)
            && self
                .name
                .as_ref()
                .map_or(!entry.foreign, |name| *name == entry.name)
    }

    pub(super) fn has_labels_of(&self, object: &Value) -> bool {
        let labels = &object["metadata"]["labels"];
        self.selector
            .as_ref()
            .is_none_or(|(_, selector)| selector.matches(|key| labels[key].as_str()))
    }

    /// The selection in words, without its `where`.
    pub(crate) fn describe(&self, resource: &ServedKind) -> String {
        let mut words = self
            .name
            .as_ref()
            .map_or_else(|| self.kind.clone(), |name| format!("{}/{name}", self.kind));
        if let Some((selector, _)) = &self.selector {
            words += &format!(" with labels {selector}");
        }
        match self.namespace_for(resource) {
            Some(namespace) => format!("{words} in namespace {namespace}"),
            None => words,
        }
    }
}

/// A selector with its text, or `None` while it waits for a saved object.
fn selector(node: &Node) -> Result<Option<(String, LabelSelector)>, Diagnostic> {
    let text = match node.read::<Either<IndexMap<String, String>>>()? {
        Either::Short(text) => text,
        Either::Full(labels) => labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect::<Vec<_>>()
            .join(","),
    };
    if is_deferred(&text) {
        return Ok(None);
    }
    if text.trim().is_empty() {
        return Err(node.error("the selector is empty"));
    }
    let selector = LabelSelector::parse(&text)
        .map_err(|error| node.error(format!("invalid selector: {error}")))?;
    Ok(Some((text, selector)))
}
