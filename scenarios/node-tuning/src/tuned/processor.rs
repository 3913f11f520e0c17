//! What a profile can ask about the machine's processors.
//!
//! `lscpu` is not run, as the agent's image need not have it. Its lines are made from the same
//! source, `/proc/cpuinfo`.
//!
//! Upstream: `redhat-performance/tuned/tuned/profiles/functions/function_lscpu_check.py`,
//! `function_intel_recommended_pstate.py`.
//!
//! Differences: `lscpu` has only the lines on the architecture, the online CPUs, the vendor, the
//! model and the flags. Those on sockets, cores, caches and NUMA nodes are among the missing.

use crate::Host;

const ARCHITECTURES: [&str; 4] = ["x86_64", "aarch64", "ppc64le", "s390x"];

/// The lines of `lscpu` that repeat a key of `/proc/cpuinfo`.
const LSCPU_LINES: [(&str, &str); 7] = [
    ("Vendor ID", "vendor_id"),
    ("Model name", "model name"),
    ("CPU family", "cpu family"),
    ("Model", "model"),
    ("Stepping", "stepping"),
    ("Flags", "flags"),
    ("Flags", "Features"),
];

/// The generations on which `intel_pstate` causes jitter, by the name of their performance
/// counters.
const BEFORE_ICE_LAKE: [&str; 5] = [
    "sandybridge",
    "ivybridge",
    "haswell",
    "broadwell",
    "skylake",
];

/// What `uname -m` prints. Red Hat's kernels have it in their release. For any other kernel, it is
/// this program's own architecture.
pub(super) fn architecture(host: &dyn Host) -> &'static str {
    let kernel = host.kernel_release().unwrap_or_default();
    ARCHITECTURES
        .into_iter()
        .find(|name| kernel.contains(name))
        .unwrap_or(std::env::consts::ARCH)
}

pub(super) fn cpuinfo(host: &dyn Host) -> String {
    host.read_file("/proc/cpuinfo").unwrap_or_default()
}

pub(super) fn lscpu(host: &dyn Host) -> String {
    let cpuinfo = cpuinfo(host);
    let value_of = |wanted: &str| {
        let mut pairs = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        pairs
            .find(|(key, _)| key.trim() == wanted)
            .map(|(_, value)| value.trim().to_owned())
    };
    let mut lines = vec![("Architecture", architecture(host).to_owned())];
    if let Ok(online) = host.online_cpus() {
        lines.push(("CPU(s)", online.len().to_string()));
        lines.push(("On-line CPU(s) list", online.to_string()));
    }
    // 0x41 is Arm's number as an implementer.
    if value_of("CPU implementer").as_deref() == Some("0x41") {
        lines.push(("Vendor ID", "ARM".to_owned()));
    }
    lines.extend(
        LSCPU_LINES
            .iter()
            .filter_map(|(label, key)| Some((*label, value_of(key)?))),
    );
    lines
        .iter()
        .map(|(label, value)| format!("{:<24} {value}\n", format!("{label}:")))
        .collect()
}

/// The mode for `intel_pstate`. As in TuneD, a processor that does not name its generation counts
/// as old.
pub(super) fn recommended_pstate(host: &dyn Host) -> &'static str {
    let generation = host
        .read_file("/sys/devices/cpu/caps/pmu_name")
        .unwrap_or_default();
    let generation = generation.trim();
    if generation.is_empty() || BEFORE_ICE_LAKE.contains(&generation) {
        "disable"
    } else {
        "active"
    }
}
