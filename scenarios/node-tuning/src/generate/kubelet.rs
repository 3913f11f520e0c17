//! The KubeletConfig `performance-<profile>`.
//!
//! It turns on the static CPU manager, reserves the profile's CPUs and some memory, and sets the
//! topology policy. The user can give further settings in an annotation, which the generated ones
//! are added to.
//!
//! Upstream:
//! `openshift/cluster-node-tuning-operator/pkg/performanceprofile/controller/performanceprofile/components/kubeletconfig/kubeletconfig.go`.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kubestage_openshift::Labels;
use kubestage_openshift::kubelet::{KubeletConfiguration, MemoryReservation};
use kubestage_openshift::machineconfig::{
    KubeletConfig, KubeletConfigSpec, MachineConfigPool, match_labels,
};
use serde_json::json;

use super::{Error, FRAGMENT, Plan, memory, setting};
use crate::release::Fact;
pub(super) fn generate(plan: &Plan, pool: &MachineConfigPool) -> Result<KubeletConfig, Error> {
    let spec = &plan.profile.spec;
    let mut kubelet = fragment(plan)?;
    kubelet
        .other
        .insert("apiVersion".into(), "kubelet.config.k8s.io/v1beta1".into());
    kubelet
        .other
        .insert("kind".into(), "KubeletConfiguration".into());
    // The kubelet's default, which OpenShift's own operator also spells out.
    let mut logging = json!({"options": {"json": {"infoBufferSize": "0"}}});
    if plan.release.is(Fact::SPELLS_OUT_TEXT_LOGGING) {
        logging["options"]["text"] = json!({"infoBufferSize": "0"});
    }
    kubelet.other.entry("logging").or_insert(logging);

    let dra = setting(plan.profile, "dra-resource-management");
    // These are the spellings of true that Go's `strconv.ParseBool` accepts.
    let wants_dra = matches!(dra, Some("1" | "t" | "T" | "true" | "True" | "TRUE"));
    if wants_dra && plan.release.is(Fact::YIELDS_TO_DRA) {
        turn_managers_off(plan, &mut kubelet)?;
    } else {
        set_managers_up(plan, &mut kubelet)?;
    }

    let pools = spec
        .machine_config_pool_selector
        .as_ref()
        .unwrap_or(pool.labels());
    let config = KubeletConfigSpec {
        machine_config_pool_selector: Some(match_labels(pools.clone())),
        kubelet_config: Some(kubelet.to_value()),
        ..KubeletConfigSpec::default()
    };
    Ok(KubeletConfig::new(&plan.names.performance, config))
}

/// Turns the CPU, memory and topology managers off, because a Dynamic Resource Allocation (DRA)
/// driver does their work.
fn turn_managers_off(plan: &Plan, kubelet: &mut KubeletConfiguration) -> Result<(), Error> {
    if plan.shared.is_some() {
        return Err(Error::SharedCpusUnderDra);
    }
    kubelet.cpu_manager_policy = Some("none".into());
    kubelet.cpu_manager_policy_options.clear();
    kubelet.topology_manager_policy = Some("none".into());
    kubelet.memory_manager_policy = Some("None".into());
    Ok(())
}

fn set_managers_up(plan: &Plan, kubelet: &mut KubeletConfiguration) -> Result<(), Error> {
    let spec = &plan.profile.spec;
    kubelet.cpu_manager_policy = Some("static".into());
    kubelet.cpu_manager_reconcile_period = Some("5s".into());
    // The kubelet must not hand out shared CPUs as exclusive ones.
    let with_shared = plan
        .shared
        .as_ref()
        .map(|shared| shared.union(&plan.reserved).to_string());
    kubelet.reserved_system_cpus = Some(with_shared.unwrap_or_else(|| spec.cpu.reserved.clone()));

    let reservations = [
        default_to(&mut kubelet.kube_reserved, "memory", "500Mi"),
        default_to(&mut kubelet.system_reserved, "memory", "500Mi"),
        default_to(&mut kubelet.eviction_hard, "memory.available", "100Mi"),
    ];
    for (signal, threshold) in [
        ("nodefs.available", "10%"),
        ("imagefs.available", "15%"),
        ("nodefs.inodesFree", "5%"),
    ] {
        default_to(&mut kubelet.eviction_hard, signal, threshold);
    }

    let policy = spec
        .numa
        .as_ref()
        .and_then(|numa| numa.topology_policy.as_deref())
        .unwrap_or("best-effort");
    kubelet.topology_manager_policy = Some(policy.into());
    if matches!(policy, "restricted" | "single-numa-node") {
        kubelet.memory_manager_policy = Some("Static".into());
        if kubelet.reserved_memory.is_empty() {
            // The static memory manager starts only if `reservedMemory` equals the sum of the
            // reservations. Every machine has NUMA node 0.
            let total = memory::sum(&reservations.each_ref().map(String::as_str))?;
            let limits = [("memory".to_owned(), Quantity(total))].into();
            kubelet.reserved_memory.push(MemoryReservation {
                numa_node: 0,
                limits,
            });
        }
    }
    if policy == "single-numa-node" {
        default_to(
            &mut kubelet.cpu_manager_policy_options,
            "full-pcpus-only",
            "true",
        );
    }
    Ok(())
}

fn fragment(plan: &Plan) -> Result<KubeletConfiguration, Error> {
    let Some(text) = plan.profile.annotations().get(FRAGMENT) else {
        return Ok(KubeletConfiguration::default());
    };
    let document = serde_json::from_str(text).map_err(Error::FragmentNotJson)?;
    KubeletConfiguration::parse(&document).map_err(Error::FragmentShape)
}

/// Fills in a missing key, and returns the value in force.
fn default_to(map: &mut Labels, key: &str, value: &str) -> String {
    map.entry(key.into())
        .or_insert_with(|| value.into())
        .clone()
}
