//! What a node reserves for its operating system.
//!
//! The amounts are not in `kubelet.conf`. A MachineConfig writes them to a file, or says there that
//! they are to be worked out from the size of the machine. At each boot a script turns that file
//! into the kubelet's flag `--system-reserved`, and [`reserved`] computes the same without running
//! it.
//!
//! Upstream:
//! `openshift/machine-config-operator/templates/common/_base/files/kubelet-auto-sizing.yaml`.

use kubestage_kubernetes::host::Machine;
use kubestage_openshift::Labels;
use kubestage_openshift::ignition::File;
use kubestage_openshift::names::NODE_SIZING_ENV;

use crate::Release;
use crate::release::Fact;

const AUTOMATIC: &str = "NODE_SIZING_ENABLED";
/// Each resource with its variable and its default.
const RESOURCES: [(&str, &str, &str); 3] = [
    ("memory", "SYSTEM_RESERVED_MEMORY", "1Gi"),
    ("cpu", "SYSTEM_RESERVED_CPU", "500m"),
    ("ephemeral-storage", "SYSTEM_RESERVED_ES", "1Gi"),
];

/// Takes the resources that the file carries out of a `systemReserved`.
pub(super) fn take_reserved(reserved: &mut Labels) -> Labels {
    RESOURCES
        .iter()
        .filter_map(|(resource, ..)| reserved.remove_entry(*resource))
        .collect()
}

/// The file, with defaults for what `reserved` lacks.
pub(super) fn file(automatic: bool, reserved: &Labels) -> File {
    let mut text = format!("{AUTOMATIC}={automatic}\n");
    for (resource, variable, default) in RESOURCES {
        let amount = reserved
            .get(resource)
            .filter(|amount| !amount.is_empty())
            .map_or(default, String::as_str);
        text.push_str(&format!("{variable}={amount}\n"));
    }
    File::new(NODE_SIZING_ENV, 0o644, text)
}

/// The kubelet's `--system-reserved` on a machine that has booted `release`.
pub(super) fn reserved(machine: &Machine, release: &Release) -> Labels {
    let Some(file) = machine.file(NODE_SIZING_ENV) else {
        return Labels::new();
    };
    let text = file.text();
    let value_of = |name: &str| {
        let mut assignments = text.lines().filter_map(|line| line.trim().split_once('='));
        assignments
            .rfind(|(variable, _)| *variable == name)
            .map(|(_, value)| value.trim_matches('"'))
    };
    let mut reserved = Labels::new();
    for (resource, variable, default) in RESOURCES {
        let amount = value_of(variable)
            .filter(|amount| !amount.is_empty())
            .unwrap_or(default);
        reserved.insert(resource.into(), amount.into());
    }
    if value_of(AUTOMATIC) == Some("true") {
        let gibibytes = (machine.hardware.memory.bytes() >> 30).cast_signed();
        let cpus = machine.system().online.len() as i64;
        reserved.insert("memory".into(), format!("{}Gi", memory(gibibytes, release)));
        reserved.insert("cpu".into(), format!("{}m", millicores(cpus, release)));
    }
    reserved
}

/// The memory to reserve on a machine that has `total`, both in GiB. Each step is a width in GiB
/// and a percentage.
fn memory(total: i64, release: &Release) -> i64 {
    let hundredths = if !release.is(Fact::SIZES_WORKERS_AUTOMATICALLY) {
        in_steps(total, &[(4, 25), (4, 20), (8, 10), (112, 6), (i64::MAX, 2)])
    } else if total <= 128 {
        100 + in_steps(total, &[(8, 0), (120, 6)])
    } else {
        // The script counts this step as 112 GiB when it is full, though it is 120 GiB wide.
        100 + in_steps(total, &[(8, 0), (112, 6), (i64::MAX, 2)])
    };
    (hundredths + 50) / 100
}

fn millicores(cpus: i64, release: &Release) -> i64 {
    let millicores = if release.is(Fact::RESERVES_CPU_IN_PROPORTION) {
        // The script keeps two decimals.
        (60 + 12 * (cpus - 1) + 5) / 10 * 10
    } else {
        let halves = in_steps(cpus, &[(1, 120), (1, 20), (2, 10), (i64::MAX, 5)]);
        (halves + 1) / 2
    };
    if release.is(Fact::RESERVES_HALF_A_CPU_AT_LEAST) {
        millicores.max(500)
    } else {
        millicores
    }
}

/// Cuts `total` into steps of the given widths, and adds up each part times its step's rate.
fn in_steps(mut total: i64, steps: &[(i64, i64)]) -> i64 {
    let mut sum = 0;
    for (width, rate) in steps {
        let part = total.min(*width);
        sum += part * rate;
        total -= part;
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reservation_grows_with_the_machine_as_each_release_has_it() {
        let on = |release: &str| {
            let release = release.parse().unwrap();
            (
                [8, 32, 128, 256].map(|total| memory(total, &release)),
                [4, 64].map(|cpus| millicores(cpus, &release)),
            )
        };
        assert_eq!(on("4.16"), ([2, 4, 9, 12], [80, 230]));
        assert_eq!(on("4.17"), ([2, 4, 9, 12], [100, 820]));
        assert_eq!(on("4.20"), ([2, 4, 9, 12], [500, 820]));
        assert_eq!(on("4.21"), ([1, 2, 8, 10], [500, 820]));
    }
}
