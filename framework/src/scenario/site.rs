//! What a scenario's own files say of the kinds and namespaces that its cluster is to have.
//!
//! The cluster is told this before it starts, for two reasons. Its stock objects must not be in the
//! way of the user's. And it has no catalog of operators, so the kinds of an operator that it does
//! not know are taken from the user's objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kubestage_cluster::{Component, Site};
use kubestage_openshift::outlines;
use serde_json::Value;

use super::{Action, ComponentUse, Scenario, Validator};
use crate::{
    check::Catalog,
    input::{Diagnostic, Manifest, is_deferred},
};

const CRD: &str = "CustomResourceDefinition";
/// Operators ship objects of this group, which may be applied before the user's own CRD for them
/// is.
const MONITORING: &str = ".monitoring.coreos.com";

impl Scenario {
    /// Every object that it brings in a file or inline, other than those that must be refused.
    pub(crate) fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.day0.iter().chain(self.later_manifests())
    }

    fn later_manifests(&self) -> impl Iterator<Item = &Manifest> {
        let steps = self.steps.iter().filter(|step| step.rejected.is_none());
        self.components
            .iter()
            .flat_map(ComponentUse::manifests)
            .chain(steps.flat_map(|step| step.action.objects()))
    }

    pub(crate) fn site(&self, registered: &[Arc<dyn Component>]) -> Result<Site, Diagnostic> {
        let mut site = Site::default();
        if !self.release.is_openshift() {
            return Ok(site);
        }
        let mut definitions: Vec<Value> = self
            .later_manifests()
            .filter(|it| it.kind() == CRD)
            .map(|it| it.object["metadata"].clone())
            .collect();
        // Only a run that starts with `install` can be ahead of its components' CRDs. Any other
        // finds them there at its first step.
        for used in self.components.iter().filter(|_| self.installs()) {
            let objects = used.objects(registered, &self.release)?.into_iter();
            definitions.extend(
                objects
                    .filter(|object| object["kind"] == CRD)
                    .map(|object| object["metadata"].clone()),
            );
        }
        let names = definitions
            .iter()
            .filter_map(|metadata| metadata["name"].as_str());
        site.later_crds = names
            .filter(|name| !name.ends_with(MONITORING))
            .map(str::to_owned)
            .collect();

        let of_steps = self
            .steps
            .iter()
            .filter(|step| step.rejected.is_none())
            .flat_map(|step| step.action.objects());
        let own = self
            .day0
            .iter()
            .chain(of_steps)
            .filter(|it| it.kind() == CRD);
        site.own_crds = own
            .map(|it| it.field("/metadata/name").to_owned())
            .collect();

        let creations = self
            .steps
            .iter()
            .filter(|it| matches!(it.action, Action::Create { .. }) && it.rejected.is_none());
        let namespaces = creations
            .flat_map(|step| step.action.objects())
            .filter(|it| it.kind() == "Namespace");
        site.later_namespaces = namespaces
            .map(|it| it.field("/metadata/name").to_owned())
            .collect();

        if !self.packages().is_empty() {
            site.operator_crds =
                self.guess_crds(&Validator::new(registered, false).declared_catalog(self)?);
        }
        Ok(site)
    }

    /// The operators that it subscribes to.
    pub(super) fn packages(&self) -> BTreeSet<&str> {
        let subscriptions = self
            .manifests()
            .filter(|it| it.kind() == "Subscription" && it.group() == "operators.coreos.com");
        subscriptions
            .map(|it| it.field("/spec/name"))
            .filter(|_| self.release.is_openshift())
            .collect()
    }

    /// CRDs for those of its objects that are not in `known`, and that one of its operators may
    /// well bring.
    pub(super) fn guess_crds(&self, known: &Catalog) -> Vec<CustomResourceDefinition> {
        let packages = self.packages();
        let mut kinds: BTreeMap<(&str, &str), Vec<&Manifest>> = BTreeMap::new();
        for manifest in self.manifests().filter(|_| !packages.is_empty()) {
            kinds
                .entry((manifest.group(), manifest.kind()))
                .or_default()
                .push(manifest);
        }
        kinds.retain(|(group, kind), _| may_be_an_operators(group, kind, &packages, known));
        let crd = |((group, kind), objects): ((&str, &str), Vec<&Manifest>)| {
            let versions: BTreeSet<String> = objects
                .iter()
                .map(|object| object.version().to_owned())
                .collect();
            let is_namespaced = objects
                .iter()
                .any(|object| !object.field("/metadata/namespace").is_empty());
            outlines::open(group, kind, versions.into_iter().collect(), is_namespaced)
        };
        kinds.into_iter().map(crd).collect()
    }
}

/// Whether `name` is `known`, or so like it that it is taken for a typo.
fn is_near(known: &str, name: &str) -> bool {
    // Many groups differ only in a first word of three letters.
    let is_short = known.split('.').next().is_some_and(|word| word.len() < 6);
    strsim::osa_distance(&known.to_lowercase(), &name.to_lowercase())
        <= if is_short { 1 } else { 2 }
}

/// Whether an unknown kind may be one that a subscribed operator brings, and not a misspelt known
/// kind.
fn may_be_an_operators(
    group: &str,
    kind: &str,
    packages: &BTreeSet<&str>,
    known: &Catalog,
) -> bool {
    if !group.contains('.') || is_deferred(group) || is_deferred(kind) {
        return false;
    }
    if known
        .kinds()
        .any(|(its_group, its_kind)| is_near(its_group, group) && is_near(its_kind, kind))
    {
        return false;
    }
    let mut owners = outlines::operator_groups()
        .filter(|(its, _)| is_near(its, group))
        .peekable();
    if owners.peek().is_some() {
        // A newer version of a known operator may have more kinds.
        return owners.any(|(its, package)| its == group && packages.contains(package));
    }
    let is_a_new_group = !known.kinds().any(|(its, _)| its == group);
    is_a_new_group
        && packages
            .iter()
            .any(|package| outlines::of_package(package).is_none())
}
