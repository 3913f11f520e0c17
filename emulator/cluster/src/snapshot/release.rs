//! Finds out which platform a dump is from, and which release.
//!
//! A dump is OpenShift's if it has that platform's own API groups, labels or annotations. The
//! release comes from OpenShift's own objects if they name one, and otherwise from the version of a
//! kubelet.

use k8s_openapi::api::core::v1::Node;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::restore::{self, Objects, Remarks};

use crate::{Release, ReleaseError, Role, openshift};

/// Only OpenShift itself has these groups. Operators bring other `openshift.io` groups to plain
/// clusters too.
const OWN_GROUPS: [&str; 2] = ["config.openshift.io", "machineconfiguration.openshift.io"];
/// Labels and annotations that it puts on nodes, namespaces and pods.
const OWN_MARKS: [&str; 3] = [
    "node.openshift.io/os_id",
    "openshift.io/sa.scc.mcs",
    "openshift.io/scc",
];

pub(super) fn is_openshift(objects: &Objects) -> bool {
    let is_marked = |object: &serde_json::Value| {
        let maps = [
            &object["metadata"]["labels"],
            &object["metadata"]["annotations"],
        ];
        maps.iter()
            .any(|map| OWN_MARKS.iter().any(|mark| map.get(mark).is_some()))
    };
    objects
        .by_kind()
        .any(|(kind, _)| OWN_GROUPS.contains(&kind.group.as_str()))
        || objects.all().any(is_marked)
}

pub(super) fn find(
    objects: &Objects,
    is_openshift: bool,
    remarks: &mut Remarks,
) -> Result<Release, ReleaseError> {
    if let Some(version) = openshift::restore::version(objects)
        && is_openshift
    {
        let release = Release::nearest(&version)?;
        if version.parse::<Release>().is_err() {
            remarks
                .assumptions
                .push(format!("{version} behaves as {} does", release.row()));
        }
        return Ok(release);
    }
    let kubelet = kubelet_version(objects);
    let release = match (&kubelet, is_openshift) {
        (Some(version), true) => Release::with_kubelet(version)?,
        (Some(version), false) => Release::nearest_plain(version)?,
        (None, true) => Release::default(),
        (None, false) => Release::all_plain().last().unwrap_or_default(),
    };
    match kubelet {
        Some(version)
            if version
                .trim_start_matches('v')
                .starts_with(release.version()) => {}
        Some(version) => remarks.assumptions.push(format!(
            "the release is {release}, as the kubelet is {version}"
        )),
        None => remarks.assumptions.push(format!(
            "the release is {release}, as nothing in the dump names one"
        )),
    }
    Ok(release)
}

/// The version of the newest master's kubelet, or else of a worker's. Workers may lag behind the
/// control plane.
fn kubelet_version(objects: &Objects) -> Option<String> {
    let mut nodes = objects.list::<Node>();
    nodes.sort_by_key(|node| {
        (
            restore::role_of(node) != Role::Master,
            std::cmp::Reverse(node.created()),
        )
    });
    let versions = nodes
        .into_iter()
        .filter_map(|node| Some(node.status?.node_info?.kubelet_version));
    versions.into_iter().find(|version| !version.is_empty())
}
