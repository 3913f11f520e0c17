//! The mistakes in a configuration that stop the kubelet on any machine.
//!
//! [`validate`] is the real kubelet's first check, which reports all its findings together. The
//! checks of eviction thresholds and sysctls come later in the real kubelet's start, and stop at
//! their first finding.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/apis/config/validation/validation.go`,
//! `validation_reserved_memory.go`, `k8s.io/kubernetes/pkg/kubelet/eviction/helpers.go`,
//! `k8s.io/kubernetes/pkg/kubelet/sysctl/allowlist.go`.
//!
//! Differences: only the fields that administrators commonly set are checked, and the messages are
//! those of 1.34 in every version.

use std::collections::BTreeSet;

use kubestage_node_types::kubelet::KubeletConfiguration;

use super::error::ConfigError;
use crate::pod::resources::Resources;
use crate::spec::ExtraFields;

/// Each field that may not be negative, with its flag.
const COUNTS: [(&str, &str); 9] = [
    ("eventBurst", "event-burst"),
    ("eventRecordQPS", "event-qps"),
    ("kubeAPIBurst", "kube-api-burst"),
    ("kubeAPIQPS", "kube-api-qps"),
    ("maxOpenFiles", "max-open-files"),
    ("maxPods", "max-pods"),
    ("podsPerCore", "pods-per-core"),
    ("registryBurst", "registry-burst"),
    ("registryPullQPS", "registry-qps"),
];
const TOPOLOGY_POLICIES: [&str; 4] = ["none", "best-effort", "restricted", "single-numa-node"];
const EVICTION_SIGNALS: [&str; 9] = [
    "allocatableMemory.available",
    "containerfs.available",
    "containerfs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "pid.available",
];

/// The error lists every mistake.
pub(super) fn validate(
    config: &KubeletConfiguration,
    extra: &ExtraFields,
) -> Result<(), ConfigError> {
    let mistakes = [
        image_collection(extra),
        counts(config),
        limits(extra),
        topology(config),
        reservations(config, extra),
    ];
    let mistakes = mistakes.concat();
    if mistakes.is_empty() {
        Ok(())
    } else {
        Err(ConfigError::Invalid(mistakes))
    }
}

fn image_collection(extra: &ExtraFields) -> Vec<String> {
    const HIGH: &str = "imageGCHighThresholdPercent (--image-gc-high-threshold)";
    const LOW: &str = "imageGCLowThresholdPercent (--image-gc-low-threshold)";
    let high = extra.image_gc_high.unwrap_or(85);
    let low = extra.image_gc_low.unwrap_or(80);
    let mut mistakes = Vec::new();
    for (field, percent) in [(HIGH, high), (LOW, low)] {
        if !(0..=100).contains(&percent) {
            mistakes.push(format!(
                "{field} {percent} must be between 0 and 100, inclusive"
            ));
        }
    }
    if low >= high {
        mistakes.push(format!("{LOW} {low} must be less than {HIGH} {high}"));
    }
    mistakes
}

fn counts(config: &KubeletConfiguration) -> Vec<String> {
    let document = config.to_value();
    let negative = |(field, flag): &(&str, &str)| {
        let count = document[field].as_i64().filter(|count| *count < 0)?;
        Some(format!(
            "{field} (--{flag}) {count} must not be a negative number"
        ))
    };
    COUNTS.iter().filter_map(negative).collect()
}

fn limits(extra: &ExtraFields) -> Vec<String> {
    let mut mistakes = Vec::new();
    match extra.max_parallel_image_pulls {
        Some(pulls @ ..=0) => mistakes.push(format!("maxParallelImagePulls {pulls} must be a positive number")),
        Some(2..) if extra.serialize_image_pulls == Some(true) => mistakes.push(
            "maxParallelImagePulls cannot be larger than 1 unless SerializeImagePulls (--serialize-image-pulls) is set to false"
                .to_owned(),
        ),
        _ => {}
    }
    if extra
        .container_log_max_files
        .is_some_and(|files| files <= 1)
    {
        mistakes.push("containerLogMaxFiles must be greater than 1".to_owned());
    }
    mistakes
}

