//! The managers together, from a kubelet's configuration and a pod's spec to what each container
//! holds.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::kubelet::settings::tests::start;

/// CPUs 0-3 and 4-7 with 8Gi each.
const TWO_NODES: &str = "{cpus: 8, numaNodes: 2}";
/// Cores 0-3 and 4-7, whose second threads are 8-11 and 12-15.
const WITH_THREADS: &str = "{cpus: 16, numaNodes: 2, threadsPerCore: 2}";
const PINNED_MEMORY: &str =
    "memoryManagerPolicy: Static, reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]";

fn kubelet(minor: u32, hardware: &str, policy: &str, more: &str) -> Managers {
    let config = format!(
        "{{cpuManagerPolicy: static, reservedSystemCPUs: '0', topologyManagerPolicy: {policy}, {more}}}"
    );
    start(minor, hardware, "", &config).unwrap().1
}

/// A Guaranteed pod from words like `init:2 sidecar:1 app:2,memory=3Gi,a.io/nic=1`.
fn pod(containers: &str) -> PodSpec {
    let mut spec = json!({"initContainers": [], "containers": []});
    for word in containers.split(' ') {
        let (part, limits) = word.split_once(':').unwrap();
        let mut container = json!({"name": part, "resources": {"limits": {"memory": "100Mi"}}});
        for limit in limits.split(',') {
            let (name, amount) = limit.split_once('=').unwrap_or(("cpu", limit));
            container["resources"]["limits"][name] = amount.into();
        }
        container["restartPolicy"] = if part == "sidecar" {
            "Always".into()
        } else {
            Value::Null
        };
        spec[if part == "app" {
            "containers"
        } else {
            "initContainers"
        }]
        .as_array_mut()
        .unwrap()
        .push(container);
    }
    serde_json::from_value(spec).unwrap()
}

