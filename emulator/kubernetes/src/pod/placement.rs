//! Whether a pod may be on a node, by taints, node affinity and host ports.
//!
//! The scheduler filters with these rules, the kubelet checks them again at admission, and the
//! DaemonSet controller picks its nodes with them.
//!
//! Upstream: `k8s.io/api/core/v1/toleration.go`,
//! `k8s.io/component-helpers/scheduling/corev1/nodeaffinity/nodeaffinity.go`,
//! `k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodeports/node_ports.go`.

use k8s_openapi::api::core::v1::{
    Node, NodeSelector, NodeSelectorTerm, PodSpec, Taint, Toleration,
};

use super::{ContainerType, NodeExt};
use crate::machinery::labels;
use crate::machinery::meta::Meta;

/// A toleration without a key or an effect matches any.
pub fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let unset_or = |field: &Option<String>, wanted: &str| {
        field
            .as_deref()
            .is_none_or(|set| set.is_empty() || set == wanted)
    };
    let same_value = toleration.value.as_deref().unwrap_or_default()
        == taint.value.as_deref().unwrap_or_default();
    unset_or(&toleration.effect, &taint.effect)
        && unset_or(&toleration.key, &taint.key)
        && (toleration.operator.as_deref() == Some("Exists") || same_value)
}

pub fn is_tolerated(spec: &PodSpec, taint: &Taint) -> bool {
    spec.tolerations
        .iter()
        .flatten()
        .any(|toleration| tolerates(toleration, taint))
}

/// The node's taints of these effects that the pod does not tolerate.
pub fn untolerated<'a>(
    spec: &'a PodSpec,
    node: &'a Node,
    effects: &'a [&str],
) -> impl Iterator<Item = &'a Taint> {
    node.taints()
        .iter()
        .filter(|taint| effects.contains(&taint.effect.as_str()) && !is_tolerated(spec, taint))
}

/// The effects that keep a new pod away.
pub const BARRING: &[&str] = &["NoSchedule", "NoExecute"];

pub fn required_node_affinity(spec: &PodSpec) -> Option<&NodeSelector> {
    spec.affinity
        .as_ref()?
        .node_affinity
        .as_ref()?
        .required_during_scheduling_ignored_during_execution
        .as_ref()
}

/// Whether the node passes both the node selector and the required node affinity.
pub fn wants(spec: &PodSpec, node: &Node) -> bool {
    labels::contains(node.label_map(), spec.node_selector.as_ref())
        && required_node_affinity(spec).is_none_or(|selector| selects(selector, node))
}

pub fn selects(selector: &NodeSelector, node: &Node) -> bool {
    selector
        .node_selector_terms
        .iter()
        .any(|term| term_matches(term, node))
}

/// Whether the node meets every requirement of the term. An empty term matches no node.
pub fn term_matches(term: &NodeSelectorTerm, node: &Node) -> bool {
    let on_labels = term
        .match_expressions
        .iter()
        .flatten()
        .map(|rule| (rule, node.label(&rule.key)));
    let on_name = term
        .match_fields
        .iter()
        .flatten()
        .map(|rule| (rule, Some(node.name_str())));
    let mut rules = on_labels.chain(on_name).peekable();
    rules.peek().is_some()
        && rules
            .all(|(rule, value)| labels::satisfies(value, &rule.operator, rule.values.as_deref()))
}

/// A port that a pod takes on its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPort {
    port: i32,
    protocol: String,
    /// `None` stands for every address.
    address: Option<String>,
}

impl HostPort {
    /// The ports of the containers that run for as long as the pod does.
    pub fn of(spec: &PodSpec) -> Vec<Self> {
        let lasting = super::containers(spec)
            .filter(|(container_type, _)| *container_type != ContainerType::Init);
        let ports = lasting
            .flat_map(|(_, container)| container.ports.iter().flatten())
            .filter_map(|port| {
                // On the host's network, every container port is a host port.
                let implied = (spec.host_network == Some(true)).then_some(port.container_port);
                Some(Self {
                    port: port.host_port.filter(|port| *port > 0).or(implied)?,
                    protocol: port.protocol.clone().unwrap_or_else(|| "TCP".to_owned()),
                    address: port
                        .host_ip
                        .clone()
                        .filter(|address| !["", "0.0.0.0"].contains(&address.as_str())),
                })
            });
        ports.collect()
    }

    pub fn clashes(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}
