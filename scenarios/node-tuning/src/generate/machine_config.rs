//! The MachineConfig `50-performance-<profile>`: the kernel type, and the scripts, units and CRI-O
//! settings of a profile.
//!
//! The units do at boot what kernel arguments cannot, such as placing huge pages on one NUMA node
//! or switching CPUs off. The kernel arguments are not here, because they come from the TuneD
//! profile.
//!
//! Upstream:
//! `openshift/cluster-node-tuning-operator/pkg/performanceprofile/controller/performanceprofile/components/machineconfig/machineconfig.go`.
//!
//! Differences: the scripts and units have upstream's names and variables, but their texts are our
//! own.

use kubestage_openshift::ignition::{Config, File, Unit};
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigSpec};
use kubestage_openshift::{Labels, names};
use serde_json::json;

use super::{
    ClusterState, Error, IGNITION_VERSION, Plan, crio, has_flag, setting, wants_real_time_kernel,
};
use crate::release::Fact;

/// The kubelet pins management pods when this file exists.
pub(super) const KUBELET_PINNING: &str = "/etc/kubernetes/openshift-workload-pinning";

macro_rules! script {
    ($name:literal) => {
        File::new(
            concat!("/usr/local/bin/", $name),
            0o700,
            include_str!(concat!("../../assets/scripts/", $name)),
        )
    };
}

macro_rules! asset {
    ($name:literal) => {
        include_str!(concat!("../../assets/files/", $name))
    };
}

/// The sizes of huge pages that some architecture has, each in kilobytes.
const PAGE_SIZES: [(&str, u32); 6] = [
    ("64k", 64),
    ("2M", 2 << 10),
    ("32M", 32 << 10),
    ("512M", 512 << 10),
    ("1G", 1 << 20),
    ("16G", 16 << 20),
];

/// Receive packet steering (RPS), which moves the work on network packets to the reserved CPUs.
struct Steering {
    /// `net.core.rps_default_mask` gives every new device the mask.
    by_sysctl: bool,
    rule: Option<UdevRule>,
}

/// A udev rule that gives an RPS mask to the devices that it matches.
struct UdevRule {
    file_name: &'static str,
    text: &'static str,
    mask: String,
}

impl Steering {
    fn of(plan: &Plan) -> Option<Self> {
        let release = plan.release;
        let is_wanted = match setting(plan.profile, "enable-rps") {
            Some("true") => true,
            asked if release.is(Fact::RPS_IS_OPT_IN) => asked == Some("enable"),
            Some("false") if release.is(Fact::RPS_CAN_BE_REFUSED) => false,
            _ => plan.real_time,
        };
        let by_sysctl = release.is(Fact::STEERS_BY_SYSCTL);
        let on_reserved_cpus = |text| UdevRule {
            file_name: "99-netdev-rps.rules",
            text,
            mask: plan.reserved.to_mask(),
        };
        let rule = match (by_sysctl, has_flag(plan.profile, "enable-physical-dev-rps")) {
            (true, true) => None,
            // The sysctl reaches every device, so take the mask off the physical ones again.
            (true, false) => Some(UdevRule {
                file_name: "99-netdev-physical-rps.rules",
                text: asset!("99-netdev-physical-rps.rules"),
                mask: "0".into(),
            }),
            (false, true) => Some(on_reserved_cpus(asset!("rps-on-all-devices.rules"))),
            (false, false) => Some(on_reserved_cpus(asset!("rps-on-virtual-devices.rules"))),
        };
        is_wanted.then_some(Self { by_sysctl, rule })
    }
}

pub(super) fn generate(plan: &Plan, cluster: &ClusterState) -> Result<MachineConfig, Error> {
    let steering = Steering::of(plan);
    let mut config = Config::new(IGNITION_VERSION);
    config.storage.files = files(plan, cluster, steering.as_ref())?;
    config.systemd.units = units(plan, steering.as_ref())?;

    let page_size = plan.profile.spec.kernel_page_size.as_deref();
    let kernel_type = match page_size.filter(|_| plan.release.is(Fact::HAS_KERNEL_PAGE_SIZE)) {
        _ if wants_real_time_kernel(plan.profile) => "realtime",
        Some("64k") => "64k-pages",
        _ => "default",
    };
    let spec = MachineConfigSpec {
        config: Some(config.to_value()),
        kernel_type: kernel_type.into(),
        ..MachineConfigSpec::default()
    };
    let mut machine_config = MachineConfig::new(&plan.names.machine_config, spec);
    machine_config.metadata.labels = Some(plan.labels.clone());
    Ok(machine_config)
}

