//! What the kubelet makes of its configuration and its machine at the start: capacity, allocatable
//! and the managers.
//!
//! Allocatable is the capacity less the reservations, the hard eviction thresholds and the
//! hugepages. A configuration that the real kubelet refuses is refused here too, with its words in
//! a [`ConfigError`]. [`validation`] first finds the mistakes that stop a kubelet on any machine.
//! [`managers`] and [`options`] then find those that do not suit this machine or this version.
//!
//! Upstream: `k8s.io/kubernetes/cmd/kubelet/app/server.go`,
//! `k8s.io/kubernetes/pkg/kubelet/cm/node_container_manager_linux.go`.

mod error;
mod managers;
mod options;
mod validation;

use std::collections::BTreeMap;

use kubestage_node_types::CpuSet;
use kubestage_node_types::kubelet::KubeletConfiguration;
use kubestage_sim::Quantity;

use self::error::AmountError;
pub(super) use self::error::ConfigError;
use self::managers::Parts;
use super::numa::Managers;
use crate::Hardware;
use crate::distribution::KubeletSetup;
use crate::host::{Machine, System};
use crate::pod::resources::Resources;
use crate::spec::{ExtraFields, Gate};
use crate::version::Fact;

const STORAGE: &str = "ephemeral-storage";
const RESERVABLE: [&str; 4] = ["cpu", "memory", STORAGE, "pid"];

pub(super) struct Settings {
    pub capacity: Resources,
    pub allocatable: Resources,
    pub allowed_unsafe_sysctls: Vec<String>,
    /// Whether a container in the shared pool is held to its CPU limit by a quota.
    pub limits_shared_cpus: bool,
    /// The same for a container with CPUs of its own.
    pub limits_exclusive_cpus: bool,
}

impl KubeletSetup {
    /// What the disk and the kubelet's unit say.
    pub(super) fn read(machine: &Machine, system: &System) -> Result<Self, ConfigError> {
        let mut setup = Self::default();
        let path = system.os.kubelet_config;
        if let Some(file) = machine.file(path) {
            let unreadable = |error: &dyn std::fmt::Display| ConfigError::UnreadableFile {
                path,
                cause: error.to_string(),
            };
            let document = serde_json::from_slice(&file.contents)
                .or_else(|_| serde_saphyr::from_slice(&file.contents));
            let document = document.map_err(|error| unreadable(&error))?;
            setup.config =
                KubeletConfiguration::parse(&document).map_err(|error| unreadable(&error))?;
        }
        system
            .deployment
            .distribution
            .apply_kubelet_flags(machine, &mut setup);
        Ok(setup)
    }

    /// Works out the settings and the managers of a kubelet on this machine, or why it refuses to
    /// start.
    pub(super) fn apply(
        &self,
        hardware: &Hardware,
        system: &System,
    ) -> Result<(Settings, Managers), ConfigError> {
        let extra = ExtraFields::of(&self.config)
            .map_err(|error| ConfigError::UnreadableField(error.to_string()))?;
        validation::validate(&self.config, &extra)?;
        validation::check_eviction(&self.config, &extra)?;
        let capacity = self.capacity(&extra, hardware, system);
        let reserved_cpus = self.reserved_cpus(system)?;
        let reserved = self.reserved(&capacity, &reserved_cpus)?;
        let allocatable = allocatable(&capacity, &reserved, system)?;

        let parts = Parts {
            setup: self,
            extra: &extra,
            hardware,
            system,
            reserved: &reserved,
            reserved_cpus: &reserved_cpus,
        };
        let managers = parts.managers()?;
        validation::check_sysctls(&extra)?;
        let limits_shared_cpus = extra.cpu_cfs_quota.unwrap_or(true);
        let frees_exclusive_cpus = managers.version.is(Fact::ExclusiveCpusHaveNoQuota)
            && extra.gate(Gate::NoQuotaForExclusiveCpus) != Some(false);
        let settings = Settings {
            capacity,
            allocatable,
            allowed_unsafe_sysctls: extra.allowed_unsafe_sysctls,
            limits_shared_cpus,
            limits_exclusive_cpus: limits_shared_cpus && !frees_exclusive_cpus,
        };
        Ok((settings, managers))
    }

