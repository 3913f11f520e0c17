//! Works out what systemd would make of a host's units at a boot, without running any program.
//!
//! A unit is judged by its commands. The [`scripts`] of a performance profile have their effect.
//! `false` fails, and so does a local script that is missing or not executable. Any other program
//! is taken to succeed and to change nothing, and its unit is listed as not modelled. The kubelet
//! starts unless its unit, or one that it requires, is masked or fails.
//!
//! [`syntax`] parses a unit's text, [`unit`](mod@unit) loads it with its drop-ins, and [`stock`]
//! knows which units CoreOS has.
//!
//! Upstream:
//! `openshift/machine-config-operator/templates/worker/01-worker-kubelet/_base/units/kubelet.service.yaml`
//! has the kubelet's stock unit, with its requirements.

mod scripts;
pub(super) mod stock;
pub(super) mod syntax;
#[cfg(test)]
mod tests;
mod unit;

use std::collections::BTreeSet;

use kubestage_kubernetes::distribution::KUBELET_UNIT;
use kubestage_kubernetes::host::{BootDisk, File, System};

use scripts::Script;
use unit::{Command, Unit, file_name};

const CRIO_UNIT: &str = "crio.service";
/// Units whose work the kubelet fake does itself.
const KUBELET_UNITS: [&str; 3] = [CRIO_UNIT, KUBELET_UNIT, "kubelet-auto-node-size.service"];
const KUBELET_REQUIRES: [&str; 2] = [CRIO_UNIT, "kubelet-dependencies.target"];

/// Programs that start no other program. Any other command in the kubelet's unit may be a wrapper
/// around the kubelet.
const IDLE_PROGRAMS: [&str; 3] = ["echo", "sleep", "true"];
/// Only a MachineConfig puts programs here.
const LOCAL_FOLDERS: [&str; 2] = ["/usr/local/bin/", "/usr/local/sbin/"];
/// The scripts that the Machine Config Operator's templates put into those folders on real hosts.
/// An emulated disk lacks them.
const STOCK_SCRIPTS: &[&str] = &[
    "aws-kubelet-nodename",
    "aws-kubelet-providerid",
    "configure-ip-forwarding.sh",
    "configure-ovs.sh",
    "dynamic-system-reserved-calc.sh",
    "ipsec-connect-wait.sh",
    "kubenswrapper",
    "mco-hostname",
    "mtu-migration.sh",
    "nm-clean-initrd-state.sh",
    "nmstate-configuration.sh",
    "openstack-afterburn-hostname",
    "openstack-kubelet-nodename",
    "recover-kubeconfig.sh",
    "resolv-prepender.sh",
    "update-dns-server",
    "vsphere-hostname.sh",
    "wait-for-br-ex-up.sh",
    "wait-for-primary-ip.sh",
];

/// Why a unit does not start.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("Unit {0} is masked.")]
    Masked(String),
    #[error("Unit {0} not found.")]
    NotFound(String),
    #[error("Dependency failed: {0}")]
    Dependency(String),
    #[error("Failed to execute {0}: Permission denied")]
    NotExecutable(String),
    #[error("Failed to execute {0}: No such file or directory")]
    NoProgram(String),
    #[error("it exited with status {0}")]
    Exit(String),
    #[error("Service has no ExecStart= setting. Refusing.")]
    NoCommand,
    #[error(
        "Service has more than one ExecStart= setting, which is only allowed for Type=oneshot services. Refusing."
    )]
    SeveralCommands,
    #[error("it runs {0} in place of its daemon")]
    NoDaemon(String),
    #[error(transparent)]
    Script(#[from] scripts::Error),
}
/// Starts the enabled units and the kubelet's. A failed unit does not stop the boot.
pub(super) fn start(system: &mut System, disk: BootDisk<'_>) {
    let mut boot = Boot {
        system,
        disk,
        tried: BTreeSet::new(),
    };
    let mut own: Vec<_> = disk
        .enabled_units
        .iter()
        .filter(|name| !KUBELET_UNITS.contains(&name.as_str()))
        .collect();
    own.sort_by_cached_key(|name| boot.script_of(&Unit::load(name, disk)));
    for name in own {
        let unit = Unit::load(name, disk);
        let starts = unit.is_installable() && !unit.is_masked;
        if starts {
            boot.start(name);
        }
        let has_effect = starts && boot.script_of(&unit).is_some();
        if !has_effect && !boot.system.failed_units.contains_key(name) {
            boot.system.unmodelled_units.push(name.clone());
        }
    }
    boot.system.unmodelled_units.sort();
    if disk.disabled_units.contains(KUBELET_UNIT) {
        boot.system
            .failed_units
            .insert(KUBELET_UNIT.to_owned(), "it is disabled".to_owned());
    } else {
        boot.start(KUBELET_UNIT);
    }
}

struct Boot<'a> {
    system: &'a mut System,
    disk: BootDisk<'a>,
    /// Each unit starts once, which also ends a cycle of requirements.
    tried: BTreeSet<String>,
}

