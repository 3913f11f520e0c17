//! The Tuned `openshift-node-performance-<profile>`.
//!
//! Section and key names are those of OpenShift's own operator, because people override them in profiles of their own.

use kube::ResourceExt;
use kubestage_openshift::names;
use kubestage_openshift::performance::{Device, HugePages};
use kubestage_openshift::tuned::{Operand, Recommend, Tuned, TunedProfile, TunedSpec};

use super::{Error, Plan};

const PRIORITY: i64 = 20;

const REAL_TIME_KERNEL: &str = "[main]\nsummary=Drops the sysctls that a real-time kernel lacks\n\n\
    [sysctl]\ndrop=kernel.numa_balancing,net.core.busy_read,net.core.busy_poll\n";

pub(super) fn generate(plan: &Plan) -> Result<Tuned, Error> {
    let name = &plan.names.tuned;
    let real_time_name = format!("openshift-node-performance-rt-{}", plan.profile.name_any());
    let spec = TunedSpec {
        profile: vec![
            TunedProfile { name: name.clone(), data: text(plan, &real_time_name)? },
            TunedProfile { name: real_time_name, data: REAL_TIME_KERNEL.into() },
        ],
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

    /// Values come from the profile, where a line break must not be able to start a key or a section.
    fn set(&mut self, key: &str, value: &str) -> &mut Self {
        self.0.push_str(&format!("{key}={}\n", value.replace(['\n', '\r'], " ")));
        self
    }
}

fn text(plan: &Plan, real_time_name: &str) -> Result<String, Error> {
    let spec = &plan.profile.spec;
    let mut conf = Conf::default();
    let if_real_time = format!("${{f:regex_search_ternary:${{f:exec:uname:-r}}:rt:,{real_time_name}:}}");
    conf.section("main").set("summary", "Low latency on the isolated CPUs");
    conf.set("include", &format!("openshift-node,cpu-partitioning{if_real_time}"));
    conf.section("variables").set("isolated_cores", &spec.cpu.isolated);
    conf.set("not_isolated_cores_expanded", "${f:cpulist_invert:${isolated_cores_expanded}}");

    conf.section("cpu");
    if plan.hints.per_pod_power_management == Some(true) {
        conf.set("enabled", "false");
    } else {
        conf.set("force_latency", "cstate.id:1|3").set("governor", "performance");
        conf.set("energy_perf_bias", "performance").set("min_perf_pct", "100");
    }
    conf.section("service").set("service.stalld", if plan.real_time { "start,enable" } else { "stop,disable" });
    conf.section("vm").set("transparent_hugepages", "never");

    conf.section("irqbalance");
    if spec.globally_disable_irq_load_balancing == Some(true) {
        conf.set("banned_cpus", "${isolated_cores}");
    } else {
        // CRI-O then moves interrupts away pod by pod.
        conf.set("enabled", "false").section("scheduler").set("default_irq_smp_affinity", "ignore");
    }

    // Timers must be able to leave a CPU when a pod takes it.
    conf.section("sysctl").set("kernel.timer_migration", "1");
    if plan.real_time {
        conf.set("kernel.sched_rt_runtime_us", "-1");
    }
    net(&mut conf, plan);
    bootloader(&mut conf, plan)?;
    Ok(conf.0)
}

fn net(conf: &mut Conf, plan: &Plan) {
    let net = plan.profile.spec.net.as_ref().filter(|net| net.user_level_networking == Some(true));
    let devices = net.map_or(&[][..], |net| &net.devices);
    for index in 0..devices.len().max(1) {
        conf.section(&if index == 0 { "net".into() } else { format!("net_{index}") });
        if let Some(device) = devices.get(index) {
            conf.set("type", "net").set("devices_udev_regex", &udev_regex(device));
        }
        if net.is_some() {
            conf.set("channels", &format!("combined {}", plan.reserved.len()));
        }
        conf.set("nf_conntrack_hashsize", "131072");
    }
}

/// TuneD matches this against a device's udev properties, sorted, one to a line.
fn udev_regex(device: &Device) -> String {
    let name = device.interface_name.as_ref().map(|name| {
        let pattern = name.replace('*', ".*");
        pattern.strip_prefix('!').map_or_else(|| pattern.clone(), |other| format!("(?!{other})"))
    });
    let properties = [("ID_MODEL_ID", &device.device_id), ("ID_VENDOR_ID", &device.vendor_id), ("INTERFACE", &name)];
    let lines = properties.iter().filter_map(|(key, value)| Some(format!("^{key}={}", value.as_ref()?)));
    lines.collect::<Vec<_>>().join(r"[\s\S]*")
}

fn bootloader(conf: &mut Conf, plan: &Plan) -> Result<(), Error> {
    let spec = &plan.profile.spec;
    let additional = spec.additional_kernel_args.join(" ");
    if additional.split_whitespace().any(|word| word.starts_with('#')) {
        return Err(Error::Field("spec.additionalKernelArgs", "TuneD would read a leading # as a comment".into()));
    }
    let high_power = plan.hints.high_power_consumption == Some(true);
    let domain = if spec.cpu.balance_isolated == Some(false) { "domain," } else { "" };
    let isolation = format!("isolcpus={domain}managed_irq,${{isolated_cores}}");
    let hugepages = spec.hugepages.as_ref().map(hugepage_args).unwrap_or_default();
    let per_pod_power = plan.hints.per_pod_power_management == Some(true);

    let partitioning = "nohz=on rcu_nocbs=${isolated_cores} tuned.non_isolcpus=${not_isolated_cpumask} \
        systemd.cpu_affinity=${not_isolated_cores_expanded} intel_iommu=on iommu=pt";
    let real_time = "nohz_full=${isolated_cores} tsc=reliable nosoftlockup nmi_watchdog=0 mce=off skew_tick=1 \
        rcutree.kthread_prio=11";
    let lines = [
        ("cpu_part", true, partitioning),
        ("isolation", true, &isolation),
        ("realtime", plan.real_time, real_time),
        ("power_performance", high_power, "processor.max_cstate=1 intel_idle.max_cstate=0"),
        ("idle_poll", high_power && plan.real_time, "idle=poll"),
        ("hugepages", !hugepages.is_empty(), &hugepages),
        ("additionalArg", !additional.is_empty(), &additional),
        ("pstate", per_pod_power, "intel_pstate=passive"),
        ("pstate", plan.real_time && !per_pod_power, "intel_pstate=disable"),
    ];
    conf.section("bootloader");
    for (key, _, args) in lines.iter().filter(|(_, wanted, _)| *wanted) {
        conf.set(&format!("cmdline_{key}"), &format!("+{args}"));
    }
    Ok(())
}

fn hugepage_args(hugepages: &HugePages) -> String {
    let default_size = hugepages.default_hugepages_size.as_deref();
    let mut args: Vec<_> = default_size.iter().map(|size| format!("default_hugepagesz={size}")).collect();
    let spread = hugepages.pages.iter().filter(|page| page.node.is_none());
    args.extend(spread.map(|page| format!("hugepagesz={} hugepages={}", page.size, page.count)));

    // The kernel creates a pool only for sizes that its arguments name, and the per-node units need the pool.
    let small: Vec<_> = hugepages.pages.iter().filter(|page| page.size == "2M").collect();
    if default_size == Some("1G") && !small.is_empty() && small.iter().all(|page| page.node.is_some()) {
        args.push("hugepagesz=2M hugepages=0".into());
    }
    args.join(" ")
}
