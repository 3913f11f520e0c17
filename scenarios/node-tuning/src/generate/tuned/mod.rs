//! The Tuned `openshift-node-performance-<profile>`.
//!
//! It holds the TuneD profile for low latency, any parent profiles for the real-time kernel and for
//! each kind of processor, and a rule that recommends it to the profile's pool. [`bootloader`]
//! writes the kernel arguments. Section and key names are those of OpenShift's own operator,
//! because people override them in profiles of their own.
//!
//! Upstream:
//! `openshift/cluster-node-tuning-operator/pkg/performanceprofile/controller/performanceprofile/components/tuned/tuned.go`.

mod bootloader;

use kube::ResourceExt;
use kubestage_openshift::names;
use kubestage_openshift::performance::Device;
use kubestage_openshift::tuned::{Operand, Recommend, Tuned, TunedProfile, TunedSpec};

use super::{Error, Plan};
use crate::release::Fact;
use bootloader::Vendor;

const PRIORITY: i64 = 20;

/// A TuneD expression that gives `intel-x86`, `amd-x86` or `arm-aarch64` on the node.
const VENDOR: &str = concat!(
    r"${f:lscpu_check:Vendor ID\:\s*GenuineIntel:intel:Vendor ID\:\s*AuthenticAMD:amd:Architecture\:\s*aarch64:arm}-",
    r"${f:lscpu_check:Architecture\:\s*x86_64:x86:Architecture\:\s*aarch64:aarch64}",
);

pub(super) fn generate(plan: &Plan) -> Result<Tuned, Error> {
    let name = &plan.names.tuned;
    let name_of = |part: &str| {
        format!(
            "openshift-node-performance-{part}-{}",
            plan.profile.name_any()
        )
    };
    let mut parents = "openshift-node,cpu-partitioning".to_owned();
    let mut profiles = Vec::new();
    if plan.release.has_realtime_profile() {
        // On the node, this adds the real-time profile as a parent if the kernel's release has `rt`
        // in it.
        parents.push_str(&format!(
            "${{f:regex_search_ternary:${{f:exec:uname:-r}}:rt:,{}:}}",
            name_of("rt")
        ));
        profiles.push(TunedProfile {
            name: name_of("rt"),
            data: real_time_kernel(plan),
        });
    }
    if plan.release.is(Fact::HAS_VENDOR_PROFILES) {
        parents.push_str(&format!(";{}", name_of(VENDOR)));
        for vendor in Vendor::ALL {
            profiles.push(TunedProfile {
                name: name_of(vendor.name()),
                data: vendor.profile(plan),
            });
        }
    }
    profiles.insert(
        0,
        TunedProfile {
            name: name.clone(),
            data: text(plan, &parents)?,
        },
    );
    let spec = TunedSpec {
        profile: profiles,
        recommend: vec![Recommend {
            profile: name.clone(),
            priority: PRIORITY,
            machine_config_labels: Some(plan.labels.clone()),
            operand: Some(Operand::default()),
            ..Recommend::default()
        }],
        ..TunedSpec::default()
    };
    let mut tuned = Tuned::new(name, spec);
    tuned.metadata.namespace = Some(names::NODE_TUNING_NAMESPACE.into());
    Ok(tuned)
}

/// A `tuned.conf` being written.
#[derive(Default)]
struct Conf(String);

impl Conf {
    fn section(&mut self, name: &str) -> &mut Self {
        let gap = if self.0.is_empty() { "" } else { "\n" };
        self.0.push_str(&format!("{gap}[{name}]\n"));
        self
    }

    /// Adds a key. Line breaks in the value become spaces, so that a user's value cannot start
    /// another key or section.
    fn set(&mut self, key: &str, value: &str) -> &mut Self {
        self.0
            .push_str(&format!("{key}={}\n", value.replace(['\n', '\r'], " ")));
        self
    }
}

fn real_time_kernel(plan: &Plan) -> String {
    let mut conf = Conf::default();
    conf.section("main")
        .set("summary", "Drops the sysctls that a real-time kernel lacks");
    conf.section("sysctl").set(
        "drop",
        "kernel.numa_balancing,net.core.busy_read,net.core.busy_poll",
    );
    if plan.real_time && plan.release.is(Fact::MIGRATES_TIMERS_ONLY_IN_REAL_TIME) {
        conf.set("kernel.timer_migration", "1");
    }
    conf.0
}

