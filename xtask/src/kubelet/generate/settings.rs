//! Draws a kubelet's settings, and mistakes in them.
//!
//! The settings are those of the topology, CPU and memory managers, which decide where a container
//! runs. The mistakes come from a fixed list, and show whether the fake refuses to start where the
//! real kubelet does, in the same words.

use serde_json::{Value, json};

use super::Dice;
use crate::kubelet::case::Hardware;

/// The settings whose defaults differ between the real kubelet, plain Kubernetes and OpenShift.
pub fn base() -> Value {
    json!({
        "maxPods": 250,
        "systemReserved": {"cpu": "500m", "memory": "1Gi"},
        "evictionHard": {"memory.available": "100Mi"},
    })
}

/// On OpenShift a KubeletConfig cannot set feature gates, and the platform's pods count against the
/// number of pods.
pub(super) fn draw(
    dice: &mut Dice,
    hardware: &Hardware,
    policy: &str,
    on_openshift: bool,
) -> Value {
    let mut settings = base();
    settings["topologyManagerPolicy"] = policy.into();
    settings["topologyManagerScope"] = dice.pick(&["container", "pod"]).into();
    if dice.chance(30) {
        settings["topologyManagerPolicyOptions"] = json!({"prefer-closest-numa-nodes": "true"});
    }
    if dice.chance(88) {
        cpu_manager(dice, &mut settings, hardware, on_openshift);
    }
    if dice.chance(50) {
        let reserve =
            |node: u32, amount: &str| json!({"numaNode": node, "limits": {"memory": amount}});
        let last = hardware.numa_nodes - 1;
        settings["memoryManagerPolicy"] = "Static".into();
        let is_split = last > 0 && dice.chance(40);
        settings["reservedMemory"] = if is_split {
            json!([reserve(0, "562Mi"), reserve(last, "562Mi")])
        } else {
            json!([reserve(0, "1124Mi")])
        };
    }
    if dice.chance(6) {
        settings["cpuCFSQuota"] = false.into();
    }
    if dice.chance(10) {
        settings["podsPerCore"] = if on_openshift { 10 } else { 1 }.into();
    }
    if !on_openshift && dice.chance(8) {
        settings["maxPods"] = dice.0.u32(3..=4).into();
    }
    settings
}

fn cpu_manager(dice: &mut Dice, settings: &mut Value, hardware: &Hardware, on_openshift: bool) {
    const FULL_CORES: &str = "full-pcpus-only";
    const ACROSS_NUMA: &str = "distribute-cpus-across-numa";
    const BY_CACHE: &str = "prefer-align-cpus-by-uncorecache";
    const STRICT: &str = "strict-cpu-reservation";
    settings["cpuManagerPolicy"] = "static".into();
    if dice.chance(60) {
        let last = hardware.cpus - 1;
        let lists = [
            "0".to_owned(),
            "0-1".to_owned(),
            format!("0,{}", hardware.cores().min(last)),
            format!("1,{last}"),
        ];
        settings["reservedSystemCPUs"] = dice.pick(&lists).into();
    } else {
        settings["systemReserved"]["cpu"] = dice.pick(&["500m", "1500m", "2"]).into();
    }
    let mut choices: Vec<&[&str]> = vec![
        &[],
        &[],
        &[],
        &[FULL_CORES],
        &[STRICT],
        &[ACROSS_NUMA],
        &[ACROSS_NUMA, FULL_CORES],
        &[BY_CACHE],
        &[BY_CACHE, STRICT],
    ];
    if !on_openshift {
        choices.extend([
            &["distribute-cpus-across-cores"][..],
            &["align-by-socket"],
            &["align-by-socket", ACROSS_NUMA],
        ]);
        settings["featureGates"] = json!({
            "CPUManagerPolicyAlphaOptions": true,
            "DisableCPUQuotaWithExclusiveCPUs": dice.chance(90)
        });
    }
    for option in dice.pick(&choices) {
        settings["cpuManagerPolicyOptions"][option] = "true".into();
    }
}

/// Adds what looks like a mistake. Whether it is one is for the real kubelet to say.
pub(super) fn spoil(number: u64, settings: &mut Value) {
    let option = |name: &str, value: &str| {
        json!({
            "cpuManagerPolicy": "static",
            "cpuManagerPolicyOptions": {name: value}
        })
    };
    let topology = |name: &str, value: &str| json!({"topologyManagerPolicyOptions": {name: value}});
    let memory =
        |reserved: Value| json!({"memoryManagerPolicy": "Static", "reservedMemory": reserved});
    let on_node = |node: u32, limits: Value| json!({"numaNode": node, "limits": limits});
    let whole = json!({"memory": "1124Mi"});
    let mistakes = [
        option("align-by-socket", "true"),
        option("distribute-cpus-across-cores", "false"),
        option("full-cores", "true"),
        option("full-pcpus-only", "yes"),
        json!({"cpuManagerPolicy": "none", "cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}),
        json!({"cpuManagerPolicy": "Static"}),
        json!({"memoryManagerPolicy": "static"}),
        json!({"topologyManagerPolicy": "single-numa"}),
        json!({"topologyManagerScope": "node"}),
        topology("prefer-closest", "true"),
        topology("max-allowable-numa-nodes", "4"),
        topology("max-allowable-numa-nodes", "many"),
        memory(json!([on_node(0, json!({"memory": "1Gi"}))])),
        memory(json!([on_node(7, whole.clone())])),
        memory(json!([
            on_node(0, json!({"memory": "562Mi"})),
            on_node(0, json!({"memory": "562Mi"}))
        ])),
        memory(json!([
            on_node(0, whole.clone()),
            on_node(1, json!({"memory": "0"}))
        ])),
        memory(json!([on_node(
            0,
            json!({"memory": "1124Mi", "hugepages-1Gi": "1Gi"})
        )])),
        memory(json!([on_node(0, json!({"memory": "1124Mi", "cpu": "1"}))])),
        json!({"reservedSystemCPUs": "0,99"}),
        json!({"reservedSystemCPUs": "0", "kubeReservedCgroup": "/system.slice"}),
        json!({"kubeReserved": {"hugepages-2Mi": "2Mi"}}),
        json!({"imageGCHighThresholdPercent": 70}),
        json!({"imageGCHighThresholdPercent": 101, "podsPerCore": -1}),
        json!({"kubeAPIQPS": -5}),
        json!({"containerLogMaxFiles": 1}),
        json!({"serializeImagePulls": true, "maxParallelImagePulls": 3}),
        json!({"evictionHard": {"memory.free": "1Gi"}}),
        json!({"evictionHard": {"nodefs.available": "0"}}),
        json!({"evictionSoft": {"memory.available": "1Gi"}}),
        json!({"allowedUnsafeSysctls": ["net.core.somaxconn", "vm.max_map_count"]}),
    ];
    json_patch::merge(
        settings,
        &mistakes[(number % mistakes.len() as u64) as usize],
    );
}
