//! Reads, checks and merges Ignition configs as a release's render controller does.
//!
//! Ignition is the format in which a MachineConfig describes files, units and users. [`read`] keeps
//! only the fields that the config's version knows ([`schema`]), converts version 2 to version 3,
//! and [validates](validate) the result. So two spellings of one config [`merge()`] into the same
//! bytes.
//!
//! Upstream: `openshift/machine-config-operator/pkg/controller/common/helpers.go`
//! (`ParseAndConvertConfig`, `ValidateIgnition`).

mod merge;
mod schema;
mod validate;

use kubestage_openshift::ignition::{self as types, Config};
use serde_json::{Value, json};

use crate::Release;
use crate::release::Fact;
pub(super) use merge::merge;

/// The accepted versions of specification 2. Upstream's error message names only the last.
const VERSIONS_2: [&str; 3] = ["2.0.0", "2.1.0", "2.2.0"];
/// The first minor of version 3 in which a mode may have the setuid, setgid and sticky bits.
const FIRST_WITH_SPECIAL_BITS: u8 = 4;
const PERMISSIONS: u64 = 0o777;
const INCONVERTIBLE: &str = "failed to convert Ignition config spec v2 to v3";

/// Why a config is refused.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(
        "parsing Ignition config failed: {problem} version. Supported spec versions: {supported}"
    )]
    Version {
        problem: &'static str,
        supported: String,
    },
    #[error("parsing Ignition config spec v3 failed with error: config is not valid\nReport: {0}")]
    Invalid(validate::Problem),
    #[error("parsing Ignition config failed: {0}")]
    Unreadable(#[from] types::Error),
    #[error(
        "parsing Ignition spec v2 failed with error: config is not valid\nReport: no filesystem specified"
    )]
    NoFilesystem,
    #[error(
        "{INCONVERTIBLE}: unable to convert Ignition spec v2 config to v3: config includes deprecated networkd section - use Files instead"
    )]
    Networkd,
    #[error("{INCONVERTIBLE}: unexpected user with name: {0}. Only core user is supported")]
    OtherUser(String),
    #[error("invalid mode 0{mode:o} for {path}, cannot exceed 0777")]
    Mode { path: String, mode: u64 },
}

/// The version of the configs that `release` generates.
pub(super) fn written_version(release: &Release) -> &'static str {
    if release.is(Fact::KNOWS_IGNITION_3_5) {
        "3.5.0"
    } else if release.is(Fact::WRITES_IGNITION_3_4) {
        "3.4.0"
    } else {
        "3.2.0"
    }
}

/// What `release` makes of a MachineConfig's `config`.
pub(super) fn read(document: &Value, release: &Release) -> Result<Value, Error> {
    let newest = newest_minor(release);
    let mut config = schema::known_part(document, newest);
    let version = config["ignition"]["version"].as_str().unwrap_or_default();
    if VERSIONS_2.contains(&version) {
        config = from_version_2(document)?;
    } else {
        let minor = (0..=newest).find(|minor| version == format!("3.{minor}.0"));
        let minor = minor.ok_or_else(|| version_error(version, release))?;
        config = schema::known_part(&config, minor);
        validate::check(&config).map_err(Error::Invalid)?;
        // An older version never honoured these bits, so the translation to a newer one clears
        // them.
        if minor < FIRST_WITH_SPECIAL_BITS && newest >= FIRST_WITH_SPECIAL_BITS {
            clear_special_bits(&mut config);
        }
    }
    match Config::parse(&config) {
        // The controller neither fetches a file nor unpacks it, so those faults are the daemon's to
        // find.
        Ok(_) | Err(types::Error::File { .. }) => {}
        Err(wrong_type) => return Err(wrong_type.into()),
    }
    if release.is(Fact::LIMITS_FILE_MODES) {
        check_modes(&config)?;
    }
    Ok(config)
}

/// Checks that configs which are each valid are valid together.
pub(super) fn check_merged(config: &Value) -> Result<(), Error> {
    validate::check(config).map_err(Error::Invalid)
}

/// The newest minor of version 3 that `release` reads.
fn newest_minor(release: &Release) -> u8 {
    if release.is(Fact::KNOWS_IGNITION_3_5) {
        5
    } else if release.is(Fact::READS_IGNITION_3_4) {
        4
    } else {
        2
    }
}

fn version_error(version: &str, release: &Release) -> Error {
    let numbers = version.split('-').next().unwrap_or_default().split('.');
    let is_a_version =
        numbers.clone().count() == 3 && numbers.clone().all(|number| number.parse::<u32>().is_ok());
    let separator = if release.is(Fact::KNOWS_IGNITION_3_5) {
        ","
    } else {
        ", "
    };
    let newer: String = (0..=newest_minor(release))
        .map(|minor| format!("{separator}3.{minor}"))
        .collect();
    Error::Version {
        problem: if is_a_version { "unknown" } else { "invalid" },
        supported: format!("2.2{newer}"),
    }
}

