//! Boots of disks with units on them.

use std::collections::{BTreeMap, BTreeSet};

use kubestage_kubernetes::host::{BootDisk, Deployment, File, System, UNIT_DIRECTORY};

use crate::openshift::Build;
use crate::{Hardware, Release};

const SCRIPTS: [(&str, u32, &str); 6] = [
    ("/var/usrlocal/bin/linked.sh", 0o755, "exit 0"),
    (
        "/usr/local/bin/hugepages-allocation.sh",
        0o700,
        "echo $HUGEPAGES_COUNT > nr_hugepages",
    ),
    (
        "/usr/local/bin/set-cpus-offline.sh",
        0o700,
        "echo 0 > $cpu/online",
    ),
    (
        "/usr/local/bin/cpuset-configure.sh",
        0o700,
        "echo $cpus > cpuset.cpus",
    ),
    ("/opt/cpuset-configure.sh", 0o700, "exit 0"),
    ("/usr/local/bin/plain.sh", 0o644, "exit 0"),
];

/// `units` are paths under systemd's folder, with their texts. Those with an `[Install]` are
/// enabled.
fn boot(arguments: &str, units: &[(&str, &str)]) -> System {
    let mut hardware = Hardware::default();
    hardware.cpus = 8;
    hardware.threads_per_core = 2;
    hardware.numa_nodes = 2;
    let file = |mode, text: &str| File {
        mode,
        contents: text.to_owned().into(),
    };
    let mut files: BTreeMap<_, _> = SCRIPTS
        .map(|(path, mode, text)| (path.to_owned(), file(mode, text)))
        .into();
    files.extend(
        units
            .iter()
            .map(|(name, text)| (format!("{UNIT_DIRECTORY}/{name}"), file(0o644, text))),
    );
    let enabled = units
        .iter()
        .filter(|(_, text)| text.contains("[Install]"))
        .map(|(name, _)| (*name).to_owned());
    let disk = BootDisk {
        files: &files,
        enabled_units: &enabled.collect(),
        disabled_units: &BTreeSet::new(),
    };
    let deployment = Deployment::stock(Build::of(&Release::default())).with_arguments(&[arguments]);
    let mut system = System::start(&hardware, deployment, String::new());
    super::start(&mut system, disk);
    system
}

fn service(settings: &str) -> String {
    format!("[Service]\n{settings}\n[Install]\nWantedBy=multi-user.target\n")
}

#[test]
fn a_hugepages_unit_sets_one_node_and_fails_if_memory_is_short() {
    let unit = |count| {
        service(&format!(
            "Environment=HUGEPAGES_COUNT={count}\nEnvironment=\"HUGEPAGES_SIZE=1048576\" NUMA_NODE=1\n\
             ExecStart=/usr/local/bin/hugepages-allocation.sh"
        ))
    };
    let system = boot("hugepagesz=1G hugepages=2", &[("pages.service", &unit(4))]);
    assert_eq!(
        [system.memory[0].pages[1], system.memory[1].pages[1]],
        [1, 4]
    );
    assert!(system.failed_units.is_empty());
    let failed = boot("", &[("pages.service", &unit(9))]).failed_units;
    assert_eq!(
        failed["pages.service"],
        "NUMA node 1 gave 7 of 9 hugepages of 1048576 kB"
    );
}

#[test]
fn cpusets_leave_out_offline_cpus_and_unknown_units_are_listed() {
    let system = boot(
        "systemd.unified_cgroup_hierarchy=0 systemd.cpu_affinity=0,1,7",
        &[
            (
                "a.service",
                &service("ExecStart=/bin/bash -c '/usr/local/bin/cpuset-configure.sh'"),
            ),
            ("mine.service", &service("ExecStart=/usr/bin/mine")),
            (
                "z.service",
                &service(
                    "Environment=OFFLINE_CPUS=6,7\nExecStart=/usr/local/bin/set-cpus-offline.sh",
                ),
            ),
        ],
    );
    assert_eq!(system.online.to_string(), "0-5");
    assert_eq!(system.cpusets.groups["/system.slice"].to_string(), "0-1");
    assert_eq!(system.unmodelled_units, ["mine.service"]);
}

