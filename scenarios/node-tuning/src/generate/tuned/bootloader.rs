//! The kernel arguments of a profile, as `cmdline_*` keys of TuneD's `[bootloader]`.
//!
//! TuneD joins the keys in the order in which a parent or the profile itself first names them.
//! Older releases write all of them into one profile, for Intel. Newer ones keep there what every
//! processor gets, and take the rest from a parent profile for each [`Vendor`].
//!
//! Upstream: the templates
//! `openshift/cluster-node-tuning-operator/assets/performanceprofile/tuned/openshift-node-performance`,
//! `openshift-node-performance-intel-x86`, `openshift-node-performance-amd-x86`,
//! `openshift-node-performance-arm-aarch64`.

use kubestage_openshift::performance::HugePages;

use super::Conf;
use crate::generate::{Error, Plan};
use crate::release::Fact;

const INTEL_IOMMU: &str = "intel_iommu=on iommu=pt";
const INTEL_C_STATES: &str = "processor.max_cstate=1 intel_idle.max_cstate=0";

/// Intel's profile names these keys first. The arguments then keep the order of older releases, and
/// an update that changes none of them costs no reboot.
const INTEL_ORDER: [&str; 12] = [
    "cpu_part",
    "iommu_intel",
    "isolation",
    "realtime_nohzfull",
    "realtime_intel",
    "realtime_nosoftlookup",
    "realtime_intel_nmi",
    "realtime_common",
    "power_performance_intel",
    "idle_poll_intel",
    "hugepages",
    "pstate",
];

impl Conf {
    fn args(&mut self, key: &str, args: &str) -> &mut Self {
        self.args_if(!args.is_empty(), key, args)
    }

    fn args_if(&mut self, is_wanted: bool, key: &str, args: &str) -> &mut Self {
        if is_wanted {
            self.set(&format!("cmdline_{key}"), &format!("+{args}"))
        } else {
            self
        }
    }
}

impl Plan<'_> {
    fn is_high_power(&self) -> bool {
        self.hints.high_power_consumption == Some(true)
    }

    fn polls_when_idle(&self) -> bool {
        self.is_high_power() && self.real_time
    }

    /// The mode of the frequency driver, if the profile needs one.
    fn pstate(&self) -> Option<&'static str> {
        if self.hints.per_pod_power_management == Some(true) {
            return Some("passive");
        }
        self.frequencies.map(|_| "active")
    }

    fn intel_pstate(&self) -> String {
        let mode = match self.pstate() {
            Some(mode) => mode,
            None if self.release.is(Fact::HAS_HARDWARE_TUNING) => "${f:intel_recommended_pstate}",
            None if self.real_time => "disable",
            None => return String::new(),
        };
        format!("intel_pstate={mode}")
    }
}

/// Adds the section to the main profile.
pub(super) fn write(conf: &mut Conf, plan: &Plan) -> Result<(), Error> {
    let spec = &plan.profile.spec;
    let additional = spec.additional_kernel_args.join(" ");
    if additional
        .split_whitespace()
        .any(|word| word.starts_with('#'))
    {
        return Err(Error::CommentInKernelArgs);
    }
    let partitioning = "nohz=on rcu_nocbs=${isolated_cores} tuned.non_isolcpus=${not_isolated_cpumask} \
        systemd.cpu_affinity=${not_isolated_cores_expanded}";
    let domain = if spec.cpu.balance_isolated == Some(false) {
        "domain,"
    } else {
        ""
    };
    let isolation = format!("isolcpus={domain}managed_irq,${{isolated_cores}}");
    let hugepages = spec
        .hugepages
        .as_ref()
        .map(hugepage_args)
        .unwrap_or_default();

    conf.section("bootloader");
    if plan.release.is(Fact::HAS_VENDOR_PROFILES) {
        conf.args("cpu_part", partitioning)
            .args("isolation", &isolation);
        conf.args_if(
            plan.real_time,
            "realtime_nohzfull",
            "nohz_full=${isolated_cores}",
        );
        conf.args_if(plan.real_time, "realtime_nosoftlookup", "nosoftlockup");
        conf.args_if(
            plan.real_time,
            "realtime_common",
            "skew_tick=1 rcutree.kthread_prio=11",
        );
        conf.args("hugepages", &hugepages)
            .args("additionalArg", &additional);
        return Ok(());
    }
    let tsc = if plan.release.is(Fact::TRUSTS_TSC) {
        "reliable"
    } else {
        "nowatchdog"
    };
    let real_time = format!(
        "nohz_full=${{isolated_cores}} tsc={tsc} nosoftlockup nmi_watchdog=0 mce=off skew_tick=1 rcutree.kthread_prio=11"
    );
    conf.args("cpu_part", &format!("{partitioning} {INTEL_IOMMU}"))
        .args("isolation", &isolation);
    conf.args_if(plan.real_time, "realtime", &real_time);
    conf.args_if(plan.is_high_power(), "power_performance", INTEL_C_STATES);
    conf.args_if(plan.polls_when_idle(), "idle_poll", "idle=poll");
    conf.args("hugepages", &hugepages)
        .args("additionalArg", &additional)
        .args("pstate", &plan.intel_pstate());
    Ok(())
}

