//! One machine: its disk, its power and its journal.
//!
//! The disk is a map of files in memory. A boot takes the hardware's boot time, and then
//! [`Machine::finish_boot`] clears the volatile files, builds the [`System`] from the staged
//! deployment, starts the units and applies `sysctl.d`. The kubelet and the platform's daemons
//! follow the machine through watch channels for its power, its connection and its disk.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::OnceLock;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use kubestage_node_types::CpuSet;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::machines::Hub;
use super::past::Past;
use super::{Change, Deployment, FileState, HostState, Log, NumaNodeState, Power, System, sysctl};
use crate::tasks::TaskGuard;
use crate::{ByteSize, Distribution, Hardware, NodeGroup, Role};

pub const UNIT_DIRECTORY: &str = "/etc/systemd/system";
/// The directories that a boot empties, besides that of the network's configuration.
const VOLATILE: [&str; 4] = ["/proc", "/run", "/sys", "/tmp"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub mode: u32,
    pub contents: Bytes,
}

impl File {
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.contents)
    }
}

/// The part of a disk that a platform manages.
#[derive(Default)]
pub struct DiskImage {
    /// By path, units and drop-ins included.
    pub files: BTreeMap<String, File>,
    /// The names of its units, each with whether it starts at boot.
    pub units: BTreeMap<String, bool>,
    /// Those of them that do not start at boot even if the operating system would have them start.
    pub disabled_units: BTreeSet<String>,
}

/// A disk as systemd finds it at a boot.
#[derive(Clone, Copy)]
pub struct BootDisk<'a> {
    /// By path, units and drop-ins included.
    pub files: &'a BTreeMap<String, File>,
    pub enabled_units: &'a BTreeSet<String>,
    pub disabled_units: &'a BTreeSet<String>,
}

/// A machine. It starts switched off, with an empty disk and the stock image of the cluster's
/// release.
pub struct Machine {
    pub name: String,
    pub role: Role,
    /// Its place among all machines.
    pub index: u32,
    pub address: Ipv4Addr,
    /// False for the one that only runs operators, beside a cluster without nodes.
    pub is_node: bool,
    pub group: Arc<NodeGroup>,
    pub hardware: Hardware,
    pub(super) journal: Log,
    /// Set only for a machine that comes from a dump.
    pub(super) past: OnceLock<Past>,
    hub: Weak<Hub>,
    state: Mutex<State>,
    power: watch::Sender<Power>,
    connected: watch::Sender<bool>,
    disk_changes: watch::Sender<()>,
}

struct State {
    files: BTreeMap<String, File>,
    enabled_units: BTreeSet<String>,
    disabled_units: BTreeSet<String>,
    staged: Deployment,
    system: Arc<System>,
    sysctls: BTreeMap<String, String>,
    boots: u32,
    /// What has stopped it since it last finished booting. A boot can be cut short, so there may be
    /// several.
    interruptions: Vec<String>,
    reboot_cause: Option<String>,
    /// The boot that is under way. Dropping it cuts that boot short.
    booting: Option<TaskGuard>,
    has_left: bool,
}