/// `01-<pool>-cpu-partitioning`, which keeps workload partitioning on for nodes that have no
/// profile.
pub(crate) fn default_partitioning(pool: &str) -> MachineConfig {
    let mut config = Config::new(IGNITION_VERSION);
    config.storage.files = vec![
        kubelet_pinning(""),
        crio_pinning("01-workload-pinning-default.conf", ""),
    ];
    let spec = MachineConfigSpec {
        config: Some(config.to_value()),
        ..MachineConfigSpec::default()
    };
    let mut machine_config = MachineConfig::new(&format!("01-{pool}-cpu-partitioning"), spec);
    machine_config.metadata.labels = Some(Labels::from([(
        names::MACHINE_CONFIG_ROLE.into(),
        pool.into(),
    )]));
    machine_config
}

fn files(
    plan: &Plan,
    cluster: &ClusterState,
    steering: Option<&Steering>,
) -> Result<Vec<File>, Error> {
    let reserved = &plan.profile.spec.cpu.reserved;
    let mut files = vec![script!("hugepages-allocation.sh")];
    if steering.is_some() {
        files.push(script!("set-rps-mask.sh"));
    }
    files.extend([
        script!("set-cpus-offline.sh"),
        script!("clear-irqbalance-banned-cpus.sh"),
    ]);
    files.push(text(
        "/etc/crio/crio.conf.d/99-runtimes.conf",
        crio::runtimes(plan, cluster)?,
    ));
    if steering.is_some_and(|steering| steering.by_sysctl) {
        let setting = format!("net.core.rps_default_mask = {}\n", plan.reserved.to_mask());
        files.push(text("/etc/sysctl.d/99-default-rps-mask.conf", setting));
    }
    if let Some(rule) = steering.and_then(|steering| steering.rule.as_ref()) {
        files.push(text(
            &format!("/etc/udev/rules.d/{}", rule.file_name),
            rule.text,
        ));
    }
    if cluster.partitioned {
        files.extend([
            crio_pinning("99-workload-pinning.conf", reserved),
            kubelet_pinning(reserved),
        ]);
    }
    if plan.release.is(Fact::CONFIGURES_CPUSETS) {
        files.push(script!("cpuset-configure.sh"));
    }
    if plan.release.is(Fact::HAS_OVS_SLICE) {
        files.extend(ovs_slice());
    }
    if plan.release.is(Fact::CHOOSES_STALLD_BACKEND) {
        let variables = "/etc/sysconfig/stalld-backend";
        let dropin = format!("[Service]\nEnvironmentFile={variables}\n");
        files.push(text(variables, "BE=\"-b sched_debug\"\n"));
        files.push(text(
            "/etc/systemd/system/stalld.service.d/stalld-backend.conf",
            dropin,
        ));
    }
    if plan.shared.is_some() {
        let limit = json!({"shared_cpus": {"containers_limit": 256}});
        files.push(text(
            "/etc/kubernetes/openshift-workload-mixed-cpus",
            format!("{limit:#}\n"),
        ));
    }
    Ok(files)
}

fn ovs_slice() -> Vec<File> {
    let mut files = vec![text("/etc/systemd/system/ovs.slice", asset!("ovs.slice"))];
    for service in ["openvswitch", "ovs-vswitchd", "ovsdb-server"] {
        let path = format!("/etc/systemd/system/{service}.service.d/01-use-ovs-slice.conf");
        files.push(text(&path, asset!("01-use-ovs-slice.conf")));
    }
    let switch = "While this file is not empty, OVN-Kubernetes keeps Open vSwitch off the CPUs that pods hold.\n";
    files.push(text(
        "/var/lib/ovn-ic/etc/enable_dynamic_cpu_affinity",
        switch,
    ));
    files
}

