//! The cases that the random generator does not make, above all the race of concurrent pods that
//! `nodes/concurrent-numa` reproduces.
//!
//! Kubelet 1.17 picks a pod's NUMA node at admission, and takes its CPUs only when it starts. Two
//! pods that are admitted together are then promised the same CPUs, and one of them spills into the
//! other node.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::case::{Case, Devices, Hardware, MINOR, Outcome, Placement, State, Step};
use super::generate::{LASTING, base_settings, pod_of};

const NIC: &str = "example.com/nic";

/// The race, for a kubelet of this version. Only the first two cases have pods that come together.
pub fn races(minor: u32) -> Vec<Case> {
    let together = vec![
        Step::Create(vec![pod("a", 2, 0), pod("b", 2, 0)]),
        Step::Create(vec![pod("c", 3, 0)]),
    ];
    let with_devices = vec![Step::Create(vec![pod("a", 2, 1), pod("b", 2, 1)])];
    let in_turn = [pod("a", 2, 0), pod("b", 3, 0), pod("c", 2, 0)]
        .map(|pod| Step::Create(vec![pod]))
        .into();
    let case = |(name, steps)| Case {
        name: format!("race-1-{minor}-{name}"),
        minor,
        on_openshift: false,
        hardware: hardware(),
        settings: settings(),
        steps,
    };
    [
        ("together", together),
        ("with-devices", with_devices),
        ("in-turn", in_turn),
    ]
    .map(case)
    .into()
}

/// After a reboot the first pod is refused at its second container, and the next pod finds the
/// first one's CPUs taken.
pub fn refused_halfway() -> Case {
    let first = pod_of(
        "a",
        json!({"containers": [container("first", 2, 0), container("second", 1, 1)]}),
    );
    let steps = vec![
        Step::Create(vec![first]),
        Step::Create(vec![pod("b", 2, 0)]),
        Step::Reboot,
        Step::Create(vec![pod("c", 3, 0)]),
    ];
    Case {
        name: "refused-halfway".into(),
        minor: MINOR,
        on_openshift: false,
        hardware: hardware(),
        settings: settings(),
        steps,
    }
}

fn pod(name: &str, cpus: u32, nics: u32) -> Pod {
    pod_of(name, json!({"containers": [container("main", cpus, nics)]}))
}

fn container(name: &str, cpus: u32, nics: u32) -> Value {
    let mut limits = json!({"cpu": cpus.to_string(), "memory": "256Mi"});
    if nics > 0 {
        limits[NIC] = nics.to_string().into();
    }
    json!({"name": name, "image": LASTING, "resources": {"limits": limits}})
}

fn hardware() -> Hardware {
    let devices = vec![Devices {
        name: NIC,
        count: 2,
        numa_node: Some(0),
    }];
    Hardware {
        cpus: 8,
        sockets: 2,
        numa_nodes: 2,
        threads_per_core: 1,
        devices,
        hugepages: None,
    }
}

fn settings() -> Value {
    let mut settings = base_settings();
    settings["cpuManagerPolicy"] = "static".into();
    settings["reservedSystemCPUs"] = "0".into();
    settings["topologyManagerPolicy"] = "single-numa-node".into();
    settings
}

/// Checks that a pod spans NUMA nodes exactly in those cases where pods came together to an old
/// kubelet.
pub fn check_races(played: &[(&Case, &Outcome)]) -> Result<()> {
    for (case, outcome) in played {
        let Outcome::Ran { after_steps, .. } = outcome else {
            anyhow::bail!("in {}, the kubelet did not start", case.name)
        };
        let spans_nodes = |placement: &Placement| {
            let mut nodes = placement
                .cpus
                .iter()
                .flat_map(|cpus| cpus.iter())
                .map(|cpu| case.hardware.numa_node_of(cpu));
            nodes
                .next()
                .is_some_and(|first| nodes.any(|node| node != first))
        };
        let spills = after_steps
            .iter()
            .flatten()
            .any(|pod| matches!(&pod.state, State::Running(all) if all.iter().any(spans_nodes)));
        let came_together = case
            .steps
            .iter()
            .any(|step| matches!(step, Step::Create(pods) if pods.len() > 1));
        let told = if spills {
            "a pod spans two NUMA nodes"
        } else {
            "no pod spans two NUMA nodes"
        };
        ensure!(
            spills == (came_together && case.minor < 18),
            "{}: {told}, which is not what is known of it",
            case.name
        );
        println!("{}: {told}", case.name);
    }
    Ok(())
}
