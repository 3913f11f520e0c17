//! Finds why a config that rendered without error may still fail on a machine.
//!
//! A file may be on a read-only file system, a unit to enable may not exist, or the kernel or an
//! extension may be unavailable. The real daemon finds these only as it writes, after the drain. It
//! then puts the old files back, and the node is `Degraded`. Checking beforehand gives the same
//! result without a rollback.
//!
//! Upstream: `openshift/machine-config-operator/pkg/daemon/update.go` (`updateFiles`,
//! `applyOSChanges`).

use std::path::Path;

use kubestage_kubernetes::host::{Machine, UNIT_DIRECTORY};

use super::changes::Parsed;
use super::reconcilable::{InvalidExtensions, check_extensions};
use crate::openshift::units::stock::is_stock;
use crate::release::Fact;
use crate::{Architecture, Release};

/// The folders of CoreOS that can be written to. Most are links into `/var`.
const WRITABLE: [&str; 12] = [
    "/boot", "/dev", "/etc", "/home", "/media", "/mnt", "/opt", "/root", "/run", "/srv", "/tmp",
    "/var",
];
/// The one part of `/usr` that is such a link.
const LOCAL: &str = "/usr/local";

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("open {0}: read-only file system")]
    ReadOnly(String),
    #[error("error enabling units: Failed to enable unit: Unit file {0} does not exist.")]
    NoSuchUnit(String),
    #[error("64k-pages is only supported for aarch64 architecture")]
    LargePages,
    #[error(transparent)]
    Extensions(#[from] InvalidExtensions),
}

/// Checks that the daemon of `release` can move `machine` from `old` to `new`.
pub(super) fn check_update(
    machine: &Machine,
    old: &Parsed,
    new: &Parsed,
    release: &Release,
) -> Result<(), Error> {
    check_files(new)?;
    if !release.is(Fact::SKIPS_MISSING_UNITS) {
        let mut enabled = new
            .ignition
            .systemd
            .units
            .iter()
            .filter(|unit| unit.enabled == Some(true));
        // The daemon enables every unit of a config again, even one that the first boot enabled by
        // a mere preset. A dump's machine may have units that are unknown here, so a unit that it
        // already had counts as present.
        let is_proven = |name: &str| {
            machine.origin().is_some() && old.ignition.unit(name) == new.ignition.unit(name)
        };
        if let Some(missing) =
            enabled.find(|unit| !has_unit(machine, old, new, &unit.name) && !is_proven(&unit.name))
        {
            return Err(Error::NoSuchUnit(missing.name.clone()));
        }
    }
    check_system(machine, new, release)
}

/// Like [`check_update`], for a first boot. Ignition enables a unit by a preset, for which the unit
/// need not exist.
pub(super) fn check_first_boot(
    machine: &Machine,
    config: &Parsed,
    release: &Release,
) -> Result<(), Error> {
    check_files(config)?;
    check_system(machine, config, release)
}

fn check_files(config: &Parsed) -> Result<(), Error> {
    let is_writable = |path: &str| {
        WRITABLE
            .iter()
            .chain([&LOCAL])
            .any(|folder| Path::new(path).starts_with(folder))
    };
    config
        .files
        .keys()
        .find(|path| !is_writable(path))
        .map_or(Ok(()), |path| Err(Error::ReadOnly(path.clone())))
}

fn check_system(machine: &Machine, config: &Parsed, release: &Release) -> Result<(), Error> {
    let spec = &config.config.spec;
    if spec.kernel_type == "64k-pages" && machine.hardware.architecture != Architecture::Arm64 {
        return Err(Error::LargePages);
    }
    Ok(check_extensions(&spec.extensions, release)?)
}

/// Whether `machine` has the unit, or the template that it is an instance of, once it has gone from
/// `old` to `new`.
pub(super) fn has_unit(machine: &Machine, old: &Parsed, new: &Parsed, name: &str) -> bool {
    let has_file = |name: &str| {
        let path = format!("{UNIT_DIRECTORY}/{name}");
        new.files.contains_key(&path)
            || (machine.file(&path).is_some() && !old.files.contains_key(&path))
    };
    let instance = name
        .split_once('@')
        .and_then(|(stem, rest)| Some((stem, rest.rsplit_once('.')?.1)));
    let template = instance.map(|(stem, suffix)| format!("{stem}@.{suffix}"));
    // An extension's unit has its name. The daemon installs a new extension only after it has
    // enabled the units.
    let from_extension = old
        .config
        .spec
        .extensions
        .iter()
        .any(|extension| name.starts_with(extension.as_str()));
    is_stock(name)
        || has_file(name)
        || template.is_some_and(|template| has_file(&template))
        || from_extension
}
