//! Decides whether the kubelets are close enough to the API server for the cluster to move to the
//! next minor release.
//!
//! An even minor of OpenShift supports kubelets that lag by two minors, and an odd one by one. So
//! with paused workers a cluster can go from one even minor to the next, and no further. That is
//! called an Extended Update Support (EUS) update.
//!
//! Upstream:
//! `openshift/cluster-kube-apiserver-operator/pkg/operator/kubeletversionskewcontroller/kubelet_version_skew_controller.go`.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_openshift::{Condition, ConditionStatus};
use semver::Version;

use crate::Release;
use crate::release::Fact;

const TYPE: &str = "KubeletMinorVersionUpgradeable";

/// How a kubelet's version relates to the API server's. The variants are ordered worst first, and
/// the worst node decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Skew {
    Unsupported,
    Ahead,
    Unknown,
    UnsupportedNext,
    SupportedNext,
    Synced,
}

impl Skew {
    fn of(node: &Node, release: &Release) -> Self {
        let Ok(kubelet) = kubelet_version(node) else {
            return Self::Unknown;
        };
        let (supported_now, supported_next) = if release.minor().is_multiple_of(2) {
            (2, 1)
        } else {
            (1, 2)
        };
        match u64::from(release.kubernetes().0).checked_sub(kubelet.minor) {
            None => Self::Ahead,
            Some(0) => Self::Synced,
            Some(lag) if lag > supported_now => Self::Unsupported,
            Some(lag) if lag + 1 > supported_next => Self::UnsupportedNext,
            Some(_) => Self::SupportedNext,
        }
    }
}

/// The version of a node's kubelet, as it is written.
pub(super) fn reported(node: &Node) -> &str {
    node.status
        .as_ref()
        .and_then(|status| status.node_info.as_ref())
        .map_or("", |info| &info.kubelet_version)
}

pub(in crate::openshift) fn kubelet_version(node: &Node) -> Result<Version, semver::Error> {
    reported(node).trim_start_matches('v').parse()
}

pub(super) fn condition(nodes: &[Arc<Node>], release: &Release) -> Condition {
    let mut by_skew: BTreeMap<Skew, Vec<&Node>> = BTreeMap::new();
    for node in nodes {
        by_skew
            .entry(Skew::of(node, release))
            .or_default()
            .push(node);
    }
    let (skew, nodes) = by_skew.pop_first().unwrap_or((Skew::Synced, Vec::new()));
    let (status, reason) = match skew {
        Skew::Unsupported => (ConditionStatus::False, "KubeletMinorVersionUnsupported"),
        Skew::Ahead => (ConditionStatus::Unknown, "KubeletMinorVersionAhead"),
        Skew::Unknown => (ConditionStatus::Unknown, "KubeletVersionUnknown"),
        Skew::UnsupportedNext => (
            ConditionStatus::False,
            "KubeletMinorVersionUnsupportedNextUpgrade",
        ),
        Skew::SupportedNext => (
            ConditionStatus::True,
            "KubeletMinorVersionSupportedNextUpgrade",
        ),
        Skew::Synced => (ConditionStatus::True, "KubeletMinorVersionsSynced"),
    };
    Condition::new(TYPE, status)
        .reason(reason)
        .message(message(skew, &nodes, release))
}

fn message(skew: Skew, nodes: &[&Node], release: &Release) -> String {
    let (kubelet, version) = if release.is(Fact::SPEAKS_OF_MAJOR_VERSIONS) {
        ("Kubelet", "version")
    } else {
        ("kubelet", "minor version")
    };
    let place = match nodes {
        [one] => format!("on node {}", one.name_str()),
        [a, b] => format!("on nodes {} and {}", a.name_str(), b.name_str()),
        [a, b, c] => format!(
            "on nodes {}, {}, and {}",
            a.name_str(),
            b.name_str(),
            c.name_str()
        ),
        many => format!("on {} nodes", many.len()),
    };
    let (subject, is, it) = match nodes {
        [one] => (
            format!(
                "{version} ({}) {place}",
                reported(one).trim_start_matches('v')
            ),
            "is",
            "it",
        ),
        _ => (format!("{version}s {place}"), "are", "they"),
    };
    let server = format!(
        "the target API server version ({})",
        release.kubernetes_version().trim_start_matches('v')
    );
    let next = format!("the next OpenShift {version} upgrade");
    match skew {
        Skew::Unsupported => {
            format!("Unsupported {kubelet} {subject} {is} too far behind {server}.")
        }
        Skew::Ahead => format!("Unsupported {kubelet} {subject} {is} ahead of {server}."),
        Skew::Unknown => format!("Unable to determine the kubelet version {place}."),
        Skew::UnsupportedNext => format!("Kubelet {subject} will not be supported in {next}."),
        Skew::SupportedNext => format!(
            "Kubelet {subject} {is} behind the expected API server version; nevertheless, {it} will continue to be \
             supported in {next}."
        ),
        Skew::Synced => format!("Kubelet and API server {version}s are synced."),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{NodeStatus, NodeSystemInfo};
    use kubestage_kubernetes::machinery::meta;

    use super::*;

    fn judge(release: &str, kubelets: &[&str]) -> Condition {
        let node = |(index, version): (usize, &&str)| {
            let info = NodeSystemInfo {
                kubelet_version: (*version).into(),
                ..Default::default()
            };
            let status = NodeStatus {
                node_info: Some(info),
                ..Default::default()
            };
            Arc::new(Node {
                metadata: meta::named("", &format!("n{index}")),
                status: Some(status),
                spec: None,
            })
        };
        condition(
            &kubelets.iter().enumerate().map(node).collect::<Vec<_>>(),
            &release.parse().unwrap(),
        )
    }

    #[test]
    fn an_even_minor_tolerates_two_minors_and_an_odd_one_one() {
        for (release, kubelet, reason) in [
            ("4.17", "v1.30.4", "KubeletMinorVersionsSynced"),
            ("4.17", "v1.29.5", "KubeletMinorVersionSupportedNextUpgrade"),
            ("4.17", "v1.28.7", "KubeletMinorVersionUnsupported"),
            (
                "4.18",
                "v1.30.4",
                "KubeletMinorVersionUnsupportedNextUpgrade",
            ),
            (
                "4.18",
                "v1.29.5+abc",
                "KubeletMinorVersionUnsupportedNextUpgrade",
            ),
            ("4.18", "v1.28.7", "KubeletMinorVersionUnsupported"),
            ("4.18", "v1.32.0", "KubeletMinorVersionAhead"),
            ("4.18", "", "KubeletVersionUnknown"),
        ] {
            assert_eq!(
                judge(release, &[kubelet]).reason,
                reason,
                "{kubelet} on {release}"
            );
        }
    }

    #[test]
    fn up_to_three_nodes_are_named_and_more_are_counted() {
        let message = |count| judge("4.18", &vec!["v1.29.5"; count]).message;
        assert!(message(1).starts_with("Kubelet minor version (1.29.5) on node n0 will not"));
        assert!(message(3).starts_with("Kubelet minor versions on nodes n0, n1, and n2 will not"));
        assert!(message(4).starts_with("Kubelet minor versions on 4 nodes will not"));
    }
}
