//! Picks the TuneD profile for a node from the Tuneds' `recommend` entries.
//!
//! The entries of all Tuneds are tried by priority, lowest first. An entry takes a node by the
//! labels of the node or of its pods, by the node's pool, or always if it has no rule. Only an
//! entry that takes a node by its pool yields kernel arguments.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/pkg/operator/profilecalculator.go`.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use kubestage_openshift::Labels;
use kubestage_openshift::machineconfig::MachineConfigPool;
use kubestage_openshift::tuned::{Match, MatchType, Recommend, Tuned, TunedProfile};

/// What entries can ask about a node.
pub(crate) struct Candidate<'a> {
    pub labels: &'a Labels,
    pub pod_labels: &'a [&'a Labels],
    pub pools: &'a [&'a MachineConfigPool],
}

pub(crate) struct Choice<'a> {
    pub entry: &'a Recommend,
    /// Set if the node was taken by way of its pool, which then gets the profile's kernel
    /// arguments.
    pub config_labels: Option<&'a Labels>,
}

/// All entries in the order in which they are tried. Those of equal priority keep the order of
/// `tuneds`, and their position within one.
pub(crate) fn ranked<T: Borrow<Tuned>>(tuneds: &[T]) -> Vec<&Recommend> {
    let mut entries: Vec<_> = tuneds
        .iter()
        .flat_map(|tuned| &tuned.borrow().spec.recommend)
        .collect();
    entries.sort_by_key(|entry| entry.priority);
    entries
}

/// The Tuned that `entry` was taken from.
pub(crate) fn origin<'a, T: Borrow<Tuned>>(
    entry: &Recommend,
    tuneds: &'a [T],
) -> Option<&'a Tuned> {
    tuneds.iter().map(Borrow::borrow).find(|tuned| {
        tuned
            .spec
            .recommend
            .iter()
            .any(|its| std::ptr::eq(its, entry))
    })
}

/// All profiles, by name. Of two with one name, the earlier Tuned's counts.
pub(crate) fn profiles<T: Borrow<Tuned>>(tuneds: &[T]) -> Vec<TunedProfile> {
    let mut by_name = BTreeMap::new();
    for profile in tuneds.iter().flat_map(|tuned| &tuned.borrow().spec.profile) {
        by_name.entry(&profile.name).or_insert(profile);
    }
    by_name.into_values().cloned().collect()
}

/// The entries that take a node, best first.
pub(crate) fn choices<'a>(
    entries: &[&'a Recommend],
    node: &Candidate,
) -> impl Iterator<Item = Choice<'a>> {
    entries.iter().filter_map(|entry| {
        let unconditional = entry.match_.is_empty() && entry.machine_config_labels.is_none();
        if unconditional || any_matches(&entry.match_, node) {
            return Some(Choice {
                entry,
                config_labels: None,
            });
        }
        let labels = entry.machine_config_labels.as_ref()?;
        let in_pool = node.pools.iter().any(|pool| pool.selects_config(labels));
        in_pool.then_some(Choice {
            entry,
            config_labels: Some(labels),
        })
    })
}

pub(crate) fn uses_pod_labels(matches: &[Match]) -> bool {
    matches
        .iter()
        .any(|rule| rule.type_ == Some(MatchType::Pod) || uses_pod_labels(&rule.match_))
}

/// Siblings are alternatives; a nested list must hold as well.
fn any_matches(matches: &[Match], node: &Candidate) -> bool {
    matches.iter().any(|rule| {
        let has = |labels: &Labels| {
            labels
                .get(&rule.label)
                .is_some_and(|found| rule.value.as_ref().is_none_or(|wanted| wanted == found))
        };
        let holds = match rule.type_ {
            Some(MatchType::Pod) => node.pod_labels.iter().any(|labels| has(labels)),
            Some(MatchType::Node) | None => has(node.labels),
        };
        holds && (rule.match_.is_empty() || any_matches(&rule.match_, node))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The profile for a worker labelled `disk=ssd` with a pod labelled `app=db`, and whether it
    /// came by the pool.
    fn pick(recommend: Value) -> Option<(String, bool)> {
        let tuneds: [Tuned; 1] =
            [
                serde_json::from_value(json!({"metadata": {}, "spec": {"recommend": recommend}}))
                    .unwrap(),
            ];
        let [_, worker] = MachineConfigPool::built_in();
        let labels = [("disk".into(), "ssd".into())].into();
        let pod = [("app".into(), "db".into())].into();
        let node = Candidate {
            labels: &labels,
            pod_labels: &[&pod],
            pools: &[&worker],
        };
        let entries = ranked(&tuneds);
        choices(&entries, &node)
            .next()
            .map(|choice| (choice.entry.profile.clone(), choice.config_labels.is_some()))
    }

    fn takes(matches: Value) -> bool {
        pick(json!([{"profile": "p", "priority": 1, "match": matches}])).is_some()
    }

    #[test]
    fn the_lowest_priority_wins_and_ties_go_by_position() {
        let entries = [("c", 9), ("b", 2), ("a", 2)]
            .map(|(name, rank)| json!({"profile": name, "priority": rank}));
        assert_eq!(pick(json!(entries)), Some(("b".into(), false)));
    }

    #[test]
    fn siblings_are_or_and_nesting_is_and() {
        assert!(takes(json!([{"label": "gpu"}, {"label": "disk"}])));
        assert!(!takes(json!([{"label": "disk", "value": "hdd"}])));
        assert!(takes(
            json!([{"label": "disk", "match": [{"label": "app", "type": "pod"}]}])
        ));
        assert!(!takes(
            json!([{"label": "disk", "match": [{"label": "app"}]}])
        ));
        assert!(!takes(
            json!([{"label": "disk", "match": [{"lable": "disk"}]}])
        ));
    }

    #[test]
    fn a_hit_by_match_yields_no_machine_config() {
        let entry = |label: &str, role: &str| {
            let labels = json!({"machineconfiguration.openshift.io/role": role});
            json!([{
                "profile": "p",
                "priority": 1,
                "match": [{"label": label}],
                "machineConfigLabels": labels
            }])
        };
        assert_eq!(pick(entry("disk", "worker")), Some(("p".into(), false)));
        assert_eq!(pick(entry("gpu", "worker")), Some(("p".into(), true)));
        assert_eq!(pick(entry("gpu", "master")), None);
    }
}