    /// What is kept from pods: for the daemons, and as the thresholds of eviction.
    fn reserved(
        &self,
        capacity: &Resources,
        reserved_cpus: &CpuSet,
    ) -> Result<Resources, ConfigError> {
        let config = &self.config;
        let mut reserved = Resources::default();
        for (flag, amounts) in [
            ("kube-reserved", &config.kube_reserved),
            ("system-reserved", &config.system_reserved),
        ] {
            for (name, text) in amounts {
                let amount = reservation(name, text)
                    .map_err(|cause| ConfigError::Reservation { flag, cause })?;
                reserved.set(name, reserved.get(name).saturating_add(amount));
            }
        }
        if !reserved_cpus.is_empty() {
            reserved.cpu = reserved_cpus.len() as i64 * 1000;
        }
        // Naming one threshold drops the defaults of the others.
        for (signal, name, default) in [
            ("memory.available", "memory", "100Mi"),
            ("nodefs.available", STORAGE, "10%"),
        ] {
            let text = if config.eviction_hard.is_empty() {
                Some(default)
            } else {
                config.eviction_hard.get(signal).map(|text| &**text)
            };
            let threshold = text.map_or(Ok(0), |text| threshold(name, text, capacity.get(name)))?;
            reserved.set(name, reserved.get(name).saturating_add(threshold));
        }
        Ok(reserved)
    }

    fn capacity(&self, extra: &ExtraFields, hardware: &Hardware, system: &System) -> Resources {
        let cpu = system.online.len() as i64 * 1000;
        let mut capacity = Resources {
            cpu,
            memory: hardware.memory.signed(),
            others: BTreeMap::new(),
        };
        capacity.set(STORAGE, hardware.disk.signed());
        let max_pods = i64::from(
            self.config
                .max_pods
                .filter(|pods| *pods > 0)
                .unwrap_or(system.os.max_pods),
        );
        // Despite its name, `podsPerCore` counts hyperthreads.
        let by_cpus = extra
            .pods_per_core
            .saturating_mul(system.online.len() as i64);
        capacity.set(
            "pods",
            if by_cpus > 0 {
                by_cpus.min(max_pods)
            } else {
                max_pods
            },
        );
        for (size, name, bytes) in system.hugepage_sizes() {
            capacity.set(&format!("hugepages-{name}"), system.pages(size) * bytes);
        }
        for device in &hardware.devices {
            capacity.set(
                &device.name,
                capacity.get(&device.name) + i64::from(device.count),
            );
        }
        if let Some(resource) = self.management_resource {
            capacity.set(resource, cpu);
        }
        capacity
    }

    fn reserved_cpus(&self, system: &System) -> Result<CpuSet, ConfigError> {
        let list = self
            .config
            .reserved_system_cpus
            .as_deref()
            .unwrap_or_default();
        let cpus = list
            .parse::<CpuSet>()
            .map_err(|error| ConfigError::UnreadableReservedCpus(error.to_string()))?;
        if !cpus.is_subset(&system.online) {
            return Err(ConfigError::ReservedCpusOffline {
                cpus,
                online: system.online.clone(),
            });
        }
        Ok(cpus)
    }
}

/// What is left for pods.
fn allocatable(
    capacity: &Resources,
    reserved: &Resources,
    system: &System,
) -> Result<Resources, ConfigError> {
    let mut allocatable = capacity.clone();
    for (name, reserved) in reserved.iter().filter(|(name, _)| *name != "pid") {
        let capacity = capacity.get(name);
        if reserved > capacity {
            return Err(ConfigError::ReservationOverCapacity {
                name: name.to_owned(),
                reserved,
                capacity,
            });
        }
        allocatable.set(name, capacity - reserved);
    }
    let hugepage_bytes: i64 = system.memory.iter().map(|node| node.hugepage_bytes()).sum();
    allocatable.memory = (allocatable.memory - hugepage_bytes).max(0);
    Ok(allocatable)
}

fn reservation(name: &str, text: &str) -> Result<i64, AmountError> {
    if !RESERVABLE.contains(&name) {
        return Err(AmountError::NotReservable(name.to_owned()));
    }
    amount(name, text)
}

fn amount(name: &str, text: &str) -> Result<i64, AmountError> {
    let quantity = text
        .parse::<Quantity>()
        .ok()
        .filter(|quantity| *quantity >= Quantity::ZERO);
    let quantity = quantity.ok_or_else(|| AmountError::NotAQuantity {
        name: name.to_owned(),
        text: text.to_owned(),
    })?;
    Ok(if name == "cpu" {
        quantity.milli_value()
    } else {
        quantity.value()
    })
}

/// An eviction threshold, which is an amount or a percentage of `capacity`.
fn threshold(name: &str, text: &str, capacity: i64) -> Result<i64, ConfigError> {
    let Some(percent) = text.strip_suffix('%') else {
        return Ok(amount(name, text)?);
    };
    match percent.parse::<f32>() {
        // Both ends switch the threshold off.
        Ok(0.0 | 100.0) => Ok(0),
        // The kubelet holds the share in 32 bits, which shows in the last digits of allocatable.
        Ok(percent @ 0.0..100.0) => Ok((capacity as f64 * f64::from(percent / 100.0)) as i64),
        _ => Err(ConfigError::EvictionPercentage(text.to_owned())),
    }
}