impl Machine {
    pub(super) fn new(
        hub: Weak<Hub>,
        name: String,
        index: u32,
        group: Arc<NodeGroup>,
        distribution: Arc<dyn Distribution>,
    ) -> Self {
        let staged = Deployment::stock(distribution);
        let state = State {
            files: BTreeMap::new(),
            enabled_units: BTreeSet::new(),
            disabled_units: BTreeSet::new(),
            system: Arc::new(System::start(
                &group.hardware,
                staged.clone(),
                String::new(),
            )),
            staged,
            sysctls: BTreeMap::new(),
            boots: 0,
            interruptions: Vec::new(),
            reboot_cause: None,
            booting: None,
            has_left: false,
        };
        Self {
            journal: Log::new(hub.clone(), Change::Journal { node: name.clone() }),
            // The range that RFC 2544 sets aside for tests.
            address: Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 10).to_bits() + index),
            is_node: true,
            past: OnceLock::new(),
            role: group.role,
            hardware: group.hardware.clone(),
            state: Mutex::new(state),
            power: watch::Sender::new(Power::Off),
            connected: watch::Sender::new(true),
            disk_changes: watch::Sender::new(()),
            name,
            index,
            group,
            hub,
        }
    }

    /// Writes the files and units of `new`, and removes those that only `old` has, in one step.
    pub fn replace(&self, old: &DiskImage, new: DiskImage) {
        self.change_disk(|state| {
            state.files.retain(|path, _| !old.files.contains_key(path));
            state.files.extend(new.files);
            state.disabled_units = new.disabled_units;
            state
                .enabled_units
                .retain(|name| !old.units.contains_key(name));
            let enabled = new.units.into_iter().filter(|(_, is_enabled)| *is_enabled);
            state.enabled_units.extend(enabled.map(|(name, _)| name));
        });
    }

    pub fn file(&self, path: &str) -> Option<File> {
        self.state.lock().files.get(path).cloned()
    }

    /// The files anywhere under `directory`, in path order.
    pub fn files_under(&self, directory: &str) -> Vec<(String, File)> {
        under(&self.state.lock().files, directory)
            .map(|(path, file)| (path.clone(), file.clone()))
            .collect()
    }

    pub fn write_file(&self, path: &str, mode: u32, contents: impl Into<Bytes>) {
        self.change_disk(|state| {
            drop(state.files.insert(
                path.to_owned(),
                File {
                    mode,
                    contents: contents.into(),
                },
            ))
        });
    }

    pub fn remove_file(&self, path: &str) {
        self.change_disk(|state| drop(state.files.remove(path)));
    }

    /// A receiver that is marked changed at each write to the disk or to a kernel parameter.
    pub fn disk_changes(&self) -> watch::Receiver<()> {
        self.disk_changes.subscribe()
    }

    pub fn sysctl(&self, name: &str) -> Option<String> {
        self.state.lock().sysctls.get(name).cloned()
    }

    /// The kernel parameters that have been set since the boot.
    pub fn sysctls(&self) -> BTreeMap<String, String> {
        self.state.lock().sysctls.clone()
    }

    pub fn set_sysctl(&self, name: &str, value: &str) {
        let earlier = self
            .state
            .lock()
            .sysctls
            .insert(name.to_owned(), value.to_owned());
        if earlier.as_deref() != Some(value) {
            self.disk_changes.send_replace(());
            self.changed();
        }
    }

    /// Chooses what the next boot runs.
    pub fn stage(&self, deployment: Deployment) {
        self.state.lock().staged = deployment;
    }

    /// What the last boot made. Its `deployment` is the one that runs.
    pub fn system(&self) -> Arc<System> {
        self.state.lock().system.clone()
    }

    /// How often it has finished booting.
    pub fn boots(&self) -> u32 {
        self.state.lock().boots
    }

    /// Adds a line to the journal.
    pub fn log(&self, unit: &str, message: &str) {
        self.journal.write(&format!("{unit}: {message}"));
    }

    /// The last line that `unit` has added to the journal.
    pub fn last_logged(&self, unit: &str) -> Option<String> {
        let prefix = format!("{unit}: ");
        self.journal
            .lines()
            .iter()
            .rev()
            .find_map(|line| line.text.strip_prefix(&prefix).map(str::to_owned))
    }

    pub fn power(&self) -> Power {
        *self.power.borrow()
    }

    pub fn power_changes(&self) -> watch::Receiver<Power> {
        self.power.subscribe()
    }

    /// Starts to boot, unless it is on.
    pub fn power_on(self: &Arc<Self>) {
        if self.power() == Power::Off {
            self.reboot("the power came back after a loss");
        }
    }

    pub fn power_off(&self) {
        tracing::debug!(node = %self.name, "switching the machine off");
        self.state.lock().booting = None;
        self.log("kernel", "Power down");
        self.set_power(Power::Off);
    }

    /// Switches it off, so that nothing can switch it on again.
    pub(super) fn leave(&self) {
        self.state.lock().has_left = true;
        self.power_off();
    }

    /// Stops everything that runs on it, and starts to boot. `cause` shows once that boot has
    /// finished.
    pub fn reboot(self: &Arc<Self>, cause: &str) {
        let Some(hub) = self.hub.upgrade() else {
            return;
        };
        if self.state.lock().has_left {
            return;
        }
        if self.boots() > 0 {
            tracing::debug!(node = %self.name, cause, "rebooting the machine");
        }
        self.state
            .lock()
            .interruptions
            .push(cause.lines().collect::<Vec<_>>().join(" "));
        if self.power() == Power::Running {
            self.log("systemd", "System is rebooting.");
        }
        let machine = self.clone();
        let clock = hub.clock.clone();
        let mut rng = hub.seed.rng(format!("boot {} {}", self.name, self.boots()));
        let booting = hub.tasks.spawn("boot", async move {
            // No two machines are ready at the same instant.
            clock
                .work(
                    machine
                        .hardware
                        .boot
                        .duration()
                        .mul_f64(1.0 + rng.f64() / 20.0),
                )
                .await;
            machine.finish_boot(uuid(&mut rng));
        });
        self.state.lock().booting = Some(TaskGuard(booting));
        self.set_power(Power::Booting);
    }

    /// Ends a boot: the staged deployment becomes the running system.
    pub(super) fn finish_boot(&self, boot_id: String) {
        let mut state = self.state.lock();
        let mut system = System::start(&self.hardware, state.staged.clone(), boot_id);
        state.clear_volatile_files(&system);
        state
            .staged
            .distribution
            .start_units(&mut system, state.disk());
        if let Some(past) = self.past.get() {
            past.excuse_failures(&mut system);
        }
        let unknown_sysctls = state.apply_sysctl_files(&system);
        state.count_boot();
        let system = Arc::new(system);
        state.system = system.clone();
        // Whoever follows the journal or the power may read this machine.
        drop(state);

        tracing::debug!(
            node = %self.name,
            failed_units = ?system.failed_units,
            "the machine has booted"
        );
        self.log_boot(&system, unknown_sysctls);
        self.set_power(Power::Running);
    }

    fn log_boot(&self, system: &System, unknown_sysctls: Vec<(String, String)>) {
        self.log("kernel", &format!("Command line: {}", system.cmdline()));
        for (name, value) in unknown_sysctls {
            let path = name.replace('.', "/");
            self.log(
                "systemd-sysctl",
                &format!(
                    "Couldn't write '{value}' to '{path}', ignoring: No such file or directory"
                ),
            );
        }
        for (unit, cause) in &system.failed_units {
            self.log("systemd", &format!("Failed to start {unit}: {cause}"));
        }
        for unit in &system.unmodelled_units {
            self.log(
                "kubestage",
                &format!("{unit} is not modelled, and has no effect"),
            );
        }
    }

    pub fn is_connected(&self) -> bool {
        *self.connected.borrow()
    }

    pub fn connection_changes(&self) -> watch::Receiver<bool> {
        self.connected.subscribe()
    }

    pub fn set_connected(&self, connected: bool) {
        if let Some(hub) = self.hub.upgrade() {
            hub.transport.partition(&self.name, !connected);
        }
        self.connected.send_replace(connected);
        self.changed();
    }

    pub fn describe(&self) -> HostState {
        let state = self.state.lock();
        let system = &state.system;
        let layout = state.system.layout(&self.hardware);
        let by_size = |count: &dyn Fn(usize) -> i64| {
            system
                .hugepage_sizes()
                .map(|(size, name, _)| (name.to_owned(), count(size)))
                .collect()
        };
        let numa_nodes = (0..).zip(&system.memory).map(|(id, memory)| NumaNodeState {
            id,
            cpus: layout.cpus_where(|cpu| cpu.numa == id),
            memory: ByteSize::new(memory.bytes.unsigned_abs()),
            hugepages: by_size(&|size| memory.pages[size]),
        });
        let files = state.files.iter().map(|(path, file)| {
            (
                path.clone(),
                FileState {
                    mode: format!("{:04o}", file.mode),
                    contents: file.text().into_owned(),
                },
            )
        });
        HostState {
            name: self.name.clone(),
            role: self.role,
            labels: self.labels(&*system.deployment.distribution),
            architecture: system.architecture,
            address: self.address.to_string(),
            power: self.power(),
            connected: self.is_connected(),
            reboots: state.boots.saturating_sub(1),
            reboot_cause: state.reboot_cause.clone(),
            boot_id: system.boot_id.clone(),
            release: system.deployment.distribution.release().to_owned(),
            os_image: system.deployment.os_image.clone(),
            kernel_type: system.deployment.kernel_type.clone(),
            kernel_release: system.kernel_release(),
            kernel_cmdline: system.cmdline(),
            kernel_arguments: system.deployment.kernel_arguments.clone(),
            cgroup_mode: system.cpusets.mode,
            cpusets: system.cpusets.groups.clone(),
            online_cpus: system.online.clone(),
            offline_cpus: CpuSet::first(self.hardware.cpus).difference(&system.online),
            isolated_cpus: system.isolated.clone(),
            numa_nodes: numa_nodes.collect(),
            hugepages: by_size(&|size| system.pages(size)),
            sysctls: state.sysctls.clone(),
            files: files.collect(),
            enabled_units: state.enabled_units.iter().cloned().collect(),
            failed_units: system.failed_units.clone(),
            unmodelled_units: system.unmodelled_units.clone(),
        }
    }

    /// The labels that its node registers with.
    pub fn labels(&self, distribution: &dyn Distribution) -> BTreeMap<String, String> {
        let architecture = self.hardware.architecture.name();
        let mut labels = vec![
            ("beta.kubernetes.io/arch", architecture),
            ("beta.kubernetes.io/os", "linux"),
            ("kubernetes.io/arch", architecture),
            ("kubernetes.io/hostname", &self.name),
            ("kubernetes.io/os", "linux"),
            (Self::LABEL, "true"),
        ];
        labels.extend(distribution.node_labels(self.role));
        labels
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .chain(self.group.labels.clone())
            .collect()
    }

    /// Tells emulated nodes from real ones in the same cluster.
    pub const LABEL: &str = "kubestage.io/emulated";

    fn set_power(&self, power: Power) {
        self.power.send_replace(power);
        self.changed();
    }

    fn change_disk(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.disk_changes.send_replace(());
        self.changed();
    }

    fn changed(&self) {
        if let Some(hub) = self.hub.upgrade() {
            hub.announce(&Change::Host {
                node: self.name.clone(),
            });
        }
    }
}

