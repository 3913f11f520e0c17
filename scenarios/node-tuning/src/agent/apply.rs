//! Applies a TuneD profile to the host, and saves it for the next boot.
//!
//! The profile is evaluated, and its sysctls and sysfs values are written. The value that each had
//! before any profile is kept under `/run`, so that a setting is restored when it leaves the
//! profile. A sysctl that the machine's own `sysctl.d` files set wins over the profile, unless the
//! spec says otherwise.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/pkg/tuned/controller.go`,
//! `redhat-performance/tuned/tuned/plugins/plugin_sysctl.py`.
//!
//! Differences: TuneD is not installed. The agent evaluates the profile itself, and applies only
//! the plugins `bootloader`, `sysctl` and `sysfs`.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use indexmap::IndexMap;
use kubestage_openshift::tuned::ProfileSpec;

use super::{Config, sysfs};
use crate::{Host, tuned};

const PROFILES: &str = "/var/lib/ocp-tuned/profiles";
/// The spec to apply at the next boot.
const SAVED: &str = "/var/lib/ocp-tuned/profile.json";
/// The `default` Tuned reads this to find a cloud provider's profile.
const PROVIDER: &str = "/var/lib/ocp-tuned/provider";
const IMAGE_ENV: &str = "/var/lib/ocp-tuned/image.env";
/// The spec that has been applied since the boot.
const IN_FORCE: &str = "/run/ocp-tuned/profile.json";
/// The sysctls' values from before any profile. A reboot resets the sysctls and removes this file.
const ORIGINALS: &str = "/run/ocp-tuned/original-sysctls.json";

/// The result of applying a profile.
#[derive(Debug, Default)]
pub(super) struct Outcome {
    /// `None` if the profile cannot be evaluated. The previous settings then stay.
    pub kernel_args: Option<Vec<String>>,
    pub errors: Vec<String>,
    /// The sysctls for which the machine's own files overrode the profile.
    pub overridden: Vec<String>,
    /// The sections that no plugin applies, and the sysfs files that the machine lacks.
    pub unsupported: Vec<String>,
}

/// Applies `spec`, and saves `next` for the next boot. The two differ while a change is deferred.
pub(super) fn apply(
    host: &dyn Host,
    spec: &ProfileSpec,
    next: &ProfileSpec,
    config: &Config,
) -> Outcome {
    let name = &spec.config.tuned_profile;
    tracing::info!("applying profile {name}");
    let mut outcome = Outcome::default();
    if let Err(error) =
        save(host, next, config.image.as_deref()).and_then(|()| note_in_force(host, spec))
    {
        outcome.errors.push(format!("saving the profiles: {error}"));
    }
    match tuned::evaluate(name, &spec.profile, host, config.release()) {
        Ok(evaluation) => {
            set_sysctls(host, spec, evaluation.sysctls, &mut outcome);
            outcome.kernel_args = Some(evaluation.kernel_args);
            outcome.unsupported = evaluation.unsupported;
            sysfs::apply(host, evaluation.sysfs, &mut outcome);
        }
        Err(error) => outcome.errors.push(error.to_string()),
    }
    for error in &outcome.errors {
        tracing::warn!("profile {name}: {error}");
    }
    outcome
}

fn note_in_force(host: &dyn Host, spec: &ProfileSpec) -> io::Result<()> {
    host.write_file(IN_FORCE, &serde_json::to_string(spec)?)
}

/// The spec that has been applied since the boot, or else the one that was saved for this boot.
pub(super) fn in_force(host: &dyn Host) -> Option<ProfileSpec> {
    let text = host
        .read_file(IN_FORCE)
        .or_else(|_| host.read_file(SAVED))
        .ok()?;
    serde_json::from_str(&text).ok()
}

