//! What it takes to move a node from one rendered config to another.

use std::collections::{BTreeMap, BTreeSet};

use kubestage_openshift::ignition::Config;
use kubestage_openshift::machineconfig::MachineConfig;

use kubestage_kubernetes::host::{File, Machine, UNIT_DIRECTORY};

/// A rendered config, read.
pub(super) struct Parsed {
    pub config: MachineConfig,
    pub ignition: Config,
    /// Its files, units and drop-ins, as they are on a disk.
    pub files: BTreeMap<String, File>,
}

impl Parsed {
    pub fn new(config: MachineConfig) -> Result<Self, String> {
        let read = config.spec.ignition().and_then(|ignition| Ok((super::disk::image(&ignition)?.files, ignition)));
        let (files, ignition) = read.map_err(|error| format!("parsing Ignition config failed: {error}"))?;
        Ok(Self { config, ignition, files })
    }

    pub fn name(&self) -> &str {
        self.config.metadata.name.as_deref().unwrap_or_default()
    }
}

/// What makes a change take effect, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Action {
    Nothing,
    ReloadCrio,
    RestartCrio,
    Reboot,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Plan {
    pub action: Action,
    pub drain: bool,
    /// Whether packages must be fetched, which takes a while.
    pub changes_os: bool,
}

const REGISTRIES: &str = "/etc/containers/registries.conf";

pub(super) fn plan(old: &Parsed, new: &Parsed) -> Plan {
    let (before, after) = (&old.config.spec, &new.config.spec);
    let changes_os = before.os_image_url != after.os_image_url
        || before.kernel_type != after.kernel_type
        || before.extensions != after.extensions;
    let paths = old.files.keys().chain(new.files.keys());
    let changed: Vec<_> = paths.filter(|path| old.files.get(*path) != new.files.get(*path)).collect();

    let mut action = changed.iter().map(|path| action_for(path)).max().unwrap_or(Action::Nothing);
    if changes_os || before.kernel_arguments != after.kernel_arguments || old.ignition.systemd != new.ignition.systemd {
        action = Action::Reboot;
    }
    Plan { action, drain: action == Action::Reboot || changed.iter().any(|path| *path == REGISTRIES), changes_os }
}

/// What in the change from `old` to `new` needs a reboot, a phrase for each thing.
pub(super) fn reboot_causes(old: &Parsed, new: &Parsed) -> Vec<String> {
    let (before, after) = (&old.config.spec, &new.config.spec);
    let mut causes = list_changes("kernel arguments", &before.kernel_arguments, &after.kernel_arguments);
    if before.os_image_url != after.os_image_url {
        causes.push(format!("OS image changed to {}", after.os_image_url));
    }
    if before.kernel_type != after.kernel_type {
        let kernel = if after.kernel_type.is_empty() { "default" } else { &after.kernel_type };
        causes.push(format!("kernel type changed to {kernel}"));
    }
    causes.extend(list_changes("extensions", &before.extensions, &after.extensions));

    let units = old.ignition.systemd.units.iter().chain(&new.ignition.systemd.units);
    let is_unit_file =
        |path: &str| units.clone().any(|unit| path.starts_with(&format!("{UNIT_DIRECTORY}/{}", unit.name)));
    let [old_files, new_files] = [old, new].map(|config| {
        let files = config.files.iter().map(|(path, file)| (path.as_str(), file));
        files.filter(|(path, _)| action_for(path) == Action::Reboot && !is_unit_file(path)).collect()
    });
    causes.extend(map_changes("files", &old_files, &new_files));
    let [old_units, new_units] =
        [old, new].map(|config| config.ignition.systemd.units.iter().map(|unit| (unit.name.as_str(), unit)).collect());
    causes.extend(map_changes("units", &old_units, &new_units));
    if old_units == new_units && old.ignition.systemd != new.ignition.systemd {
        causes.push("units reordered".to_owned());
    }
    causes
}

/// Phrases for the words that came and went. A repeat counts as a word of its own.
fn list_changes(what: &str, before: &[String], after: &[String]) -> Vec<String> {
    let mut removed: Vec<&str> = before.iter().map(String::as_str).collect();
    let mut added = Vec::new();
    for word in after {
        match removed.iter().position(|old| old == word) {
            Some(at) => _ = removed.remove(at),
            None => added.push(word.as_str()),
        }
    }
    if added.is_empty() && removed.is_empty() && before != after {
        return vec![format!("{what} reordered")];
    }
    phrases(what, [("added", added), ("removed", removed)])
}