fn topology(config: &KubeletConfiguration) -> Vec<String> {
    let mut mistakes = Vec::new();
    let policy = config
        .topology_manager_policy
        .as_deref()
        .unwrap_or_default();
    if !policy.is_empty() && !TOPOLOGY_POLICIES.contains(&policy) {
        let known = TOPOLOGY_POLICIES.map(|name| format!("{name:?}")).join(" ");
        mistakes.push(format!(
            "topologyManagerPolicy (--topology-manager-policy) {policy:?} must be one of: [{known}]"
        ));
    }
    let scope = config.topology_manager_scope.as_deref().unwrap_or_default();
    if !["", "container", "pod"].contains(&scope) {
        mistakes.push(format!(
            "topologyManagerScope (--topology-manager-scope) {scope:?} must be one of: \"container\", or \"pod\""
        ));
    }
    mistakes
}

fn reservations(config: &KubeletConfiguration, extra: &ExtraFields) -> Vec<String> {
    let mut mistakes = Vec::new();
    for (daemons, cgroup) in [
        ("system", &extra.system_reserved_cgroup),
        ("kube", &extra.kube_reserved_cgroup),
    ] {
        let enforcements = [
            format!("{daemons}-reserved"),
            format!("{daemons}-reserved-compressible"),
        ];
        if cgroup.is_empty()
            && enforcements
                .iter()
                .any(|it| extra.enforce_node_allocatable.contains(it))
        {
            let [whole, compressible] = enforcements;
            mistakes.push(format!(
                "{daemons}ReservedCgroup (--{whole}-cgroup) must be specified when {whole:?} or {compressible:?} included in \
                 enforceNodeAllocatable (--enforce-node-allocatable)"
            ));
        }
    }
    let names_a_cgroup =
        !extra.system_reserved_cgroup.is_empty() || !extra.kube_reserved_cgroup.is_empty();
    if names_a_cgroup
        && config
            .reserved_system_cpus
            .as_ref()
            .is_some_and(|cpus| !cpus.is_empty())
    {
        mistakes.push(
            "can't use reservedSystemCPUs (--reserved-cpus) with systemReservedCgroup (--system-reserved-cgroup) or \
             kubeReservedCgroup (--kube-reserved-cgroup)"
                .to_owned(),
        );
    }
    let mut seen = BTreeSet::new();
    for reservation in &config.reserved_memory {
        let node = reservation.numa_node;
        let amounts = Resources::of(Some(&reservation.limits));
        for kind in reservation.limits.keys() {
            if kind != "memory" && !kind.starts_with("hugepages-") {
                mistakes.push(format!(
                    "the limit type {kind:?} for NUMA node {node} is not supported, only [memory hugepages-<HugePageSize>] \
                     is accepted"
                ));
            }
            if amounts.get(kind) == 0 {
                mistakes.push(format!(
                    "reserved memory may not be zero for NUMA node {node} and resource {kind:?}"
                ));
            }
            if !seen.insert((node, kind)) {
                mistakes.push(format!(
                    "the reserved memory has a duplicate value for NUMA node {node} and resource {kind:?}"
                ));
            }
        }
    }
    mistakes
}

/// Checks the eviction thresholds, as `ParseThresholdConfig` does.
pub(super) fn check_eviction(
    config: &KubeletConfiguration,
    extra: &ExtraFields,
) -> Result<(), ConfigError> {
    for (signal, text) in config.eviction_hard.iter().chain(&extra.eviction_soft) {
        if !EVICTION_SIGNALS.contains(&signal.as_str()) {
            return Err(ConfigError::UnknownEvictionSignal(signal.clone()));
        }
        if !text.ends_with('%') && super::amount(signal, text)? == 0 {
            return Err(ConfigError::ZeroEvictionThreshold(signal.clone()));
        }
    }
    let is_off = |text: &str| text == "0%" || text == "100%";
    let mut soft = extra.eviction_soft.iter().filter(|(_, text)| !is_off(text));
    match soft.find(|(signal, _)| !extra.eviction_soft_grace_period.contains_key(*signal)) {
        Some((signal, _)) => Err(ConfigError::NoEvictionGracePeriod(signal.clone())),
        None => Ok(()),
    }
}

/// Checks `allowedUnsafeSysctls`. A pod may be allowed only parameters that belong to its own
/// kernel namespaces.
pub(super) fn check_sysctls(extra: &ExtraFields) -> Result<(), ConfigError> {
    for pattern in &extra.allowed_unsafe_sysctls {
        let name = pattern.trim_end_matches('*').replace('/', ".");
        let starts = [
            "kernel.sem",
            "kernel.shm",
            "kernel.msg",
            "fs.mqueue.",
            "net.",
        ];
        if !starts.iter().any(|start| name.starts_with(start)) {
            return Err(ConfigError::SysctlNotNamespaced(name));
        }
    }
    Ok(())
}