#[test]
fn a_known_name_has_no_effect_without_the_script() {
    for command in [
        "/bin/true",
        "/opt/cpuset-configure.sh",
        "/bin/echo /usr/local/bin/cpuset-configure.sh",
    ] {
        let unit = service(&format!("ExecStart={command}"));
        let system = boot(
            "systemd.unified_cgroup_hierarchy=0",
            &[("cpuset-configure.service", &unit)],
        );
        assert_eq!(system.cpusets.init, "/", "{command}");
    }
}

#[test]
fn a_unit_fails_if_its_program_cannot_run_or_must_fail() {
    for (settings, cause) in [
        ("ExecStart=/usr/local/bin/absent.sh", Some("No such file")),
        (
            "ExecStart=/usr/local/bin/plain.sh",
            Some("Permission denied"),
        ),
        (
            "ExecStartPre=/bin/false\nExecStart=/bin/true",
            Some("status 1"),
        ),
        ("ExecStart=/bin/sh -c \"exit 3\"", Some("status 3")),
        ("ExecStart=-/bin/false", None),
        ("ExecStart=/usr/local/bin/linked.sh", None),
        ("ExecStart=/bin/bash /usr/local/bin/plain.sh", None),
        ("ExecStart=/usr/local/bin/configure-ovs.sh", None),
    ] {
        let failure = boot("", &[("site.service", &service(settings))])
            .failed_units
            .remove("site.service");
        assert_eq!(
            failure.is_some(),
            cause.is_some(),
            "{settings}: {failure:?}"
        );
        assert!(
            failure
                .unwrap_or_default()
                .contains(cause.unwrap_or_default()),
            "{settings}"
        );
    }
}

#[test]
fn the_kubelet_needs_its_command_and_the_units_that_it_requires() {
    let dropin = "kubelet.service.d/10-site.conf";
    let failing = |order: &str| {
        format!(
            "[Unit]\n{order}\n[Service]\nExecStart=false\n[Install]\nRequiredBy=kubelet.service"
        )
    };
    for (name, text, cause) in [
        (
            "kubelet.service",
            "",
            Some("Unit kubelet.service is masked"),
        ),
        ("crio.service", "", Some("Unit crio.service is masked")),
        (
            "crio.service.d/a.conf",
            "[Service]\nExecStartPre=/bin/false",
            Some("Dependency failed: crio.service"),
        ),
        (
            dropin,
            "[Unit]\nRequires=absent.service",
            Some("absent.service not found"),
        ),
        (
            dropin,
            "[Service]\nExecStart=/usr/bin/kubelet -v=4",
            Some("more than one ExecStart="),
        ),
        (
            dropin,
            "[Service]\nExecStart=\nExecStart=/bin/sleep infinity",
            Some("runs /bin/sleep"),
        ),
        (
            "site.service",
            &failing("Before=kubelet.service"),
            Some("Dependency failed: site.service"),
        ),
        ("site.service", &failing(""), None),
        (
            dropin,
            "[Service]\nExecStart=\nExecStart=bash -c \"nsenter \\\n ${ORIGINAL}\"",
            None,
        ),
        (
            dropin,
            "[Unit]\nWants=absent.service\nRequires=var-lib-data.mount kubelet.service",
            None,
        ),
    ] {
        let failure = boot("", &[(name, text)])
            .failed_units
            .remove("kubelet.service");
        assert_eq!(
            failure.is_some(),
            cause.is_some(),
            "{name}: {text}: {failure:?}"
        );
        assert!(
            failure
                .unwrap_or_default()
                .contains(cause.unwrap_or_default()),
            "{name}: {text}"
        );
    }
}