/// Phrases for the names that came, changed and went.
fn map_changes<T: PartialEq>(what: &str, before: &BTreeMap<&str, T>, after: &BTreeMap<&str, T>) -> Vec<String> {
    let (mut added, mut changed, mut removed) = (Vec::new(), Vec::new(), Vec::new());
    for name in before.keys().chain(after.keys()).copied().collect::<BTreeSet<_>>() {
        match (before.get(name), after.get(name)) {
            (None, _) => added.push(name),
            (_, None) => removed.push(name),
            (old, new) if old != new => changed.push(name),
            _ => {}
        }
    }
    phrases(what, [("added", added), ("changed", changed), ("removed", removed)])
}

fn phrases<'a>(what: &str, groups: impl IntoIterator<Item = (&'a str, Vec<&'a str>)>) -> Vec<String> {
    let groups = groups.into_iter().filter(|(_, names)| !names.is_empty());
    groups.map(|(how, names)| format!("{what} {how}: {}", names.join(" "))).collect()
}

fn action_for(path: &str) -> Action {
    match path {
        "/etc/kubernetes/kubelet-ca.crt"
        | "/var/lib/kubelet/config.json"
        | "/etc/mco/internal-registry-pull-secret.json" => Action::Nothing,
        REGISTRIES | "/etc/containers/policy.json" | "/etc/machine-config-daemon/no-reboot/containers-gpg.pub" => {
            Action::ReloadCrio
        }
        "/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt" => Action::RestartCrio,
        _ => Action::Reboot,
    }
}

/// The first way in which a machine differs from the config that it should run.
pub(super) fn drift(machine: &Machine, config: &Parsed) -> Option<String> {
    let (spec, booted) = (&config.config.spec, &machine.system().deployment);
    if booted.os_image != spec.os_image_url {
        return Some(format!("expected target osImageURL {:?}, have {:?}", spec.os_image_url, booted.os_image));
    }
    let words = spec.kernel_arguments.iter().flat_map(|argument| argument.split_whitespace());
    let missing: Vec<_> = words.filter(|word| !booted.kernel_arguments.iter().any(|booted| booted == word)).collect();
    if !missing.is_empty() {
        return Some(format!("missing expected kernel arguments: [{}]", missing.join(" ")));
    }
    config.files.iter().find_map(|(path, wanted)| match machine.file(path) {
        None => Some(format!("could not stat file {path:?}")),
        Some(found) if found.mode != wanted.mode => Some(format!(
            "mode mismatch for file: {path:?}; expected: {:04o}; received: {:04o}",
            wanted.mode, found.mode
        )),
        Some(found) => (found.contents != wanted.contents).then(|| format!("content mismatch for file {path:?}")),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parsed(mut spec: Value) -> Parsed {
        spec["config"]["ignition"] = json!({"version": "3.4.0"});
        Parsed::new(serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap()).unwrap()
    }

    fn from_empty(spec: Value) -> (Action, bool) {
        let plan = plan(&parsed(json!({})), &parsed(spec));
        (plan.action, plan.drain)
    }

    fn file(path: &str) -> Value {
        json!({"config": {"storage": {"files": [{"path": path}]}}})
    }

    #[test]
    fn only_listed_files_and_keys_get_by_without_a_reboot() {
        let keys = json!({"config": {"passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["k"]}]}}});
        assert_eq!(from_empty(keys), (Action::Nothing, false));
        assert_eq!(from_empty(file("/etc/containers/policy.json")), (Action::ReloadCrio, false));
        assert_eq!(from_empty(file(REGISTRIES)), (Action::ReloadCrio, true));
        assert_eq!(from_empty(file("/etc/motd")), (Action::Reboot, true));
        assert_eq!(from_empty(json!({"kernelArguments": ["a"]})), (Action::Reboot, true));
    }

    #[test]
    fn the_causes_of_a_reboot_leave_out_what_needs_none() {
        let old = json!({
            "kernelArguments": ["a", "b"],
            "extensions": ["usbguard"],
            "config": {"storage": {"files": [{"path": "/etc/motd"}, {"path": "/etc/same"}]}},
        });
        let new = json!({
            "kernelArguments": ["a", "a"],
            "kernelType": "realtime",
            "osImageURL": "os:2",
            "config": {
                "storage": {"files": [{"path": "/etc/motd", "mode": 256}, {"path": "/etc/same"}, {"path": REGISTRIES}]},
                "systemd": {"units": [{"name": "new.service", "contents": "[Unit]"}]},
            },
        });
        let expected = [
            "kernel arguments added: a",
            "kernel arguments removed: b",
            "OS image changed to os:2",
            "kernel type changed to realtime",
            "extensions removed: usbguard",
            "files changed: /etc/motd",
            "units added: new.service",
        ];
        assert_eq!(reboot_causes(&parsed(old), &parsed(new)), expected);
        let arguments = |words| parsed(json!({"kernelArguments": words}));
        assert_eq!(reboot_causes(&arguments(["a", "b"]), &arguments(["b", "a"])), ["kernel arguments reordered"]);
    }
}
