//! What a MachineConfig means on a machine: files and units on its disk, and the system that it
//! boots next.
//!
//! Hosts know nothing of Ignition. The daemon and the first boot use this module to translate a
//! config into a host's own types.
//!
//! Upstream: `openshift/machine-config-operator/pkg/daemon/file_writers.go`.

use std::sync::Arc;

use kubestage_kubernetes::Distribution;
use kubestage_kubernetes::host::{Deployment, DiskImage, File, UNIT_DIRECTORY};
use kubestage_openshift::ignition::{self, Config};
use kubestage_openshift::machineconfig::MachineConfigSpec;

/// The files and units of an Ignition config.
pub(super) fn image(config: &Config) -> Result<DiskImage, ignition::Error> {
    let mut image = DiskImage::default();
    for file in &config.storage.files {
        image.files.insert(
            file.path.clone(),
            File {
                mode: file.mode.unwrap_or(0o644),
                contents: file.bytes()?.into(),
            },
        );
    }
    for unit in &config.systemd.units {
        let path = format!("{UNIT_DIRECTORY}/{}", unit.name);
        let dropins = unit
            .dropins
            .iter()
            .map(|dropin| (format!("{path}.d/{}", dropin.name), &dropin.contents));
        // systemd takes an empty unit for a masked one, as it does a link to /dev/null.
        let masked = (unit.mask == Some(true)).then(String::new);
        let contents = masked.or_else(|| unit.contents.clone().filter(|text| !text.is_empty()));
        for (path, text) in dropins.chain([(path.clone(), &contents)]) {
            image.files.extend(text.clone().map(|text| {
                (
                    path,
                    File {
                        mode: 0o644,
                        contents: text.into(),
                    },
                )
            }));
        }
        image.units.insert(
            unit.name.clone(),
            unit.enabled == Some(true) && unit.mask != Some(true),
        );
        if unit.enabled == Some(false) {
            image.disabled_units.insert(unit.name.clone());
        }
    }
    Ok(image)
}

/// The part of `config` that takes effect only at a boot.
pub(super) fn deployment(
    config: &MachineConfigSpec,
    distribution: Arc<dyn Distribution>,
) -> Deployment {
    let mut deployment = Deployment::stock(distribution).with_arguments(&config.kernel_arguments);
    deployment.os_image.clone_from(&config.os_image_url);
    if !config.kernel_type.is_empty() {
        deployment.kernel_type.clone_from(&config.kernel_type);
    }
    deployment
}