/// Converts a config of version 2 to version 3. Version 2 allows a file or a unit twice, and the
/// last one counts.
fn from_version_2(document: &Value) -> Result<Value, Error> {
    if !items(&document["networkd"]["units"]).is_empty() {
        return Err(Error::Networkd);
    }
    if items(&document["storage"]["files"])
        .iter()
        .any(|file| file["filesystem"].as_str().is_none_or(str::is_empty))
    {
        return Err(Error::NoFilesystem);
    }
    if let Some(user) = items(&document["passwd"]["users"])
        .iter()
        .find(|user| user["name"] != "core")
    {
        let name = user["name"].as_str().unwrap_or_default();
        return Err(Error::OtherUser(name.to_owned()));
    }
    let mut document = document.clone();
    if let Some(version) = document.pointer_mut("/ignition/version") {
        *version = "2.2.0".into();
    }
    // Of the entries that share a path or a name, the last one stays.
    for (list, key) in [("/storage/files", "path"), ("/systemd/units", "name")] {
        if let Some(Value::Array(entries)) = document.pointer_mut(list) {
            for entry in std::mem::take(entries) {
                entries.retain(|earlier| earlier[key] != entry[key]);
                entries.push(entry);
            }
        }
    }
    let mut config = Config::parse(&document)?;
    config.ignition.version = "3.0.0".into();
    for file in &mut config.storage.files {
        if file.other.contains_key("append") {
            file.overwrite = Some(false);
        } else {
            file.contents.source.get_or_insert_default();
        }
    }
    let config = schema::known_part(&config.to_value(), 0);
    validate::check(&config).map_err(Error::Invalid)?;
    Ok(config)
}

fn clear_special_bits(config: &mut Value) {
    for list in ["/storage/files", "/storage/directories"] {
        for mode in items_mut(config, list).filter_map(|entry| entry.get_mut("mode")) {
            if let Some(bits) = mode.as_u64() {
                *mode = json!(bits & PERMISSIONS);
            }
        }
    }
}

/// Refuses modes above 0777, which catches a mode like `644` that was meant to be octal.
fn check_modes(config: &Value) -> Result<(), Error> {
    for file in items(&config["storage"]["files"]) {
        if let Some(mode) = file["mode"].as_u64().filter(|mode| *mode > PERMISSIONS) {
            return Err(Error::Mode {
                path: file["path"].as_str().unwrap_or_default().into(),
                mode,
            });
        }
    }
    Ok(())
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn items_mut<'a>(
    config: &'a mut Value,
    pointer: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    config
        .pointer_mut(pointer)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

/// What tells an entry of the list `name` from the others. The entries of some lists may repeat,
/// and have none.
fn identity<'a>(name: &str, entry: &'a Value) -> Option<&'a Value> {
    match name {
        "append" | "options" | "mountOptions" | "openOptions" => None,
        "partitions" => entry
            .get("number")
            .filter(|number| **number != 0)
            .or(entry.get("label")),
        "filesystems" | "disks" => entry.get("device"),
        _ => Some(
            ["path", "name", "source", "url"]
                .iter()
                .find_map(|key| entry.get(key))
                .unwrap_or(entry),
        ),
    }
}

/// The lists of `storage` whose entries are paths. A path can be in only one of them.
const PATH_LISTS: [&str; 3] = ["directories", "files", "links"];

#[cfg(test)]
mod tests {
    use super::*;

    fn with_file(version: &str, mode: u32) -> Value {
        let file = json!({
            "filesystem": "root",
            "path": "/a",
            "mode": mode,
            "contents": {"source": "data:,"}
        });
        json!({"ignition": {"version": version}, "storage": {"files": [file]}})
    }

    fn read_on(release: &str, document: &Value) -> Result<Value, String> {
        read(document, &release.parse().unwrap()).map_err(|error| error.to_string())
    }

    #[test]
    fn each_release_reads_its_own_versions() {
        let error = |release, version| {
            read_on(release, &with_file(version, 0o644))
                .err()
                .unwrap_or_default()
        };
        assert!(
            error("4.12", "3.3.0")
                .ends_with("unknown version. Supported spec versions: 2.2, 3.0, 3.1, 3.2")
        );
        assert!(error("4.18", "3.5.0").ends_with("3.3, 3.4"));
        assert!(
            error("4.19", "3.2")
                .ends_with("invalid version. Supported spec versions: 2.2,3.0,3.1,3.2,3.3,3.4,3.5")
        );
        assert_eq!(
            [
                error("4.13", "3.4.0"),
                error("4.19", "3.5.0"),
                error("4.19", "2.2.0")
            ],
            ["", "", ""]
        );
    }

    #[test]
    fn a_decimal_mode_loses_its_high_bits_only_in_a_translation() {
        assert_eq!(
            read_on("4.13", &with_file("3.2.0", 644)).unwrap()["storage"]["files"][0]["mode"],
            0o204
        );
        for (release, version) in [("4.12", "3.2.0"), ("4.13", "3.4.0"), ("4.20", "2.2.0")] {
            let error = read_on(release, &with_file(version, 644)).unwrap_err();
            assert_eq!(error, "invalid mode 01204 for /a, cannot exceed 0777");
        }
    }
}