impl State {
    fn clear_volatile_files(&mut self, system: &System) {
        let volatile: Vec<&str> = VOLATILE
            .into_iter()
            .chain(system.os.cni_directory)
            .collect();
        self.files
            .retain(|path, _| !volatile.iter().any(|directory| is_under(path, directory)));
    }

    fn disk(&self) -> BootDisk<'_> {
        BootDisk {
            files: &self.files,
            enabled_units: &self.enabled_units,
            disabled_units: &self.disabled_units,
        }
    }

    /// Sets the kernel's parameters as systemd-sysctl does. Returns the settings of those that the
    /// kernel lacks.
    fn apply_sysctl_files(&mut self, system: &System) -> Vec<(String, String)> {
        let in_folder =
            under(&self.files, "/etc/sysctl.d").filter(|(path, _)| path.ends_with(".conf"));
        let files = in_folder
            .map(|(_, file)| file)
            .chain(self.files.get("/etc/sysctl.conf"));
        let mut unknown = Vec::new();
        self.sysctls.clear();
        for (name, value) in files.flat_map(|file| sysctl::parse(&file.text())) {
            if system.has_sysctl(&name) {
                self.sysctls.insert(name, value);
            } else {
                unknown.push((name, value));
            }
        }
        unknown
    }

    /// Counts a boot that has finished, and notes its causes unless it is the first.
    fn count_boot(&mut self) {
        let mut causes = std::mem::take(&mut self.interruptions);
        causes.dedup();
        if self.boots > 0 {
            self.reboot_cause = Some(causes.join("; then "));
        }
        self.boots += 1;
    }
}

fn is_under(path: &str, directory: &str) -> bool {
    path.strip_prefix(directory.trim_end_matches('/'))
        .is_some_and(|rest| rest.starts_with('/'))
}

fn under<'a>(
    files: &'a BTreeMap<String, File>,
    directory: &'a str,
) -> impl Iterator<Item = (&'a String, &'a File)> {
    let from = format!("{}/", directory.trim_end_matches('/'));
    files
        .range(from..)
        .take_while(move |(path, _)| is_under(path, directory))
}

/// A version 4 UUID, drawn from `rng`.
pub fn uuid(rng: &mut fastrand::Rng) -> String {
    // These two bits could be random too. They stay zero so that a stored seed replays with the
    // same IDs.
    const FIXED: u128 = 0b11 << 60;
    let random = rng.u128(..) & !FIXED;
    uuid::Builder::from_random_bytes(random.to_be_bytes())
        .into_uuid()
        .to_string()
}
