//! What may rightly differ between two runs that both went well.
//!
//! The explorer compares the state that a faulty run ends in with that of a clean run. Times, UIDs,
//! counters and messages differ between any two runs, so they are left out. Each thing is listed by
//! its exact kind and path, so that a user's own field of the same name is still compared.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    journal::{GroupResource, OWN_GROUP},
    object::leaves::Path,
};

/// The resources that are ignored as a whole. They record what happened, or where pods happen to
/// run.
const RESOURCES: [(&str, &str); 5] = [
    ("", "events"),
    ("", "endpoints"),
    ("apps", "controllerrevisions"),
    ("coordination.k8s.io", "leases"),
    ("discovery.k8s.io", "endpointslices"),
];

/// The paths that are ignored in every kind: counters of writes, and messages. A path names fields,
/// passes through lists, and covers all that is below it.
const OF_ANY_KIND: [&str; 6] = [
    "metadata.resourceVersion",
    "metadata.generation",
    "status.observedGeneration",
    "status.conditions.observedGeneration",
    "status.conditions.message",
    "status.message",
];

const MACHINE_CONFIG: &str = "machineconfiguration.openshift.io";

/// The paths that are ignored in one kind each. They depend on how the object came to its state:
/// counters of collisions and reboots, and the reasons of conditions.
const OF_ONE_KIND: [(&str, &str, &[&str]); 11] = [
    ("", "nodes", &["status.images", "status.conditions.reason"]),
    (
        "apps",
        "deployments",
        &["status.collisionCount", "status.conditions.reason"],
    ),
    ("apps", "statefulsets", &["status.collisionCount"]),
    (
        "apps",
        "daemonsets",
        &[
            "status.collisionCount",
            "metadata.annotations.deprecated.daemonset.template.generation",
        ],
    ),
    (
        "policy",
        "poddisruptionbudgets",
        &["status.conditions.reason"],
    ),
    (
        "config.openshift.io",
        "clusterversions",
        &["status.conditions.reason"],
    ),
    (
        MACHINE_CONFIG,
        "machineconfigpools",
        &["status.conditions.reason"],
    ),
    (
        MACHINE_CONFIG,
        "kubeletconfigs",
        &["status.conditions.reason"],
    ),
    (
        MACHINE_CONFIG,
        "containerruntimeconfigs",
        &["status.conditions.reason"],
    ),
    // Reboots are compared on their own. A host's files include what daemons have noted about
    // earlier updates.
    (OWN_GROUP, "hosts", &["reboots", "rebootCause", "files"]),
    (OWN_GROUP, "install", &["message", "bootstrapConfigs"]),
];

/// A time, a UID or a pod's or a Service's address, wherever it stands in a value.
pub(super) static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?";
    let uid = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
    Regex::new(&format!(r"(?-u){time}|{uid}|\b10\.\d+\.\d+\.\d+")).expect("a valid pattern")
});

pub(super) fn is_ignored_resource(resource: &GroupResource) -> bool {
    match resource.group.as_str() {
        OWN_GROUP => !["hosts", "install"].contains(&resource.plural.as_str()),
        _ => RESOURCES
            .iter()
            .any(|(group, plural)| resource.is(group, plural)),
    }
}

/// The paths that are ignored in one kind.
pub(super) struct IgnoredPaths(Vec<&'static str>);

impl IgnoredPaths {
    pub(super) fn of(resource: &GroupResource) -> Self {
        let own = OF_ONE_KIND
            .iter()
            .filter(|(group, plural, _)| resource.is(group, plural));
        Self(
            own.flat_map(|(.., paths)| *paths)
                .chain(&OF_ANY_KIND)
                .copied()
                .collect(),
        )
    }

    pub(super) fn contains(&self, path: &Path) -> bool {
        self.0.contains(&path.dotted().as_str())
    }
}
