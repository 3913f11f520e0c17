//! The kernel's parameters: which exist, where they are under `/proc/sys`, and what `sysctl.d` sets
//! at a boot.
//!
//! Two text files beside this one name them, one with defaults and one without. In a name there,
//! `*` stands for any network interface, or for all parameters of a kernel module. A parameter has
//! no effect on the machine. The only rule is that a name which the running kernel lacks cannot be
//! set.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::System;

/// Each name with its default, which is empty if it is not known.
static TABLE: LazyLock<BTreeMap<String, &str>> = LazyLock::new(|| {
    let mut table = BTreeMap::new();
    let lines = include_str!("sysctl_names.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    for (folder, names) in lines.filter_map(|line| line.split_once(':')) {
        table.extend(
            names
                .split_whitespace()
                .map(|name| (format!("{folder}.{name}"), "")),
        );
    }
    let defaults = include_str!("sysctl_defaults.txt")
        .lines()
        .filter_map(|line| line.split_once(" = "));
    table.extend(defaults.map(|(name, value)| (name.to_owned(), value)));
    table
});

/// As in sysctl(8), a slash in a name stands for a dot in the path, and a dot for a slash.
fn swap_separators(text: &str) -> String {
    text.split('.')
        .map(|part| part.replace('/', "."))
        .collect::<Vec<_>>()
        .join("/")
}

/// The name with dots. It may have been written as a path, in which case its first separator is a
/// slash.
fn dotted(name: &str) -> String {
    let is_path = name.chars().find(|letter| matches!(letter, '.' | '/')) == Some('/');
    if is_path {
        swap_separators(name)
    } else {
        name.to_owned()
    }
}

pub(crate) fn path_of(name: &str) -> String {
    format!("/proc/sys/{}", swap_separators(&dotted(name)))
}

pub(crate) fn name_at(path: &str) -> Option<String> {
    path.strip_prefix("/proc/sys/").map(swap_separators)
}

fn is_in_table(name: &str) -> bool {
    let parts: Vec<_> = name.split('.').collect();
    let is_of_interface = match parts[..] {
        ["net", protocol, folder, _, key] => {
            TABLE.contains_key(&format!("net.{protocol}.{folder}.*.{key}"))
        }
        _ => false,
    };
    let is_of_module = || {
        (1..parts.len()).any(|depth| TABLE.contains_key(&format!("{}.*", parts[..depth].join("."))))
    };
    is_of_interface || TABLE.contains_key(name) || is_of_module()
}

impl System {
    /// Whether the kernel has a parameter. It is taken to have every network interface.
    pub fn has_sysctl(&self, name: &str) -> bool {
        let name = dotted(name);
        is_in_table(&name)
            && !self
                .deployment
                .distribution
                .lacks_sysctl(&name, self.is_realtime())
    }

    /// The files of `/proc/sys` before anything is set. The only interfaces are `all` and
    /// `default`.
    pub(crate) fn sysctl_files(&self) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        for (name, default) in TABLE
            .iter()
            .filter(|(name, _)| !name.ends_with('*') && self.has_sysctl(name))
        {
            for interface in ["all", "default"] {
                files.insert(
                    path_of(&name.replace('*', interface)),
                    (*default).to_owned(),
                );
            }
        }
        files
    }
}

/// The settings of a file under `sysctl.d`.
pub(super) fn parse(text: &str) -> Vec<(String, String)> {
    let settings = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with(['#', ';']));
    let pairs = settings.filter_map(|line| line.split_once('='));
    pairs
        .map(|(name, value)| {
            (
                name.trim().trim_start_matches('-').to_owned(),
                value.trim().to_owned(),
            )
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Hardware;
    use crate::host::Deployment;
    use crate::plain::Plain;

    fn boot() -> System {
        System::start(
            &Hardware::default(),
            Deployment::stock(Plain::of_minor(34)),
            String::new(),
        )
    }

    #[test]
    fn a_dot_in_an_interface_name_survives_the_way_to_a_path_and_back() {
        let name = "net.ipv4.conf.eth0/7.rp_filter";
        assert_eq!(path_of(name), "/proc/sys/net/ipv4/conf/eth0.7/rp_filter");
        assert_eq!(name_at(&path_of(name)).unwrap(), name);
    }

    #[test]
    fn a_kernel_has_the_parameters_of_any_interface_and_module_but_no_misspelt_one() {
        let system = boot();
        for name in [
            "vm.swappiness",
            "vm/page-cluster",
            "net/ipv6/conf/bond0.7/accept_ra",
            "net.sctp.auth_enable",
        ] {
            assert!(system.has_sysctl(name), "{name}");
        }
        for name in [
            "vm.swapiness",
            "vm",
            "",
            "net.sctp",
            "net.ipv4.conf.all.accept_ra",
            "net.ipv4.tcp_tw_recycle",
        ] {
            assert!(!system.has_sysctl(name), "{name}");
        }
    }

    #[test]
    fn executables_see_a_file_for_each_parameter() {
        let files = boot().sysctl_files();
        assert_eq!(files["/proc/sys/fs/aio-max-nr"], "65536");
        assert_eq!(files["/proc/sys/net/ipv6/conf/default/accept_ra"], "");
        assert!(!files.keys().any(|path| path.contains('*')));
    }
}