impl Boot<'_> {
    /// Returns whether the unit has started.
    fn start(&mut self, name: &str) -> bool {
        let is_first_try = self.tried.insert(name.to_owned());
        if is_first_try && let Err(cause) = self.attempt(name) {
            tracing::debug!(unit = name, %cause, "a systemd unit failed");
            self.system
                .failed_units
                .insert(name.to_owned(), cause.to_string());
        }
        !self.system.failed_units.contains_key(name)
    }

    fn attempt(&mut self, name: &str) -> Result<(), Failure> {
        let unit = Unit::load(name, self.disk);
        if unit.is_masked {
            return Err(Failure::Masked(name.to_owned()));
        }
        for required in self.requirements(name, &unit) {
            let other = Unit::load(&required, self.disk);
            // Mounts, devices and slices come into being without a file.
            if required.ends_with(".service") && !other.has_file && !stock::is_stock(&required) {
                return Err(Failure::NotFound(required));
            }
            if other.is_masked {
                return Err(Failure::Masked(required));
            }
            let has_started = self.start(&required);
            if !has_started && waits_for(name, &unit, &required, &other) {
                return Err(Failure::Dependency(required));
            }
        }
        let commands = unit.commands("ExecStart");
        if [KUBELET_UNIT, CRIO_UNIT].contains(&name) {
            check_daemon(&unit, &commands)?;
        }
        for command in unit.commands("ExecStartPre").iter().chain(&commands) {
            let outcome = self.run(&unit, command);
            // Conditions are not evaluated, so a unit that has any might have been skipped, and
            // does not count as failed.
            if !command.may_fail && !unit.is_conditional() {
                outcome?;
            }
        }
        Ok(())
    }

    fn requirements(&self, name: &str, unit: &Unit) -> Vec<String> {
        let mut required = Vec::new();
        if name == KUBELET_UNIT && !unit.has_file {
            required.extend(KUBELET_REQUIRES.map(str::to_owned));
        }
        // A specifier such as `%i` is not expanded.
        let own = unit
            .names("Unit", "Requires")
            .filter(|required| !required.contains('%'));
        required.extend(own.map(str::to_owned));
        let is_required = |other: &&String| {
            Unit::load(other, self.disk)
                .names("Install", "RequiredBy")
                .any(|by| by == name)
        };
        required.extend(self.disk.enabled_units.iter().filter(is_required).cloned());
        required
    }

    fn run(&mut self, unit: &Unit, command: &Command<'_>) -> Result<(), Failure> {
        let program = command.program();
        let is_local = LOCAL_FOLDERS
            .iter()
            .any(|folder| program.starts_with(folder))
            && !program.contains(['%', '$']);
        match self.file(program) {
            Some(file) if file.mode & 0o111 == 0 => {
                return Err(Failure::NotExecutable(program.to_owned()));
            }
            None if is_local && !STOCK_SCRIPTS.contains(&file_name(program)) => {
                return Err(Failure::NoProgram(program.to_owned()));
            }
            _ => {}
        }
        match command.payload() {
            [program] if file_name(program) == "false" => Err(Failure::Exit("1".to_owned())),
            ["exit", status] if *status != "0" => Err(Failure::Exit((*status).to_owned())),
            _ => match self.script(command) {
                Some(script) => Ok(script.run(self.system, unit)?),
                None => Ok(()),
            },
        }
    }

    /// `/usr/local` is a link to `/var/usrlocal`, and a config may write through either.
    fn file(&self, path: &str) -> Option<&File> {
        self.disk.files.get(path).or_else(|| {
            self.disk
                .files
                .get(&path.replacen("/usr/local/", "/var/usrlocal/", 1))
        })
    }

    fn script(&self, command: &Command<'_>) -> Option<Script> {
        let path = command.payload().first()?;
        Script::recognize(path, self.file(path)?)
    }

    fn script_of(&self, unit: &Unit) -> Option<Script> {
        unit.commands("ExecStart")
            .iter()
            .find_map(|command| self.script(command))
    }
}

/// Checks that the unit of the kubelet or of CRI-O still has one command, and that this can lead to
/// the daemon.
fn check_daemon(unit: &Unit, commands: &[Command<'_>]) -> Result<(), Failure> {
    let keeps_stock_command = !unit.has_file && !unit.resets("ExecStart");
    match (commands, keeps_stock_command) {
        ([], true) => Ok(()),
        ([], false) => Err(Failure::NoCommand),
        ([command], false) if IDLE_PROGRAMS.contains(&file_name(command.program())) => {
            Err(Failure::NoDaemon(command.program().to_owned()))
        }
        ([_], false) => Ok(()),
        _ => Err(Failure::SeveralCommands),
    }
}

/// Whether `unit` is ordered after the unit that it requires, since only then does that one's
/// failure stop it. A target is ordered so by default.
fn waits_for(name: &str, unit: &Unit, required: &str, other: &Unit) -> bool {
    let is_stock_order =
        name.ends_with(".target") || name == KUBELET_UNIT && KUBELET_REQUIRES.contains(&required);
    is_stock_order
        || unit
            .names("Unit", "After")
            .any(|earlier| earlier == required)
        || other.names("Unit", "Before").any(|later| later == name)
}
