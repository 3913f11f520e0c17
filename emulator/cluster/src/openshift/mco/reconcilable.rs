//! Decides which changes a running node can take, and which only a new install could make.
//!
//! Disks, file systems, FIPS mode and users other than `core` are set up at the first boot, and
//! cannot change afterwards. The daemon checks this before it updates its node. In newer releases
//! the render controller checks it too, so that such a change never reaches a node.
//!
//! Upstream: `openshift/machine-config-operator/pkg/controller/common/reconcile.go`.

use kubestage_openshift::Other;
use kubestage_openshift::ignition::{Config, Passwd, User};
use kubestage_openshift::machineconfig::MachineConfigSpec;
use serde_json::Value;

use crate::Release;
use crate::release::Fact;

/// While this file exists, the daemon skips its validation and updates with a reboot.
pub(super) const FORCE_FILE: &str = "/run/machine-config-daemon-force";
const USER_SECTION: &str = "ignition passwd user section contains unsupported changes";

/// Why a running node cannot take a change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("parsing Ignition config failed: {0}")]
    Unreadable(#[from] kubestage_openshift::ignition::Error),
    #[error("ignition {0} section contains changes")]
    Section(&'static str),
    #[error("{USER_SECTION}: {0}")]
    Users(&'static str),
    #[error("SSH keys and password hash are not reconcilable")]
    UserFields,
    #[error("invalid passwd change(s): {0}")]
    Passwd(Box<Refusal>),
    #[error("ignition file {0} includes append")]
    Append(String),
    #[error("cannot create {FORCE_FILE} via Ignition")]
    ForceFile,
    #[error("detected change to FIPS flag; refusing to modify FIPS on a running cluster")]
    Fips,
}

/// The extensions of a config that its release does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid extensions found: [{}]", .0.join(" "))]
pub(super) struct InvalidExtensions(Vec<String>);

/// Checks that `release` has all of these extensions.
pub(super) fn check_extensions(
    extensions: &[String],
    release: &Release,
) -> Result<(), InvalidExtensions> {
    let exists = |extension: &str| match extension {
        "usbguard" | "kerberos" | "kernel-devel" | "sandboxed-containers" => true,
        "ipsec" => release.is(Fact::HAS_IPSEC_EXTENSION),
        "wasm" => release.is(Fact::HAS_WASM_EXTENSION),
        "sysstat" => release.is(Fact::HAS_SYSSTAT_EXTENSION),
        "two-node-ha" => release.is(Fact::HAS_TWO_NODE_EXTENSION),
        _ => false,
    };
    let unknown: Vec<_> = extensions
        .iter()
        .filter(|extension| !exists(extension))
        .cloned()
        .collect();
    if unknown.is_empty() {
        Ok(())
    } else {
        Err(InvalidExtensions(unknown))
    }
}

/// Checks that a node that runs `old` can be moved to `new`.
pub(super) fn check(
    old: &MachineConfigSpec,
    new: &MachineConfigSpec,
    release: &Release,
) -> Result<(), Refusal> {
    let before = old.ignition()?;
    let after = new.ignition()?;
    check_passwd(&before.passwd, &after.passwd, release).map_err(|refusal| {
        if release.is(Fact::CONTROLLER_REFUSES_CHANGES) {
            Refusal::Passwd(refusal.into())
        } else {
            refusal
        }
    })?;
    let has_new_arguments =
        section(&before.other, "kernelArguments") != section(&after.other, "kernelArguments");
    if has_new_arguments {
        return Err(Refusal::Section("kargs"));
    }
    check_storage(&before, &after)?;
    if old.fips == new.fips {
        Ok(())
    } else {
        Err(Refusal::Fips)
    }
}

fn check_passwd(before: &Passwd, after: &Passwd, release: &Release) -> Result<(), Refusal> {
    if section(&before.other, "groups") != section(&after.other, "groups") {
        return Err(Refusal::Section("Passwd Groups"));
    }
    if before.users == after.users {
        return Ok(());
    }
    if after.users.iter().any(|user| user.name != "core") {
        return Err(Refusal::Users("non-core user"));
    }
    match after.users.last() {
        Some(core) => check_core(core, release),
        None if release.is(Fact::LETS_CORE_USER_GO) => Ok(()),
        None => Err(Refusal::Users("user core may not be deleted")),
    }
}

fn check_core(core: &User, release: &Release) -> Result<(), Refusal> {
    let takes_passwords = release.is(Fact::SETS_PASSWORDS);
    let has_password = core.password_hash.is_some();
    let can_log_in = !core.ssh_authorized_keys.is_empty() || (takes_passwords && has_password);
    if !can_log_in {
        return Err(Refusal::Users(
            "user must be core and have 1 or more sshKeys",
        ));
    }
    let has_other_fields = core
        .other
        .keys()
        .any(|field| section(&core.other, field).is_some());
    if takes_passwords && has_other_fields {
        return Err(Refusal::UserFields);
    }
    if !takes_passwords && (has_other_fields || has_password) {
        return Err(Refusal::Users("non-sshKey changes"));
    }
    Ok(())
}

fn check_storage(before: &Config, after: &Config) -> Result<(), Refusal> {
    for name in ["disks", "filesystems", "raid", "directories", "links"] {
        let old = section(&before.storage.other, name);
        let new = section(&after.storage.other, name);
        let removes_every_link = name == "links" && new.is_none();
        if old != new && !removes_every_link {
            return Err(Refusal::Section(name));
        }
    }
    for file in &after.storage.files {
        if section(&file.other, "append").is_some() {
            return Err(Refusal::Append(file.path.clone()));
        }
        if file.path == FORCE_FILE {
            return Err(Refusal::ForceFile);
        }
    }
    Ok(())
}

/// An empty section counts as none.
fn section<'a>(fields: &'a Other, name: &str) -> Option<&'a Value> {
    fields
        .get(name)
        .filter(|value| **value != serde_json::json!([]) && **value != serde_json::json!({}))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The reason why `release` refuses the change between two Ignition configs, or nothing.
    fn refusal(release: &str, old: Value, new: Value) -> String {
        let [old, new] = [old, new].map(|mut config| {
            config["ignition"] = json!({"version": "3.4.0"});
            MachineConfigSpec {
                config: Some(config),
                ..MachineConfigSpec::default()
            }
        });
        check(&old, &new, &release.parse().unwrap())
            .err()
            .map(|refusal| refusal.to_string())
            .unwrap_or_default()
    }

    #[test]
    fn what_only_an_install_can_do_is_refused() {
        let added = |new| refusal("4.15", json!({}), new);
        assert_eq!(
            added(json!({"storage": {"disks": [{"device": "/d"}]}})),
            "ignition disks section contains changes"
        );
        assert_eq!(added(json!({"storage": {"disks": []}})), "");
        assert_eq!(
            added(json!({"kernelArguments": {"shouldExist": ["a"]}})),
            "ignition kargs section contains changes"
        );
        assert!(
            added(json!({"passwd": {"groups": [{"name": "g"}]}})).contains("Passwd Groups section")
        );
        let appends =
            json!({"storage": {"files": [{"path": "/a", "append": [{"source": "data:,a"}]}]}});
        assert_eq!(added(appends), "ignition file /a includes append");
        assert!(
            added(json!({"storage": {"files": [{"path": FORCE_FILE}]}}))
                .starts_with("cannot create /run/")
        );
        let fips = MachineConfigSpec {
            fips: true,
            ..MachineConfigSpec::default()
        };
        assert_eq!(
            check(&MachineConfigSpec::default(), &fips, &Release::default()),
            Err(Refusal::Fips)
        );
    }

    #[test]
    fn links_may_only_go_all_at_once() {
        let links = |paths: &[&str]| {
            let links: Vec<_> = paths
                .iter()
                .map(|path| json!({"path": path, "target": "/t"}))
                .collect();
            json!({"storage": {"links": links}})
        };
        assert_eq!(refusal("4.20", links(&["/a", "/b"]), links(&[])), "");
        assert_eq!(
            refusal("4.20", links(&["/a", "/b"]), links(&["/a"])),
            "ignition links section contains changes"
        );
    }

    #[test]
    fn only_the_keys_and_the_password_of_core_may_change() {
        let user = |user| json!({"passwd": {"users": [user]}});
        let added = |release, new| refusal(release, json!({}), user(new));
        assert_eq!(
            added("4.13", json!({"name": "core", "passwordHash": "x"})),
            ""
        );
        assert!(
            added("4.12", json!({"name": "core", "passwordHash": "x"}))
                .ends_with("have 1 or more sshKeys")
        );
        assert!(added("4.15", json!({"name": "guest"})).ends_with("non-core user"));
        assert_eq!(
            added(
                "4.16",
                json!({"name": "core", "sshAuthorizedKeys": ["k"], "shell": "/bin/sh"})
            ),
            "invalid passwd change(s): SSH keys and password hash are not reconcilable"
        );
        let core = user(json!({"name": "core", "sshAuthorizedKeys": ["k"]}));
        assert!(refusal("4.13", core.clone(), json!({})).ends_with("user core may not be deleted"));
        assert_eq!(refusal("4.14", core, json!({})), "");
    }

    #[test]
    fn each_release_has_its_own_extensions() {
        let extensions = ["usbguard", "wasm", "sysstat", "vim"].map(String::from);
        let refusal = |release: &str| {
            check_extensions(&extensions, &release.parse().unwrap())
                .unwrap_err()
                .to_string()
        };
        assert_eq!(
            refusal("4.13"),
            "invalid extensions found: [wasm sysstat vim]"
        );
        assert_eq!(refusal("4.18"), "invalid extensions found: [vim]");
    }
}