fn text(plan: &Plan, parents: &str) -> Result<String, Error> {
    let spec = &plan.profile.spec;
    let mut conf = Conf::default();
    conf.section("main")
        .set("summary", "Low latency on the isolated CPUs");
    conf.set("include", parents);
    let isolated = if plan.release.is(Fact::NORMALIZES_CPUSETS) {
        plan.isolated.to_string()
    } else {
        spec.cpu.isolated.clone()
    };
    conf.section("variables").set("isolated_cores", &isolated);
    conf.set(
        "not_isolated_cores_expanded",
        "${f:cpulist_invert:${isolated_cores_expanded}}",
    );

    conf.section("cpu");
    if plan.hints.per_pod_power_management == Some(true) {
        conf.set("enabled", "false");
    } else {
        conf.set("force_latency", "cstate.id:1|3")
            .set("governor", "performance");
        conf.set("energy_perf_bias", "performance")
            .set("min_perf_pct", "100");
    }
    if plan.real_time || plan.release.is(Fact::STOPS_STALLD) {
        conf.section("service").set(
            "service.stalld",
            if plan.real_time {
                "start,enable"
            } else {
                "stop,disable"
            },
        );
    }
    conf.section("vm").set("transparent_hugepages", "never");

    conf.section("irqbalance");
    if spec.globally_disable_irq_load_balancing == Some(true) {
        conf.set("banned_cpus", "${isolated_cores}");
    } else {
        // CRI-O then moves interrupts away pod by pod.
        conf.set("enabled", "false")
            .section("scheduler")
            .set("default_irq_smp_affinity", "ignore");
    }

    conf.section("sysctl");
    if !plan.release.is(Fact::MIGRATES_TIMERS_ONLY_IN_REAL_TIME) {
        // Timers must be able to leave a CPU when a pod takes it.
        conf.set("kernel.timer_migration", "1");
    }
    if plan.real_time {
        conf.set("kernel.sched_rt_runtime_us", "-1");
    }
    net(&mut conf, plan);
    bootloader::write(&mut conf, plan)?;
    frequencies(&mut conf, plan)?;
    Ok(conf.0)
}

fn frequencies(conf: &mut Conf, plan: &Plan) -> Result<(), Error> {
    let Some(limits) = plan.frequencies else {
        return Ok(());
    };
    conf.section("sysfs");
    for (cpus, limit) in [
        (&plan.isolated, limits.isolated_cpu_freq),
        (&plan.reserved, limits.reserved_cpu_freq),
    ] {
        let limit = limit.ok_or(Error::MissingFrequency)?;
        for cpu in cpus.iter() {
            conf.set(
                &format!("/sys/devices/system/cpu/cpufreq/policy{cpu}/scaling_max_freq"),
                &limit.to_string(),
            );
        }
    }
    Ok(())
}

fn net(conf: &mut Conf, plan: &Plan) {
    let net = plan
        .profile
        .spec
        .net
        .as_ref()
        .filter(|net| net.user_level_networking == Some(true));
    let devices = net.map_or(&[][..], |net| &net.devices);
    let sizes_conntrack = !plan.release.is(Fact::LEAVES_CONNTRACK_ALONE);
    if net.is_none() && !sizes_conntrack {
        return;
    }
    for index in 0..devices.len().max(1) {
        conf.section(&if index == 0 {
            "net".into()
        } else {
            format!("net_{index}")
        });
        if let Some(device) = devices.get(index) {
            conf.set("type", "net")
                .set("devices_udev_regex", &udev_regex(device));
        }
        if net.is_some() {
            conf.set("channels", &format!("combined {}", plan.reserved.len()));
        }
        if sizes_conntrack {
            conf.set("nf_conntrack_hashsize", "131072");
        }
    }
}

/// TuneD matches this against a device's udev properties, sorted, one to a line.
fn udev_regex(device: &Device) -> String {
    let name = device.interface_name.as_ref().map(|name| {
        let pattern = name.replace('*', ".*");
        pattern
            .strip_prefix('!')
            .map_or_else(|| pattern.clone(), |other| format!("(?!{other})"))
    });
    let properties = [
        ("ID_MODEL_ID", &device.device_id),
        ("ID_VENDOR_ID", &device.vendor_id),
        ("INTERFACE", &name),
    ];
    let lines = properties
        .iter()
        .filter_map(|(key, value)| Some(format!("^{key}={}", value.as_ref()?)));
    lines.collect::<Vec<_>>().join(r"[\s\S]*")
}