fn units(plan: &Plan, steering: Option<&Steering>) -> Result<Vec<Unit>, Error> {
    let mut units = Vec::new();
    if let Some(rule) = steering.and_then(|steering| steering.rule.as_ref()) {
        let contents = asset!("update-rps@.service").replace("@MASK@", &rule.mask);
        units.push(Unit {
            enabled: None,
            ..Unit::enabled("update-rps@.service", contents)
        });
    }
    // Kernel arguments cannot place pages on a NUMA node.
    for page in plan
        .profile
        .spec
        .hugepages
        .iter()
        .flat_map(|hugepages| &hugepages.pages)
    {
        let Some(node) = page.node else { continue };
        let kilobytes = kilobytes(plan, &page.size)?;
        let service = Service {
            script: "hugepages-allocation",
            description: "Set aside huge pages on one NUMA node",
            order: "Before=kubelet.service",
            environment: vec![
                format!("HUGEPAGES_COUNT={}", page.count),
                format!("HUGEPAGES_SIZE={kilobytes}"),
                format!("NUMA_NODE={node}"),
            ],
        };
        units.push(service.unit(&format!("-{kilobytes}kB-NUMA{node}")));
    }
    let cpusets = Service {
        script: "cpuset-configure",
        description: "Confine system services to the housekeeping CPUs",
        order: "After=crio.service\nBefore=kubelet.service",
        environment: Vec::new(),
    };
    if plan.release.is(Fact::CONFIGURES_CPUSETS) {
        units.push(cpusets.unit(""));
    }
    if let Some(offlined) = &plan.offlined {
        let service = Service {
            script: "set-cpus-offline",
            description: "Switch off unused CPUs",
            order: "Before=kubelet.service",
            environment: vec![format!("OFFLINE_CPUS={}", offlined.to_unpacked())],
        };
        units.push(service.unit(""));
    }
    let bans = Service {
        script: "clear-irqbalance-banned-cpus",
        description: "Let irqbalance use every CPU again",
        order: "Before=kubelet.service irqbalance.service",
        environment: Vec::new(),
    };
    units.push(bans.unit(""));
    if plan.release.is(Fact::TUNES_BEFORE_KUBELET) {
        units.push(Unit::enabled(
            "ocp-tuned-one-shot.service",
            asset!("ocp-tuned-one-shot.service"),
        ));
    }
    Ok(units)
}

fn kilobytes(plan: &Plan, size: &str) -> Result<u32, Error> {
    if !plan.release.is(Fact::HAS_KERNEL_PAGE_SIZE) && !["1G", "2M"].contains(&size) {
        return Err(Error::PageSizeNotX86(size.to_owned()));
    }
    let known = PAGE_SIZES.iter().find(|(name, _)| *name == size);
    known
        .map(|(_, kilobytes)| *kilobytes)
        .ok_or_else(|| Error::UnknownPageSize(size.to_owned()))
}

/// A unit that runs one of the scripts at each boot.
struct Service {
    script: &'static str,
    description: &'static str,
    order: &'static str,
    environment: Vec<String>,
}

impl Service {
    fn unit(&self, name_suffix: &str) -> Unit {
        let Self {
            script,
            description,
            order,
            environment,
        } = self;
        let environment: String = environment
            .iter()
            .map(|setting| format!("Environment={setting}\n"))
            .collect();
        let contents = format!(
            "[Unit]\nDescription={description}\n{order}\n\n\
             [Service]\nType=oneshot\nRemainAfterExit=true\n{environment}ExecStart=/usr/local/bin/{script}.sh\n\n\
             [Install]\nWantedBy=multi-user.target\n"
        );
        Unit::enabled(format!("{script}{name_suffix}.service"), contents)
    }
}

fn crio_pinning(name: &str, cpus: &str) -> File {
    let contents = format!(
        "[crio.runtime.workloads.management]\n\
         activation_annotation = \"target.workload.openshift.io/management\"\n\
         annotation_prefix = \"resources.workload.openshift.io\"\n\
         resources = {{ \"cpushares\" = 0, \"cpuset\" = \"{cpus}\" }}\n"
    );
    text(&format!("/etc/crio/crio.conf.d/{name}"), contents)
}

fn kubelet_pinning(cpus: &str) -> File {
    text(
        KUBELET_PINNING,
        format!("{:#}\n", json!({"management": {"cpuset": cpus}})),
    )
}

fn text(path: &str, contents: impl AsRef<[u8]>) -> File {
    File::new(path, 0o644, contents)
}
