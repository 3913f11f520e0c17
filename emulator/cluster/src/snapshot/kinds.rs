//! Makes sure that the API server serves the kind of each object in a dump.
//!
//! A dump often has custom objects without their CRDs, and objects of aggregated APIs never have
//! one. Each such kind gets a CRD that accepts any field. Objects of built-in kinds that Kubernetes
//! no longer has are dropped.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kubestage_kubernetes::restore::{GroupKind, Objects, Remarks};
use kubestage_openshift::outlines;

use crate::openshift::restore::defined_by;

pub(super) fn is_definition(kind: &GroupKind) -> bool {
    kind.group == "apiextensions.k8s.io" && kind.kind == "CustomResourceDefinition"
}

pub(super) fn define_all(objects: &mut Objects, built_in: &[(&str, &str)], remarks: &mut Remarks) {
    let defined: BTreeSet<GroupKind> = objects
        .raw_mut::<CustomResourceDefinition>()
        .values()
        .map(defined_by)
        .collect();
    let mut made = BTreeMap::new();
    let mut obsolete = Vec::new();
    for (kind, all) in objects.by_kind() {
        if defined.contains(kind) || built_in.contains(&(&kind.group, &kind.kind)) {
            continue;
        }
        if !kind.group.contains('.') || built_in.iter().any(|(group, _)| *group == kind.group) {
            obsolete.push(kind.clone());
            continue;
        }
        let versions = all
            .values()
            .filter_map(|object| object["apiVersion"].as_str()?.rsplit('/').next());
        let versions: BTreeSet<String> = versions.map(str::to_owned).collect();
        let is_namespaced = all.keys().any(|key| !key.namespace().is_empty());
        made.insert(
            kind.clone(),
            outlines::open(
                &kind.group,
                &kind.kind,
                Vec::from_iter(versions),
                is_namespaced,
            ),
        );
    }
    made.values()
        .for_each(|definition| objects.ensure(definition));
    obsolete
        .iter()
        .for_each(|kind| objects.of_kind_mut(kind.clone()).clear());
    remarks.assume(
        "kinds without a CRD in the dump take any field",
        made.keys(),
    );
    remarks.assume("kinds that Kubernetes no longer has are left out", obsolete);
}
