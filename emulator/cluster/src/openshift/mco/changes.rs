//! Works out what it takes to move a node from one rendered config to another.
//!
//! [`plan`] compares the two configs and asks the [disruption policies](super::disruption) about
//! each changed file and unit. Any change that no policy covers needs a drain and a reboot. The
//! module also words the differences for users, and finds where a machine has drifted from its
//! config.
//!
//! Upstream: `openshift/machine-config-operator/pkg/daemon/update.go`
//! (`calculatePostConfigChangeNodeDisruptionAction`), `on_disk_validation.go`.

use std::collections::{BTreeMap, BTreeSet};

use kubestage_kubernetes::host::{File, Machine};
use kubestage_openshift::disruption::{Action, ActionType, Policies};
use kubestage_openshift::ignition::{self, Config, Unit};
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigSpec};

use super::disruption;
use super::registries::{self, REGISTRIES_CONF};

/// A rendered config whose Ignition config cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("parsing Ignition config failed: {0}")]
pub(super) struct Unreadable(#[from] ignition::Error);

/// A rendered config, with its Ignition config parsed.
pub(super) struct Parsed {
    pub config: MachineConfig,
    pub ignition: Config,
    /// Its files, units and drop-ins, as they are on a disk.
    pub files: BTreeMap<String, File>,
}

impl Parsed {
    pub fn new(config: MachineConfig) -> Result<Self, Unreadable> {
        let ignition = config.spec.ignition()?;
        let files = super::disk::image(&ignition)?.files;
        Ok(Self {
            config,
            ignition,
            files,
        })
    }

    pub fn name(&self) -> &str {
        self.config.metadata.name.as_deref().unwrap_or_default()
    }

    /// Its plain files, without the units and their drop-ins.
    fn files_by_path(&self) -> BTreeMap<&str, Option<&File>> {
        self.ignition
            .storage
            .files
            .iter()
            .map(|file| (file.path.as_str(), self.files.get(&file.path)))
            .collect()
    }

    fn units_by_name(&self) -> BTreeMap<&str, &Unit> {
        self.ignition
            .systemd
            .units
            .iter()
            .map(|unit| (unit.name.as_str(), unit))
            .collect()
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Plan {
    /// What makes the change take effect, in order. If a reboot is needed, it is the only action.
    pub actions: Vec<Action>,
    pub drain: bool,
    /// Whether packages must be fetched, which takes a while.
    pub changes_os: bool,
}

impl Plan {
    pub fn reboots(&self) -> bool {
        self.has(ActionType::Reboot)
    }

    /// The same change, with a drain and a reboot.
    pub fn with_reboot(self) -> Self {
        Self {
            actions: vec![Action::plain(ActionType::Reboot)],
            drain: true,
            ..self
        }
    }

    fn has(&self, type_: ActionType) -> bool {
        self.actions.iter().any(|action| action.type_ == type_)
    }
}

/// How a node gets from `old` to `new`.
pub(super) fn plan(old: &Parsed, new: &Parsed, policies: &Policies) -> Plan {
    let before = &old.config.spec;
    let after = &new.config.spec;
    let changes_os = before.os_image_url != after.os_image_url
        || kernel_type(before) != kernel_type(after)
        || before.extensions != after.extensions;
    let of_files = changed(&old.files_by_path(), &new.files_by_path())
        .map(|path| disruption::for_file(policies, path));
    let of_units = changed(&old.units_by_name(), &new.units_by_name())
        .map(|name| disruption::for_unit(policies, name));
    let of_keys = if old.ignition.passwd == new.ignition.passwd {
        None
    } else {
        policies.sshkey.as_ref()
    };
    // `None` if some change has no policy.
    let needed: Option<Vec<&[Action]>> = of_files
        .chain(of_units)
        .chain(of_keys.map(|it| Some(&it.actions[..])))
        .collect();

    let mut plan = Plan {
        actions: needed.as_deref().unwrap_or_default().concat(),
        drain: false,
        changes_os,
    };
    if needed.is_none()
        || plan.reboots()
        || changes_os
        || before.kernel_arguments != after.kernel_arguments
    {
        return plan.with_reboot();
    }
    plan.drain = plan.has(ActionType::Drain)
        || (plan.has(ActionType::Special) && !are_registries_safe(old, new));
    let does_nothing = plan
        .actions
        .iter()
        .all(|action| action.type_ == ActionType::None);
    plan.actions
        .retain(|action| action.type_ != ActionType::None);
    if does_nothing {
        plan.actions.push(Action::plain(ActionType::None));
    }
    plan
}

/// The kernel type, where an empty one means `default`.
fn kernel_type(spec: &MachineConfigSpec) -> &str {
    if spec.kernel_type.is_empty() {
        "default"
    } else {
        &spec.kernel_type
    }
}

/// The names whose entries came, went or changed.
fn changed<'a, T: PartialEq>(
    before: &BTreeMap<&'a str, T>,
    after: &BTreeMap<&'a str, T>,
) -> impl Iterator<Item = &'a str> + use<'a, T> {
    let mut names: BTreeSet<&str> = before.keys().chain(after.keys()).copied().collect();
    names.retain(|name| before.get(name) != after.get(name));
    names.into_iter()
}

/// Whether running pods can still pull their images after the change of `registries.conf`.
fn are_registries_safe(old: &Parsed, new: &Parsed) -> bool {
    let [before, after] = [old, new].map(|config| {
        config
            .files
            .get(REGISTRIES_CONF)
            .map(File::text)
            .unwrap_or_default()
    });
    // A file that cannot be parsed may hold anything, so the node is drained.
    registries::is_safe_change(&before, &after).unwrap_or(false)
}

/// What in the change from `old` to `new` needs a reboot, a phrase for each thing.
pub(super) fn reboot_causes(old: &Parsed, new: &Parsed, policies: &Policies) -> Vec<String> {
    let before = &old.config.spec;
    let after = &new.config.spec;
    let mut causes = list_changes(
        "kernel arguments",
        &before.kernel_arguments,
        &after.kernel_arguments,
    );
    if before.os_image_url != after.os_image_url {
        causes.push(format!("OS image changed to {}", after.os_image_url));
    }
    if kernel_type(before) != kernel_type(after) {
        causes.push(format!("kernel type changed to {}", kernel_type(after)));
    }
    causes.extend(list_changes(
        "extensions",
        &before.extensions,
        &after.extensions,
    ));

    let reboots = |actions: Option<&[Action]>| {
        actions.is_none_or(|all| all.iter().any(|it| it.type_ == ActionType::Reboot))
    };
    let [mut old_files, mut new_files] = [old, new].map(Parsed::files_by_path);
    for files in [&mut old_files, &mut new_files] {
        files.retain(|path, _| reboots(disruption::for_file(policies, path)));
    }
    causes.extend(map_changes("files", &old_files, &new_files));
    let [mut old_units, mut new_units] = [old, new].map(Parsed::units_by_name);
    for units in [&mut old_units, &mut new_units] {
        units.retain(|name, _| reboots(disruption::for_unit(policies, name)));
    }
    causes.extend(map_changes("units", &old_units, &new_units));
    if old.ignition.passwd != new.ignition.passwd
        && reboots(policies.sshkey.as_ref().map(|it| &it.actions[..]))
    {
        causes.push("SSH keys changed".to_owned());
    }
    causes
}

/// All that differs from `old` to `new`, in the same phrases.
pub(super) fn differences(old: &Parsed, new: &Parsed) -> Vec<String> {
    // Without policies, every difference counts as a cause of a reboot.
    reboot_causes(old, new, &Policies::default())
}

/// Phrases for the words that came and went. A repeat counts as a word of its own.
fn list_changes(what: &str, before: &[String], after: &[String]) -> Vec<String> {
    let mut removed: Vec<&str> = before.iter().map(String::as_str).collect();
    let mut added = Vec::new();
    for word in after {
        match removed.iter().position(|old| old == word) {
            Some(at) => {
                removed.remove(at);
            }
            None => added.push(word.as_str()),
        }
    }
    if added.is_empty() && removed.is_empty() && before != after {
        return vec![format!("{what} reordered")];
    }
    phrases(what, [("added", added), ("removed", removed)])
}

/// Phrases for the names that came, changed and went.
fn map_changes<T: PartialEq>(
    what: &str,
    before: &BTreeMap<&str, T>,
    after: &BTreeMap<&str, T>,
) -> Vec<String> {
    let mut added = Vec::new();
    let mut changed = Vec::new();
    let mut removed = Vec::new();
    for name in before
        .keys()
        .chain(after.keys())
        .copied()
        .collect::<BTreeSet<_>>()
    {
        match (before.get(name), after.get(name)) {
            (None, _) => added.push(name),
            (_, None) => removed.push(name),
            (old, new) if old != new => changed.push(name),
            _ => {}
        }
    }
    phrases(
        what,
        [("added", added), ("changed", changed), ("removed", removed)],
    )
}

fn phrases<'a>(
    what: &str,
    groups: impl IntoIterator<Item = (&'a str, Vec<&'a str>)>,
) -> Vec<String> {
    let groups = groups.into_iter().filter(|(_, names)| !names.is_empty());
    groups
        .map(|(how, names)| format!("{what} {how}: {}", names.join(" ")))
        .collect()
}

/// The first way in which a machine differs from the config that it should run.
pub(super) fn drift(machine: &Machine, config: &Parsed) -> Option<String> {
    let spec = &config.config.spec;
    let booted = &machine.system().deployment;
    if booted.os_image != spec.os_image_url {
        return Some(format!(
            "expected target osImageURL {:?}, have {:?}",
            spec.os_image_url, booted.os_image
        ));
    }
    let words = spec
        .kernel_arguments
        .iter()
        .flat_map(|argument| argument.split_whitespace());
    let missing: Vec<_> = words
        .filter(|word| !booted.kernel_arguments.iter().any(|booted| booted == word))
        .collect();
    if !missing.is_empty() {
        return Some(format!(
            "missing expected kernel arguments: [{}]",
            missing.join(" ")
        ));
    }
    config
        .files
        .iter()
        .find_map(|(path, wanted)| match machine.file(path) {
            None => Some(format!("could not stat file {path:?}")),
            Some(found) if found.mode != wanted.mode => Some(format!(
                "mode mismatch for file: {path:?}; expected: {:04o}; received: {:04o}",
                wanted.mode, found.mode
            )),
            Some(found) => (found.contents != wanted.contents)
                .then(|| format!("content mismatch for file {path:?}")),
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

    /// The types of the actions for a change to `spec`, and whether it drains.
    fn from_empty(spec: Value, policies: Value) -> (String, bool) {
        let plan = plan(
            &parsed(json!({})),
            &parsed(spec),
            &disruption::of_user(policies),
        );
        let types: Vec<String> = plan
            .actions
            .iter()
            .map(|action| format!("{:?}", action.type_))
            .collect();
        (types.join(" "), plan.drain)
    }

    fn files(paths: &[&str]) -> Value {
        json!({"config": {"storage": {"files": Value::from_iter(paths.iter().map(|path| json!({"path": path})))}}})
    }

    #[test]
    fn only_listed_files_and_keys_get_by_without_a_reboot() {
        let by_default = |spec| from_empty(spec, json!({}));
        let keys = json!({"config": {"passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["k"]}]}}});
        assert_eq!(by_default(keys), ("None".into(), false));
        assert_eq!(
            by_default(files(&["/etc/containers/policy.json"])),
            ("Reload".into(), false)
        );
        assert_eq!(by_default(files(&["/etc/motd"])), ("Reboot".into(), true));
        assert_eq!(
            by_default(json!({"kernelArguments": ["a"]})),
            ("Reboot".into(), true)
        );
        assert_eq!(
            by_default(json!({"kernelType": "default"})),
            ("None".into(), false)
        );
    }

    #[test]
    fn a_file_takes_the_policy_of_the_longest_path_that_holds_it() {
        let policies = json!({"files": [
            {"path": "/etc/site", "actions": [{"type": "None"}]},
            {"path": "/etc/site/deep/", "actions": [{"type": "Drain"}, {"type": "DaemonReload"}]},
        ]});
        let of = |paths: &[&str]| from_empty(files(paths), policies.clone());
        assert_eq!(of(&["/etc/site/a", "/etc/site/b"]), ("None".into(), false));
        assert_eq!(
            of(&["/etc/site/a", "/etc/site/deep/b"]),
            ("Drain DaemonReload".into(), true)
        );
        assert_eq!(of(&["/etc/site/a", "/etc/site-b"]), ("Reboot".into(), true));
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
                "storage": {"files": [
                    {"path": "/etc/motd", "mode": 256},
                    {"path": "/etc/same"},
                    {"path": REGISTRIES_CONF}
                ]},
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
        let policies = disruption::of_user(json!({}));
        assert_eq!(
            reboot_causes(&parsed(old), &parsed(new), &policies),
            expected
        );
        let arguments = |words| parsed(json!({"kernelArguments": words}));
        assert_eq!(
            reboot_causes(&arguments(["a", "b"]), &arguments(["b", "a"]), &policies),
            ["kernel arguments reordered"]
        );
    }
}