/// A kind of processor that has a profile of its own.
#[derive(Clone, Copy)]
pub(super) enum Vendor {
    Amd,
    Arm,
    Intel,
}

impl Vendor {
    pub const ALL: [Self; 3] = [Self::Amd, Self::Arm, Self::Intel];

    /// Its part in the name of its profile.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd => "amd-x86",
            Self::Arm => "arm-aarch64",
            Self::Intel => "intel-x86",
        }
    }

    /// The text of its profile.
    pub fn profile(self, plan: &Plan) -> String {
        let mut conf = Conf::default();
        conf.section("main")
            .set("summary", &format!("Kernel arguments for {}", self.name()));
        conf.section("bootloader");
        match self {
            Self::Amd => {
                conf.args("iommu_amd", "iommu=pt");
                conf.args(
                    "pstate",
                    &format!("amd_pstate={}", plan.pstate().unwrap_or("guided")),
                );
                conf.args_if(
                    plan.real_time,
                    "realtime_amd",
                    "tsc=reliable nmi_watchdog=0 mce=off",
                );
                conf.args_if(
                    plan.is_high_power(),
                    "power_performance_amd",
                    "processor.max_cstate=1",
                );
                conf.args_if(plan.polls_when_idle(), "idle_poll_amd", "idle=poll");
            }
            Self::Arm => {
                conf.args_if(
                    plan.release.is(Fact::ARM_BYPASSES_IOMMU),
                    "iommu_arm",
                    "iommu.passthrough=1",
                );
            }
            Self::Intel => {
                for key in INTEL_ORDER {
                    conf.set(&format!("cmdline_{key}"), "");
                }
                conf.args("iommu_intel", INTEL_IOMMU);
                conf.args_if(plan.real_time, "realtime_intel", "tsc=reliable");
                conf.args_if(
                    plan.real_time,
                    "realtime_intel_nmi",
                    "nmi_watchdog=0 mce=off",
                );
                conf.args_if(
                    plan.is_high_power(),
                    "power_performance_intel",
                    INTEL_C_STATES,
                );
                conf.args_if(plan.polls_when_idle(), "idle_poll_intel", "idle=poll");
                conf.args("pstate", &plan.intel_pstate());
            }
        }
        conf.0
    }
}

fn hugepage_args(hugepages: &HugePages) -> String {
    let default_size = hugepages.default_hugepages_size.as_deref();
    let mut args: Vec<_> = default_size
        .iter()
        .map(|size| format!("default_hugepagesz={size}"))
        .collect();
    let spread = hugepages.pages.iter().filter(|page| page.node.is_none());
    args.extend(spread.map(|page| format!("hugepagesz={} hugepages={}", page.size, page.count)));

    // The kernel creates a pool only for sizes that its arguments name, and the per-node units need
    // the pool.
    let small: Vec<_> = hugepages
        .pages
        .iter()
        .filter(|page| page.size == "2M")
        .collect();
    if default_size == Some("1G")
        && !small.is_empty()
        && small.iter().all(|page| page.node.is_some())
    {
        args.push("hugepagesz=2M hugepages=0".into());
    }
    args.join(" ")
}