pub(super) fn saved(host: &dyn Host) -> io::Result<Option<ProfileSpec>> {
    match host.read_file(SAVED) {
        Ok(text) => serde_json::from_str(&text)
            .map_err(|error| io::Error::other(format!("{SAVED}: {error}"))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// The values that were recorded in the file at `path`. There are none before the first profile of
/// a boot.
pub(super) fn read_originals(host: &dyn Host, path: &str) -> BTreeMap<String, String> {
    host.read_file(path)
        .ok()
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default()
}
/// Keeps the profiles where people look for them, and the whole spec for the next boot.
fn save(host: &dyn Host, spec: &ProfileSpec, image: Option<&str>) -> io::Result<()> {
    host.write_file(PROVIDER, &spec.config.provider_name)?;
    host.write_file(SAVED, &serde_json::to_string(spec)?)?;
    if let Some(image) = image {
        host.write_file(IMAGE_ENV, &format!("NTO_IMAGE={image}\n"))?;
    }
    for old in host.list_dir(PROFILES).unwrap_or_default() {
        if !spec.profile.iter().any(|profile| profile.name == old) {
            // The folder stays when its file is removed, so the file may be gone already.
            let _ = host.remove_file(&format!("{PROFILES}/{old}/tuned.conf"));
        }
    }
    let is_folder_name =
        |name: &str| !name.is_empty() && !name.starts_with('.') && !name.contains('/');
    for profile in spec
        .profile
        .iter()
        .filter(|profile| is_folder_name(&profile.name))
    {
        host.write_file(
            &format!("{PROFILES}/{}/tuned.conf", profile.name),
            &profile.data,
        )?;
    }
    Ok(())
}

fn set_sysctls(
    host: &dyn Host,
    spec: &ProfileSpec,
    wanted: IndexMap<String, String>,
    outcome: &mut Outcome,
) {
    let mut originals = read_originals(host, ORIGINALS);
    let reapply = spec.config.tuned_config.reapply_sysctl != Some(false);
    let machine = if reapply {
        machine_sysctls(host)
    } else {
        BTreeMap::new()
    };

    // Restore the sysctls that have left the profile.
    let mut writes: Vec<_> = originals
        .extract_if(.., |key, _| !wanted.contains_key(key))
        .collect();
    for (key, value) in wanted {
        if !originals.contains_key(&key)
            && let Ok(current) = host.sysctl(&key)
        {
            originals.insert(key.clone(), current);
        }
        let mut value = bounded(&value, originals.get(&key));
        if let Some((file, own)) = machine.get(&key).filter(|(_, own)| !same(own, &value)) {
            outcome
                .overridden
                .push(format!("{file} overrides {key}={value} with {own}"));
            value.clone_from(own);
        }
        writes.push((key, value));
    }

    if let Err(error) = host.write_file(ORIGINALS, &serde_json::json!(originals).to_string()) {
        outcome.errors.push(format!("writing {ORIGINALS}: {error}"));
    }
    for (key, value) in writes
        .iter()
        .filter(|(key, value)| !host.sysctl(key).is_ok_and(|now| same(&now, value)))
    {
        if spec.config.debug {
            tracing::info!("setting {key}={value}");
        }
        if let Err(error) = host.set_sysctl(key, value) {
            outcome
                .errors
                .push(format!("setting {key}={value}: {error}"));
        }
    }
}

/// The value to write, where `>N` only raises a parameter from its `original` value, and `<N` only
/// lowers it.
fn bounded(value: &str, original: Option<&String>) -> String {
    let Some(Ok(limit)) = value
        .strip_prefix(['>', '<'])
        .map(|limit| limit.trim().parse::<i128>())
    else {
        return value.to_owned();
    };
    let original = original.and_then(|text| text.parse().ok()).unwrap_or(limit);
    if value.starts_with('>') {
        limit.max(original)
    } else {
        limit.min(original)
    }
    .to_string()
}

/// Compares two values by their words, because the kernel prints a list with tabs however it was
/// written.
fn same(a: &str, b: &str) -> bool {
    a.split_whitespace().eq(b.split_whitespace())
}

/// What the machine's administrator has set: the file and value for each key.
fn machine_sysctls(host: &dyn Host) -> BTreeMap<String, (String, String)> {
    let mut files = BTreeMap::new();
    for folder in ["/run/sysctl.d", "/etc/sysctl.d"] {
        let names = host
            .list_dir(folder)
            .unwrap_or_default()
            .into_iter()
            .filter(|name| name.ends_with(".conf"));
        files.extend(names.map(|name| (name.clone(), format!("{folder}/{name}"))));
    }
    let mut settings = BTreeMap::new();
    for file in files.into_values().chain(["/etc/sysctl.conf".to_owned()]) {
        for line in host
            .read_file(&file)
            .unwrap_or_default()
            .lines()
            .map(str::trim)
        {
            let is_comment = line.starts_with(['#', ';']);
            if !is_comment && let Some((key, value)) = line.split_once('=') {
                settings.insert(
                    key.trim().trim_start_matches('-').to_owned(),
                    (file.clone(), value.trim().to_owned()),
                );
            }
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use kubestage_openshift::tuned::TunedProfile;

    use super::*;
    use crate::LinuxHost;

    fn machine() -> (tempfile::TempDir, LinuxHost) {
        let root = tempfile::tempdir().unwrap();
        let host = LinuxHost::new(root.path().join("machine"));
        for (path, value) in [
            ("vm/swappiness", "60"),
            ("fs/file-max", "500"),
            ("net/eth0.7/mtu", "1500"),
        ] {
            host.write_file(&format!("/proc/sys/{path}"), value)
                .unwrap();
        }
        (root, host)
    }

    fn apply(host: &dyn Host, spec: &ProfileSpec) -> Outcome {
        super::apply(host, spec, spec, &Config::new("node"))
    }

    fn spec(sysctls: &str) -> ProfileSpec {
        let profile = vec![TunedProfile {
            name: "p".into(),
            data: format!("[sysctl]\n{sysctls}"),
        }];
        let mut spec = ProfileSpec {
            profile,
            ..ProfileSpec::default()
        };
        spec.config.tuned_profile = "p".into();
        spec
    }

    #[test]
    fn a_sysctl_that_leaves_the_profile_gets_its_old_value_back() {
        let (_root, host) = machine();
        apply(&host, &spec("vm.swappiness=1\nnet.eth0/7.mtu=9000"));
        assert_eq!(
            host.read_file("/proc/sys/net/eth0.7/mtu").unwrap(),
            "9000\n"
        );
        apply(&host, &spec("vm.swappiness=2"));
        apply(&host, &spec(""));
        assert_eq!(host.sysctl("vm.swappiness").unwrap(), "60");
    }

    #[test]
    fn bounds_move_a_value_one_way_only() {
        let (_root, host) = machine();
        apply(&host, &spec("fs.file-max=>100\nvm.swappiness=<10"));
        assert_eq!(
            [
                host.sysctl("fs.file-max").unwrap(),
                host.sysctl("vm.swappiness").unwrap()
            ],
            ["500", "10"]
        );
    }

    #[test]
    fn the_machines_own_files_win_unless_told_otherwise() {
        let (_root, host) = machine();
        host.write_file(
            "/etc/sysctl.d/50-local.conf",
            "# mine\nvm.swappiness = 33\n",
        )
        .unwrap();
        let mut spec = spec("vm.swappiness=1");
        let outcome = apply(&host, &spec);
        assert_eq!(
            outcome.overridden,
            ["/etc/sysctl.d/50-local.conf overrides vm.swappiness=1 with 33"]
        );
        assert_eq!(host.sysctl("vm.swappiness").unwrap(), "33");

        spec.config.tuned_config.reapply_sysctl = Some(false);
        assert!(apply(&host, &spec).overridden.is_empty());
        assert_eq!(host.sysctl("vm.swappiness").unwrap(), "1");
    }

    #[test]
    fn an_unknown_sysctl_is_reported_and_the_rest_applied() {
        let (_root, host) = machine();
        let outcome = apply(&host, &spec("vm.typo=1\nvm.swappiness=5"));
        assert!(
            matches!(&outcome.errors[..], [error] if error.starts_with("setting vm.typo=1: ")),
            "{outcome:?}"
        );
        assert_eq!(host.sysctl("vm.swappiness").unwrap(), "5");
    }

    #[test]
    fn a_profile_cannot_write_outside_the_root() {
        let (root, host) = machine();
        std::fs::write(root.path().join("outside"), "safe").unwrap();
        assert_eq!(
            apply(&host, &spec("vm/../../../../outside=1")).errors.len(),
            1
        );
        assert_eq!(
            std::fs::read_to_string(root.path().join("outside")).unwrap(),
            "safe"
        );
    }

    #[test]
    fn the_saved_profile_applies_after_a_reboot() {
        let (_root, host) = machine();
        assert_eq!(crate::agent::apply_saved(&host).unwrap(), None);
        apply(&host, &spec("vm.swappiness=1"));
        host.set_sysctl("vm.swappiness", "60").unwrap();
        assert_eq!(
            crate::agent::apply_saved(&host).unwrap().as_deref(),
            Some("p")
        );
        assert_eq!(host.sysctl("vm.swappiness").unwrap(), "1");
    }
}