fn cpus(grant: &Grant) -> String {
    grant
        .containers
        .iter()
        .map(|assignment| assignment.cpus.to_string())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Admits the pods one after another, and gives each one's CPUs or the reason for its refusal.
fn admit(managers: &mut Managers, pods: &[&str]) -> Vec<String> {
    let outcome = |words: &&str| {
        managers.admit(&pod(words)).map_or_else(
            |refusal| refusal.explain(Version::new(34, 3)).0.to_owned(),
            |grant| cpus(&grant),
        )
    };
    pods.iter().map(outcome).collect()
}

#[test]
fn each_policy_deals_with_a_fragmented_machine_in_its_own_way() {
    for (policy, expected) in [
        ("none", ["1-2", "3-5", "6-7"]),
        ("best-effort", ["1-2", "4-6", "3,7"]),
        ("restricted", ["1-2", "4-6", "TopologyAffinityError"]),
        ("single-numa-node", ["1-2", "4-6", "TopologyAffinityError"]),
    ] {
        assert_eq!(
            admit(
                &mut kubelet(34, TWO_NODES, policy, ""),
                &["app:2", "app:3", "app:2"]
            ),
            expected,
            "{policy}"
        );
    }
}

#[test]
fn only_restricted_lets_a_request_span_nodes_when_none_could_hold_it() {
    assert_eq!(
        admit(&mut kubelet(34, TWO_NODES, "restricted", ""), &["app:5"]),
        ["1,4-7"]
    );
    assert_eq!(
        admit(
            &mut kubelet(34, TWO_NODES, "single-numa-node", ""),
            &["app:5"]
        ),
        ["TopologyAffinityError"]
    );
}

#[test]
fn pod_scope_keeps_containers_together_that_container_scope_parts() {
    assert_eq!(
        admit(
            &mut kubelet(34, TWO_NODES, "restricted", ""),
            &["app:2 app:2"]
        ),
        ["1-2 4-5"]
    );
    let mut managers = kubelet(34, TWO_NODES, "restricted", "topologyManagerScope: pod");
    assert_eq!(admit(&mut managers, &["app:2 app:2"]), ["4-5 6-7"]);
}

#[test]
fn taking_cpus_late_spills_the_pod_that_starts_second() {
    let mut managers = kubelet(17, TWO_NODES, "single-numa-node", "");
    let [mut first, mut second] = ["app:2"; 2].map(|words| managers.admit(&pod(words)).unwrap());
    managers.take_cpus(&mut second, 0).unwrap();
    managers.take_cpus(&mut first, 0).unwrap();
    assert_eq!([cpus(&second), cpus(&first)], ["1-2", "3-4"]);
}

#[test]
fn fractional_and_burstable_containers_stay_in_the_shared_pool() {
    let mut managers = kubelet(34, TWO_NODES, "single-numa-node", "");
    assert_eq!(
        admit(&mut managers, &["app:1500m app:1", "app:2,memory=0"]),
        [" 1", ""]
    );
    assert_eq!(managers.cpu.unwrap().shared().to_string(), "0,2-7");
}

#[test]
fn whole_cores_go_first_and_a_lone_thread_fills_a_half_used_one() {
    let mut managers = kubelet(34, WITH_THREADS, "none", "");
    assert_eq!(
        admit(&mut managers, &["app:2", "app:1", "app:8", "app:3"]),
        ["1,9", "8", "4-7,12-15", "2-3,10"]
    );
}

#[test]
fn full_cores_only_refuses_odd_requests_and_the_siblings_of_reserved_cpus() {
    let mut managers = kubelet(
        34,
        WITH_THREADS,
        "none",
        "cpuManagerPolicyOptions: {full-pcpus-only: 'true'}",
    );
    let mut refusal = |words| {
        managers
            .admit(&pod(words))
            .unwrap_err()
            .explain(Version::new(34, 3))
            .1
    };
    assert_eq!(
        refusal("app:3"),
        "SMT Alignment Error: requested 3 cpus not multiple cpus per core = 2"
    );
    assert!(refusal("app:16").contains("available physical CPUs = 14, requested CPUs = 16"));
}

#[test]
fn init_containers_lend_their_cpus_and_sidecars_do_not() {
    let outcome = |pods| admit(&mut kubelet(34, TWO_NODES, "single-numa-node", ""), pods);
    assert_eq!(outcome(&["init:2 app:3"]), ["1-2 1-3"]);
    assert_eq!(outcome(&["sidecar:2 app:3"]), ["1-2 4-6"]);
    // What an init container holds ties the next container to its node.
    assert_eq!(outcome(&["init:1 app:4"]), ["TopologyAffinityError"]);
}

#[test]
fn a_device_draws_the_cpus_to_its_node_unless_it_has_no_locality() {
    let hardware =
        "{cpus: 8, numaNodes: 2, devices: [{name: a.io/nic, numaNode: 1}, {name: a.io/key}]}";
    let mut managers = kubelet(34, hardware, "single-numa-node", "");
    assert_eq!(
        admit(
            &mut managers,
            &[
                "app:1,a.io/nic=1",
                "app:1,a.io/key=1",
                "app:1,a.io/nic=1",
                "app:1,a.io/key=1"
            ]
        ),
        [
            "4",
            "1",
            "TopologyAffinityError",
            "UnexpectedAdmissionError"
        ]
    );
}

#[test]
fn memory_moves_a_pod_to_the_node_that_has_it_and_fails_late_when_none_has() {
    let mut managers = kubelet(34, TWO_NODES, "single-numa-node", PINNED_MEMORY);
    assert_eq!(
        admit(&mut managers, &["app:1,memory=5Gi"; 3]),
        ["1", "4", "UnexpectedAdmissionError"]
    );
}

#[test]
fn nodes_that_share_a_block_can_only_be_had_together_until_it_is_freed() {
    let mut managers = kubelet(34, TWO_NODES, "restricted", PINNED_MEMORY);
    let wide = managers.admit(&pod("app:500m,memory=9Gi")).unwrap();
    assert_eq!(
        wide.containers[0].memory.as_ref().unwrap().mask,
        Mask::of([0, 1])
    );
    assert_eq!(admit(&mut managers, &["app:1"]), ["TopologyAffinityError"]);
    managers.release(wide);
    assert_eq!(admit(&mut managers, &["app:1"]), ["1"]);
}

#[test]
fn unequal_preferred_masks_made_a_preferred_hint_before_kubernetes_1_24() {
    let hardware = "{cpus: 8, numaNodes: 2, devices: [{name: a.io/nic, numaNode: 1}]}";
    let outcome = |minor| {
        admit(
            &mut kubelet(minor, hardware, "restricted", ""),
            &["app:6,a.io/nic=1"],
        )
    };
    assert_eq!(
        [outcome(23), outcome(24)],
        [["1-2,4-7"], ["TopologyAffinityError"]]
    );
}

#[test]
fn masks_are_walked_by_width_and_then_in_dictionary_order() {
    let pairs: Vec<Vec<_>> = Mask::of(0..4).subsets()[4..10]
        .iter()
        .map(|mask| mask.nodes().collect())
        .collect();
    assert_eq!(pairs, [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]);
}

fn any_pod() -> impl Strategy<Value = String> {
    let container = |part| {
        (part, 1..6, 1..5, 0..2).prop_map(|(part, cpus, memory, nics)| {
            format!("{part}:{cpus},memory={memory}Gi,a.io/nic={nics}")
        })
    };
    let init = prop::collection::vec(
        container(prop::sample::select(&["init", "sidecar"][..])),
        0..3,
    );
    (
        init,
        prop::collection::vec(container(prop::sample::select(&["app"][..])), 1..3),
    )
        .prop_map(|(init, apps)| [init, apps].concat().join(" "))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 150, failure_persistence: None, ..Config::default() })]

    /// Each step admits a pod, after releasing an earlier one if its index finds any.
    #[test]
    fn nothing_is_given_twice_reserved_cpus_are_never_given_and_all_comes_back(
        minor in prop::sample::select(&[17, 21, 34][..]),
        policy in prop::sample::select(&["none", "best-effort", "restricted", "single-numa-node"][..]),
        scope in prop::sample::select(&["container", "pod"][..]),
        (sockets, nodes) in prop::sample::select(&[(1, 1), (2, 2), (1, 2), (4, 2), (2, 4)][..]),
        threads in 1..3,
        steps in prop::collection::vec((any_pod(), 0..6usize), 1..12),
    ) {
        let hardware = format!(
            "{{cpus: 24, sockets: {sockets}, numaNodes: {nodes}, threadsPerCore: {threads}, memory: 48Gi,
               devices: [{{name: a.io/nic, count: 3, numaNode: 0}}, {{name: a.io/nic, count: 3, numaNode: {}}}]}}",
            nodes - 1
        );
        let fresh = || kubelet(minor, &hardware, policy, &format!("topologyManagerScope: {scope}, {PINNED_MEMORY}"));
        let mut managers = fresh();
        let mut grants = Vec::<Grant>::new();
        let layout = fresh().cpu.unwrap().layout;
        for (words, leaving) in steps {
            if leaving < grants.len() {
                managers.release(grants.remove(leaving));
            }
            let Ok(mut grant) = managers.admit(&pod(&words)) else { continue };
            (0..grant.containers.len()).for_each(|container| _ = managers.take_cpus(&mut grant, container));
            grants.push(grant);

            let mut taken = CpuSet::new();
            let mut nics = BTreeSet::new();
            for assignment in grants.iter().flat_map(|grant| &grant.containers) {
                prop_assert!(!assignment.cpus.contains(0));
                prop_assert!(assignment.cpus.is_disjoint(&managers.cpu.as_ref().unwrap().shared()));
                if policy == "single-numa-node" && !managers.late_cpus {
                    prop_assert_eq!(layout.units(&assignment.cpus, |cpu| cpu.numa).len(), 1);
                }
            }
            // Only an init container, which has ended by then, may share with later containers of
            // its own pod.
            for grant in &grants {
                let before = taken.clone();
                let nics_before = nics.clone();
                let mut lasting = CpuSet::new();
                let mut lasting_nics = BTreeSet::new();
                for assignment in &grant.containers {
                    let own_nics = assignment.devices.get("a.io/nic").cloned().unwrap_or_default();
                    prop_assert!(assignment.cpus.is_disjoint(&before.union(&lasting)));
                    prop_assert!(own_nics.is_disjoint(&(&nics_before | &lasting_nics)));
                    taken = taken.union(&assignment.cpus);
                    nics = &nics | &own_nics;
                    if !assignment.lends {
                        lasting = lasting.union(&assignment.cpus);
                        lasting_nics = &lasting_nics | &own_nics;
                    }
                }
            }
            prop_assert_eq!(taken.union(&managers.cpu.as_ref().unwrap().pool), layout.all());
        }
        grants.into_iter().for_each(|grant| managers.release(grant));
        prop_assert_eq!(managers.cpu.unwrap().pool, layout.all());
        prop_assert_eq!((managers.memory, managers.devices), (fresh().memory, fresh().devices));
    }
}
