//! The API types and their CRDs.

use kube::ResourceExt;
use kubestage_openshift::config::{CpuPartitioning, Infrastructure};
use kubestage_openshift::machineconfig::{MachineConfigPool, SeveralCustomPools};
use kubestage_openshift::{Condition, Conditions, Labels, crds, from_manifest, node_tuning_crds};
use serde_json::json;

#[test]
fn crds_have_the_names_that_people_type() {
    let names: Vec<_> = crds()
        .iter()
        .chain(&node_tuning_crds())
        .map(ResourceExt::name_any)
        .collect();
    for name in [
        "nodes.config.openshift.io",
        "tuneds.tuned.openshift.io",
        "kubeschedulers.operator.openshift.io",
    ] {
        assert!(
            names.iter().any(|found| found == name),
            "{name} is not among {names:?}"
        );
    }
}

#[test]
fn the_kinds_that_are_more_than_outlines_count_as_modelled() {
    for crd in crds()
        .iter()
        .chain(&node_tuning_crds())
        .filter(|crd| crd.spec.group != "project.openshift.io")
    {
        let is_outline = crd
            .annotations()
            .contains_key(kubestage_openshift::outlines::ANNOTATION);
        let is_modelled = kubestage_openshift::is_modelled(&crd.spec.group, &crd.spec.names.kind);
        assert_eq!(is_modelled, !is_outline, "{}", crd.name_any());
    }
}

#[test]
fn a_manifest_may_lack_its_spec() {
    let manifest =
        json!({"metadata": {"name": "cluster"}, "status": {"cpuPartitioning": "AllNodes"}});
    let infrastructure: Infrastructure = from_manifest(&manifest).unwrap();
    assert_eq!(
        infrastructure.status.unwrap().cpu_partitioning,
        CpuPartitioning::AllNodes
    );
}

#[test]
fn master_beats_custom_and_custom_beats_worker() {
    let custom = ["a", "b"].map(|name| {
        let selector = json!({"matchLabels": {format!("node-role.kubernetes.io/{name}"): null}});
        from_manifest(&json!({"metadata": {"name": name}, "spec": {"nodeSelector": selector}}))
            .unwrap()
    });
    let pools = [MachineConfigPool::built_in(), custom].concat();
    let of = |roles: &[&str]| {
        let labels: Labels = roles
            .iter()
            .map(|role| (format!("node-role.kubernetes.io/{role}"), "".into()))
            .collect();
        let found = MachineConfigPool::of_node(&pools, &labels)?;
        Ok(found
            .iter()
            .map(|pool| pool.name_any())
            .collect::<Vec<_>>()
            .join(" "))
    };
    assert_eq!(of(&["master", "worker"]), Ok("master".into()));
    assert_eq!(of(&["master", "a"]), Ok("master".into()));
    assert_eq!(of(&["worker", "a"]), Ok("a worker".into()));
    assert_eq!(of(&["worker", "a", "b"]), Err(SeveralCustomPools(2)));
}

#[test]
fn only_a_new_status_moves_the_transition_time() {
    let at = |second| jiff::Timestamp::from_second(second).unwrap();
    let mut conditions = Vec::new();
    conditions.set(Condition::new("Available", true), at(1));
    conditions.set(Condition::new("Available", true).message("still"), at(2));
    assert_eq!(
        conditions[0].last_transition_time.as_ref().unwrap().0,
        at(1)
    );
    conditions.set(Condition::new("Available", false), at(3));
    assert_eq!(
        conditions[0].last_transition_time.as_ref().unwrap().0,
        at(3)
    );
}
