//! Checks: which objects, and what must be true of them.

mod catalog;
mod condition;
mod doubts;
mod fields;
mod misfits;
mod pattern;
mod schema;
mod slips;
mod test;
mod view;

pub(crate) use catalog::{Catalog, Resource};
use kubestage_apiserver::LabelSelector;
pub(crate) use misfits::misfits;
pub(crate) use pattern::{brief, regex_of};
use serde_json::Value;
pub(crate) use test::{Logs, Test};
pub(crate) use view::{Certainty, Purpose, Seen, View};

use crate::{
    input::{Diagnostic, Manifest, Node},
    journal::Entry,
    scenario::{Bounds, Count, Either, is_deferred},
};

/// What a test says of one object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Pass,
    /// A field that the test needs is not set, or not yet.
    Missing(String),
    Fail(String),
}

impl Verdict {
    /// The worse of the two. A wrong value outweighs a missing one.
    fn and(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Pass => other(),
            Self::Fail(_) => self,
            Self::Missing(_) => Some(other()).filter(|other| matches!(other, Self::Fail(_))).unwrap_or(self),
        }
    }

    pub(crate) fn reason(&self) -> Option<&str> {
        match self {
            Self::Pass => None,
            Self::Missing(reason) | Self::Fail(reason) => Some(reason),
        }
    }
}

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
    /// Reads the selecting keys of a map.
    pub(crate) fn compile(node: &Node, default_kind: Option<&str>) -> Result<Self, Diagnostic> {
        let text = |key| node.get(key).and_then(Node::text);
        let resource = text("resource").or(default_kind).ok_or_else(|| node.error("the key `resource` is missing"))?;
        let filter =
            node.get("where").map(|filter| Test::compile(filter)?.ok_or_else(|| filter.error("`where` is empty")));
        let selector = node.get("selector").filter(|selector| !is_deferred(&selector.to_text())).map(selector);
        Ok(Self {
            filter: filter.transpose()?,
            selector: selector.transpose()?,
            ..Self::named(node, resource, text("namespace"))
        })
    }

    /// `KIND` or `KIND/NAME`.
    pub(crate) fn named(node: &Node, resource: &str, namespace: Option<&str>) -> Self {
        // A reference to a saved field may hold a slash of its own, but only after the first.
        let (kind, name) = resource.split_once('/').map_or((resource, None), |(kind, name)| (kind, Some(name)));
        let kind = kind.trim().to_owned();
        let name = name.map(str::to_owned);
        let namespace = namespace.map(str::to_owned);
        Self { node: node.clone(), kind, name, namespace, selector: None, filter: None }
    }

    /// The object that a manifest describes.
    pub(crate) fn of_manifest(node: &Node, manifest: &Manifest, namespace: Option<&str>) -> Self {
        let group =
            manifest.field("/apiVersion").split_once('/').map_or(String::new(), |(group, _)| format!(".{group}"));
        let resource = format!("{}{group}/{}", manifest.field("/kind"), manifest.field("/metadata/name"));
        Self::named(
            node,
            &resource,
            Some(manifest.field("/metadata/namespace")).filter(|it| !it.is_empty()).or(namespace),
        )
    }

    /// The one namespace that it looks in, if it does not look in all.
    fn namespace_for(&self, resource: &Resource) -> Option<&str> {
        let default = Some("default").filter(|_| resource.namespaced);
        self.namespace.as_deref().or(default).filter(|namespace| resource.has_namespaces() && *namespace != "*")
    }

    /// Whether an object of `resource` is in scope, labels aside. Somebody else's is only if it is named.
    fn covers(&self, resource: &Resource, entry: &Entry) -> bool {
        self.namespace_for(resource).is_none_or(|namespace| namespace == entry.namespace)
            && self.name.as_ref().map_or(!entry.foreign, |name| *name == entry.name)
    }

    fn has_labels_of(&self, object: &Value) -> bool {
        let labels = &object["metadata"]["labels"];
        self.selector.as_ref().is_none_or(|(_, selector)| selector.matches(|key| labels[key].as_str()))
    }

    /// The selection in words, without its `where`.
    pub(crate) fn describe(&self, resource: &Resource) -> String {
        let mut words = self.name.as_ref().map_or_else(|| self.kind.clone(), |name| format!("{}/{name}", self.kind));
        if let Some((selector, _)) = &self.selector {
            words += &format!(" with labels {selector}");
        }
        match self.namespace_for(resource) {
            Some(namespace) => format!("{words} in namespace {namespace}"),
            None => words,
        }
    }
}

fn selector(node: &Node) -> Result<(String, LabelSelector), Diagnostic> {
    let pairs =
        || node.entries().map(|(key, value)| format!("{key}={}", value.to_text())).collect::<Vec<_>>().join(",");
    let text = node.text().map_or_else(pairs, str::to_owned);
    if text.trim().is_empty() {
        return Err(node.error("the selector is empty"));
    }
    let selector = LabelSelector::parse(&text).map_err(|error| node.error(format!("invalid selector: {error}")))?;
    Ok((text, selector))
}

/// A selection, how many objects it must have, and the test for each.
#[derive(Clone, Debug)]
pub(crate) struct Check {
    pub(crate) selection: Selection,
    pub(crate) test: Option<Test>,
    /// `absent: true` is a count of 0.
    pub(crate) count: Option<Bounds>,
}

impl Check {
    pub(crate) fn compile(node: &Node) -> Result<Self, Diagnostic> {
        let count = match (node.get("absent"), node.get("count")) {
            (Some(_), Some(_)) => return Err(node.key_error("absent", "give `absent` or `count`, not both")),
            (Some(absent), _) if absent.read()? => Some(Bounds::exactly(0)),
            (Some(_), _) => Some(Bounds { min: Some(1), max: None }),
            (_, Some(count)) => Some(bounds(count)?),
            _ => None,
        };
        let test = Test::compile(node)?;
        if test.is_some() && count.is_some_and(|count| count.max == Some(0)) {
            let help = "to say that no object passes a check, move the check under `where`";
            return Err(node.error("no object may be selected, so the check would judge nothing").help(help));
        }
        Ok(Self { selection: Selection::compile(node, None)?, test, count })
    }

    /// What is expected, in words.
    pub(crate) fn describe(&self, resource: &Resource) -> String {
        let mut words = self.selection.describe(resource);
        if let Some(filter) = &self.selection.filter {
            words += &format!(" where {filter}");
        }
        let parts = [self.count.map(|count| format!("count {count}")), self.test.as_ref().map(ToString::to_string)];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        format!("{words}: {}", if parts.is_empty() { "exists".to_owned() } else { parts.join(", and ") })
    }
}

fn bounds(node: &Node) -> Result<Bounds, Diagnostic> {
    let bounds = match node.read::<Count>()? {
        Either::Short(text) if is_deferred(&text) => Bounds::exactly(1),
        Either::Short(text) => {
            Bounds::exactly(text.parse().map_err(|_| node.error("a count is a whole number, or `{min, max}`"))?)
        }
        Either::Full(bounds) => bounds,
    };
    match (bounds.min, bounds.max) {
        (None | Some(0), None) => Err(node.error("any number of objects would pass; give a `max`, or a `min` above 0")),
        (Some(min), Some(max)) if min > max => Err(node.error("`min` is above `max`")),
        _ => Ok(bounds),
    }
}
