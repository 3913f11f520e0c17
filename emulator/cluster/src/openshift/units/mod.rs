//! What systemd makes of a host's units at a boot. No program runs.
//!
//! A unit is known by what it runs. The [`scripts`] of a performance profile have their effect. `false` fails, and so
//! does a local script that is missing or not executable. Any other program is taken to succeed and to change nothing,
//! and its unit is listed as not modelled.
//!
//! The kubelet starts unless its unit, or one that it requires, is masked or fails. Its stock unit requires
//! `crio.service` and `kubelet-dependencies.target`: see `templates/worker/01-worker-kubelet` in
//! openshift/machine-config-operator.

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

/// Programs that start no other. Any other in the kubelet's unit may be a wrapper around the kubelet.
const IDLE_PROGRAMS: [&str; 3] = ["echo", "sleep", "true"];
/// Only a MachineConfig puts programs here.
const LOCAL_FOLDERS: [&str; 2] = ["/usr/local/bin/", "/usr/local/sbin/"];
/// What the Machine Config Operator's templates put there on real hosts, and an emulated disk lacks.
const STOCK_SCRIPTS: &str = "\
    aws-kubelet-nodename aws-kubelet-providerid configure-ip-forwarding.sh configure-ovs.sh dynamic-system-reserved-calc.sh \
    ipsec-connect-wait.sh kubenswrapper mco-hostname mtu-migration.sh nm-clean-initrd-state.sh nmstate-configuration.sh \
    openstack-afterburn-hostname openstack-kubelet-nodename recover-kubeconfig.sh resolv-prepender.sh update-dns-server \
    vsphere-hostname.sh wait-for-br-ex-up.sh wait-for-primary-ip.sh";

/// Starts the enabled units and the kubelet's. A failed unit does not stop the boot.
pub(super) fn start(system: &mut System, disk: BootDisk<'_>) {
    let mut boot = Boot { system, disk, tried: BTreeSet::new() };
    let mut own: Vec<_> = disk.enabled_units.iter().filter(|name| !KUBELET_UNITS.contains(&name.as_str())).collect();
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
        boot.system.failed_units.insert(KUBELET_UNIT.to_owned(), "it is disabled".to_owned());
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
        if self.tried.insert(name.to_owned())
            && let Err(cause) = self.attempt(name)
        {
            self.system.failed_units.insert(name.to_owned(), cause);
        }
        !self.system.failed_units.contains_key(name)
    }

    fn attempt(&mut self, name: &str) -> Result<(), String> {
        let unit = Unit::load(name, self.disk);
        if unit.is_masked {
            return Err(format!("Unit {name} is masked."));
        }
        for required in self.requirements(name, &unit) {
            let other = Unit::load(&required, self.disk);
            // Mounts, devices and slices come into being without a file.
            if required.ends_with(".service") && !other.has_file && !stock::is_stock(&required) {
                return Err(format!("Unit {required} not found."));
            }
            if other.is_masked {
                return Err(format!("Unit {required} is masked."));
            }
            if !self.start(&required) && waits_for(name, &unit, &required, &other) {
                return Err(format!("Dependency failed: {required}"));
            }
        }
        let commands = unit.commands("ExecStart");
        if [KUBELET_UNIT, CRIO_UNIT].contains(&name) {
            check_daemon(&unit, &commands)?;
        }
        for command in unit.commands("ExecStartPre").iter().chain(&commands) {
            let outcome = self.run(&unit, command);
            // Conditions are not evaluated, and one that does not hold would have spared the unit its failure.
            if !command.may_fail && !unit.is_conditional() {
                outcome?;
            }
        }
        Ok(())
    }

    fn requirements(&self, name: &str, unit: &Unit) -> Vec<String> {
        let stock = KUBELET_REQUIRES.into_iter().filter(|_| name == KUBELET_UNIT && !unit.has_file);
        // A specifier such as `%i` is not expanded.
        let own = unit.names("Unit", "Requires").filter(|required| !required.contains('%'));
        let mut required: Vec<_> = stock.chain(own).map(str::to_owned).collect();
        let is_required =
            |other: &&String| Unit::load(other, self.disk).names("Install", "RequiredBy").any(|by| by == name);
        required.extend(self.disk.enabled_units.iter().filter(is_required).cloned());
        required
    }

    fn run(&mut self, unit: &Unit, command: &Command<'_>) -> Result<(), String> {
        let program = command.program();
        let is_local = LOCAL_FOLDERS.iter().any(|folder| program.starts_with(folder)) && !program.contains(['%', '$']);
        match self.file(program) {
            Some(file) if file.mode & 0o111 == 0 => {
                return Err(format!("Failed to execute {program}: Permission denied"));
            }
            None if is_local && !STOCK_SCRIPTS.split_whitespace().any(|known| known == file_name(program)) => {
                return Err(format!("Failed to execute {program}: No such file or directory"));
            }
            _ => {}
        }
        match command.payload() {
            [program] if file_name(program) == "false" => Err("it exited with status 1".to_owned()),
            ["exit", status] if *status != "0" => Err(format!("it exited with status {status}")),
            _ => self.script(command).map_or(Ok(()), |script| script.run(self.system, unit)),
        }
    }

    /// `/usr/local` is a link to `/var/usrlocal`, and a config may write through either.
    fn file(&self, path: &str) -> Option<&File> {
        self.disk.files.get(path).or_else(|| self.disk.files.get(&path.replacen("/usr/local/", "/var/usrlocal/", 1)))
    }

    fn script(&self, command: &Command<'_>) -> Option<Script> {
        let path = command.payload().first()?;
        Script::recognize(path, self.file(path)?)
    }

    fn script_of(&self, unit: &Unit) -> Option<Script> {
        unit.commands("ExecStart").iter().find_map(|command| self.script(command))
    }
}

/// Checks that the unit of the kubelet or of CRI-O still has one command, and that this can lead to the daemon.
fn check_daemon(unit: &Unit, commands: &[Command<'_>]) -> Result<(), String> {
    let keeps_stock_command = !unit.has_file && !unit.resets("ExecStart");
    match (commands, keeps_stock_command) {
        ([], true) => Ok(()),
        ([], false) => Err("Service has no ExecStart= setting. Refusing.".to_owned()),
        ([command], false) if IDLE_PROGRAMS.contains(&file_name(command.program())) => {
            Err(format!("it runs {} in place of its daemon", command.program()))
        }
        ([_], false) => Ok(()),
        _ => Err(
            "Service has more than one ExecStart= setting, which is only allowed for Type=oneshot services. Refusing."
                .to_owned(),
        ),
    }
}

/// A required unit's failure stops only a unit that is ordered after it. A target is, by default.
fn waits_for(name: &str, unit: &Unit, required: &str, other: &Unit) -> bool {
    let is_stock_order = name.ends_with(".target") || name == KUBELET_UNIT && KUBELET_REQUIRES.contains(&required);
    is_stock_order
        || unit.names("Unit", "After").any(|earlier| earlier == required)
        || other.names("Unit", "Before").any(|later| later == name)
}