#[cfg(test)]
pub(super) mod tests {

    use super::*;
    use crate::host::Deployment;
    use crate::plain::Plain;

    /// Starts a kubelet 1.`minor` with `config` on `hardware`, both in YAML.
    pub fn start(
        minor: u32,
        hardware: &str,
        arguments: &str,
        config: &str,
    ) -> Result<(Settings, Managers), ConfigError> {
        let hardware: Hardware = serde_saphyr::from_str(hardware).unwrap();
        let deployment = Deployment::stock(Plain::of_minor(minor)).with_arguments(&[arguments]);
        let system = System::start(&hardware, deployment, String::new());
        let setup = KubeletSetup {
            config: serde_saphyr::from_str(config).unwrap(),
            ..KubeletSetup::default()
        };
        setup.apply(&hardware, &system)
    }

    #[test]
    fn allocatable_is_what_a_real_node_reported_under_a_performance_profile() {
        let config = "{reservedSystemCPUs: 0-1, kubeReserved: {memory: 500Mi},
                       systemReserved: {cpu: 500m, memory: 500Mi, ephemeral-storage: 1Gi}}";
        let (settings, _) =
            start(28, "{memory: 16092968Ki, disk: 125238252Ki}", "", config).unwrap();
        let Resources { cpu, memory, .. } = settings.allocatable;
        assert_eq!(
            (cpu, memory, settings.allocatable.get(STORAGE)),
            (2000, 14_966_568 << 10, 114_345_831_029)
        );
    }

    #[test]
    fn hugepages_come_out_of_allocatable_memory_and_not_out_of_capacity() {
        let (settings, _) = start(28, "{}", "hugepages=32", "{}").unwrap();
        assert_eq!(settings.capacity.memory, 16 << 30);
        assert_eq!(settings.allocatable.memory, (16 << 30) - (164 << 20));
        assert_eq!(settings.allocatable.get("hugepages-2Mi"), 64 << 20);
    }

    #[test]
    fn an_option_of_the_cpu_manager_is_unknown_then_gated_then_free() {
        let outcome = |minor, gate: bool| {
            let config = format!(
                "{{cpuManagerPolicy: static, reservedSystemCPUs: '0', featureGates: {{CPUManagerPolicyAlphaOptions: {gate}}},
                   cpuManagerPolicyOptions: {{strict-cpu-reservation: 'true'}}}}"
            );
            start(minor, "{}", "", &config)
                .err()
                .map(|error| error.to_string())
                .unwrap_or_default()
        };
        assert!(outcome(31, true).contains("unknown CPU Manager Policy option"));
        assert!(outcome(32, false).contains("Alpha-level Options not enabled"));
        assert_eq!([outcome(32, true), outcome(33, false)], ["", ""]);
    }

    #[test]
    fn exclusive_cpus_have_a_quota_before_kubernetes_1_33() {
        let limits = |minor| {
            start(minor, "{}", "", "{}")
                .unwrap()
                .0
                .limits_exclusive_cpus
        };
        assert_eq!([limits(32), limits(33)], [true, false]);
    }

    #[test]
    fn a_configuration_that_cannot_work_stops_the_kubelet() {
        for (config, expected) in [
            (
                "reservedSystemCPUs: 0,18",
                "is not a subset of online-cpus: 0-17",
            ),
            ("cpuManagerPolicy: static", "greater than zero"),
            ("cpuManagerPolicy: Static", "unknown policy"),
            (
                "topologyManagerPolicy: restricted",
                "more than 8 NUMA Nodes",
            ),
            (
                "memoryManagerPolicy: Static",
                "\"0\" of type \"memory\" is not equal to the value \"100Mi\"",
            ),
            (
                "{memoryManagerPolicy: Static, reservedMemory: [{numaNode: 9}]}",
                "NUMA node 9 that does not exist",
            ),
            (
                "kubeReserved: {memory: 1Ti}",
                "Expected capacity >= reservation",
            ),
            (
                "enforceNodeAllocatable: [pods, system-reserved]",
                "(--system-reserved-cgroup) must be specified",
            ),
            ("podsPerCore: many", "podsPerCore: invalid type"),
            ("kubeReserved: {cpu: lots}", "failed to parse quantity"),
        ] {
            let error = start(34, "{cpus: 18, numaNodes: 9}", "", config)
                .err()
                .expect(config)
                .to_string();
            assert!(error.contains(expected), "{config}: {error}");
        }
    }
}
