//! The MachineConfig `50-performance-<profile>`: scripts, units and CRI-O settings. Kernel arguments come from TuneD.

use kubestage_openshift::ignition::{Config, File, Unit};
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigSpec};
use kubestage_openshift::{Labels, names};
use serde_json::json;

use super::{Error, HANDLER, IGNITION_VERSION, Plan, Surroundings, has_flag};

/// The kubelet pins management pods when this file exists.
pub(super) const KUBELET_PINNING: &str = "/etc/kubernetes/openshift-workload-pinning";

macro_rules! script {
    ($name:literal) => {
        File::new(concat!("/usr/local/bin/", $name), 0o700, include_str!(concat!("../../assets/scripts/", $name)))
    };
}

macro_rules! asset {
    ($name:literal) => {
        include_str!(concat!("../../assets/files/", $name))
    };
}

pub(super) fn generate(plan: &Plan, surroundings: &Surroundings) -> Result<MachineConfig, Error> {
    let rps = plan.real_time || has_flag(plan.profile, "enable-rps");
    let undo_physical_rps = rps && !has_flag(plan.profile, "enable-physical-dev-rps");
    let mut config = Config::new(IGNITION_VERSION);
    config.storage.files = files(plan, surroundings, rps, undo_physical_rps)?;
    config.systemd.units = units(plan, undo_physical_rps)?;

    let real_time_kernel = plan.profile.spec.real_time_kernel.as_ref().and_then(|kernel| kernel.enabled) == Some(true);
    let spec = MachineConfigSpec {
        config: Some(config.to_value()),
        kernel_type: if real_time_kernel { "realtime" } else { "default" }.into(),
        ..MachineConfigSpec::default()
    };
    let mut machine_config = MachineConfig::new(&plan.names.machine_config, spec);
    machine_config.metadata.labels = Some(plan.labels.clone());
    Ok(machine_config)
}

/// `01-<pool>-cpu-partitioning`, which keeps workload partitioning on for nodes that have no profile.
pub(crate) fn default_partitioning(pool: &str) -> MachineConfig {
    let mut config = Config::new(IGNITION_VERSION);
    config.storage.files = vec![kubelet_pinning(""), crio_pinning("01-workload-pinning-default.conf", "")];
    let spec = MachineConfigSpec { config: Some(config.to_value()), ..MachineConfigSpec::default() };
    let mut machine_config = MachineConfig::new(&format!("01-{pool}-cpu-partitioning"), spec);
    machine_config.metadata.labels = Some(Labels::from([(names::MACHINE_CONFIG_ROLE.into(), pool.into())]));
    machine_config
}

fn files(plan: &Plan, surroundings: &Surroundings, rps: bool, undo_physical_rps: bool) -> Result<Vec<File>, Error> {
    let reserved = &plan.profile.spec.cpu.reserved;
    let mut files = vec![script!("hugepages-allocation.sh")];
    if rps {
        files.push(script!("set-rps-mask.sh"));
    }
    files.extend([script!("set-cpus-offline.sh"), script!("clear-irqbalance-banned-cpus.sh")]);
    files.push(text("/etc/crio/crio.conf.d/99-runtimes.conf", crio_runtimes(plan, surroundings.runtime()?)));
    if rps {
        let setting = format!("net.core.rps_default_mask = {}\n", plan.reserved.to_mask());
        files.push(text("/etc/sysctl.d/99-default-rps-mask.conf", setting));
    }
    if undo_physical_rps {
        files.push(text("/etc/udev/rules.d/99-netdev-physical-rps.rules", asset!("99-netdev-physical-rps.rules")));
    }
    if surroundings.partitioned {
        files.extend([crio_pinning("99-workload-pinning.conf", reserved), kubelet_pinning(reserved)]);
    }
    files.extend([script!("cpuset-configure.sh"), text("/etc/systemd/system/ovs.slice", asset!("ovs.slice"))]);
    for service in ["openvswitch", "ovs-vswitchd", "ovsdb-server"] {
        let path = format!("/etc/systemd/system/{service}.service.d/01-use-ovs-slice.conf");
        files.push(text(&path, asset!("01-use-ovs-slice.conf")));
    }
    let switch = "While this file is not empty, OVN-Kubernetes keeps Open vSwitch off the CPUs that pods hold.\n";
    files.push(text("/var/lib/ovn-ic/etc/enable_dynamic_cpu_affinity", switch));
    if plan.shared.is_some() {
        let limit = json!({"shared_cpus": {"containers_limit": 256}});
        files.push(text("/etc/kubernetes/openshift-workload-mixed-cpus", format!("{limit:#}\n")));
    }
    Ok(files)
}

fn units(plan: &Plan, undo_physical_rps: bool) -> Result<Vec<Unit>, Error> {
    let mut units = Vec::new();
    if undo_physical_rps {
        units.push(Unit { enabled: None, ..Unit::enabled("update-rps@.service", asset!("update-rps@.service")) });
    }
    // Kernel arguments cannot place pages on a NUMA node.
    for page in plan.profile.spec.hugepages.iter().flat_map(|hugepages| &hugepages.pages) {
        let Some(node) = page.node else { continue };
        let kilobytes = match page.size.as_str() {
            "1G" => 1 << 20,
            "2M" => 2 << 10,
            other => return Err(Error::Field("spec.hugepages.pages", format!("{other:?} is neither 1G nor 2M"))),
        };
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
    units.push(cpusets.unit(""));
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
    units.extend([bans.unit(""), Unit::enabled("ocp-tuned-one-shot.service", asset!("ocp-tuned-one-shot.service"))]);
    Ok(units)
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
        let Self { script, description, order, environment } = self;
        let environment: String = environment.iter().map(|setting| format!("Environment={setting}\n")).collect();
        let contents = format!(
            "[Unit]\nDescription={description}\n{order}\n\n\
             [Service]\nType=oneshot\nRemainAfterExit=true\n{environment}ExecStart=/usr/local/bin/{script}.sh\n\n\
             [Install]\nWantedBy=multi-user.target\n"
        );
        Unit::enabled(format!("{script}{name_suffix}.service"), contents)
    }
}

fn crio_runtimes(plan: &Plan, runtime: &str) -> String {
    let reserved = &plan.profile.spec.cpu.reserved;
    let mut abilities =
        vec!["cpu-load-balancing", "cpu-quota", "irq-load-balancing", "cpu-c-states", "cpu-freq-governor"];
    let mut shared = String::new();
    if let Some(cpus) = &plan.shared {
        shared = format!("shared_cpuset = \"{cpus}\"\n");
        abilities.push("cpu-shared");
    }
    let annotations = json!(abilities.iter().map(|ability| format!("{ability}.crio.io")).collect::<Vec<_>>());
    format!(
        "[crio.runtime]\ninfra_ctr_cpuset = \"{reserved}\"\n{shared}\n\
         [crio.runtime.runtimes.{HANDLER}]\nruntime_path = \"/usr/bin/{runtime}\"\nruntime_type = \"oci\"\n\
         runtime_root = \"/run/{runtime}\"\nallowed_annotations = {annotations}\n"
    )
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
    text(KUBELET_PINNING, format!("{:#}\n", json!({"management": {"cpuset": cpus}})))
}

fn text(path: &str, contents: impl AsRef<[u8]>) -> File {
    File::new(path, 0o644, contents)
}
