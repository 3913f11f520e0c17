//! The MachineConfig's scripts, each on a temporary folder that stands for a machine.

use std::process::Command;

use node_tuning::{Host, LinuxHost};

struct Machine(tempfile::TempDir);

impl Machine {
    fn with(files: &[(&str, &str)]) -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        for (path, contents) in files {
            LinuxHost::new(machine.0.path())
                .write_file(path, contents)
                .unwrap();
        }
        machine
    }

    fn run(&self, script: &str, args: &[&str], env: &[(&str, &str)]) -> bool {
        let script = format!("{}/assets/scripts/{script}.sh", env!("CARGO_MANIFEST_DIR"));
        let mut command = Command::new("bash");
        command
            .arg(script)
            .args(args)
            .envs(env.iter().copied())
            .env("ROOT", self.0.path());
        command.output().unwrap().status.success()
    }

    fn read(&self, path: &str) -> String {
        LinuxHost::new(self.0.path())
            .read_file(path)
            .unwrap()
            .trim()
            .to_owned()
    }
}

#[test]
fn huge_pages_go_to_their_numa_node() {
    let pool = "/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages";
    let machine = Machine::with(&[(pool, "0")]);
    let env = |node| {
        [
            ("NUMA_NODE", node),
            ("HUGEPAGES_SIZE", "2048"),
            ("HUGEPAGES_COUNT", "64"),
        ]
    };
    assert!(machine.run("hugepages-allocation", &[], &env("1")));
    assert_eq!(machine.read(pool), "64");
    assert!(!machine.run("hugepages-allocation", &[], &env("2")));
}

#[test]
fn a_missing_cpu_fails_the_unit_but_the_others_go_offline() {
    let switch = "/sys/devices/system/cpu/cpu7/online";
    let machine = Machine::with(&[(switch, "1")]);
    assert!(!machine.run("set-cpus-offline", &[], &[("OFFLINE_CPUS", "99,7")]));
    assert_eq!(machine.read(switch), "0");
}

#[test]
fn every_receive_queue_gets_the_mask() {
    let queues = [
        "/sys/class/net/eno1/queues/rx-0/rps_cpus",
        "/sys/class/net/eno1/queues/rx-1/rps_cpus",
    ];
    let machine = Machine::with(&queues.map(|queue| (queue, "3")));
    assert!(machine.run("set-rps-mask", &["eno1", "0"], &[]));
    assert_eq!(queues.map(|queue| machine.read(queue)), ["0", "0"]);
}

#[test]
fn old_interrupt_bans_are_lifted() {
    let machine = Machine::with(&[(
        "/etc/sysconfig/irqbalance",
        "IRQBALANCE_BANNED_CPUS=fc\nOTHER=1",
    )]);
    assert!(machine.run("clear-irqbalance-banned-cpus", &[], &[]));
    assert_eq!(
        machine.read("/etc/sysconfig/irqbalance"),
        "OTHER=1\nIRQBALANCE_BANNED_CPUS=0"
    );
}

#[test]
fn system_services_are_confined_on_cgroup_v1_only() {
    assert!(Machine::with(&[]).run("cpuset-configure", &[], &[]));
    let machine = Machine::with(&[
        (
            "/proc/1/status",
            "Name:\tsystemd\nCpus_allowed_list:\t0-1,3\n",
        ),
        ("/sys/fs/cgroup/cpuset/cpuset.cpus", "0-3\n"),
        ("/sys/fs/cgroup/cpuset/cpuset.mems", "0\n"),
        ("/sys/fs/cgroup/cpuset/cgroup.procs", "1\n20\n"),
    ]);
    assert!(machine.run("cpuset-configure", &[], &[]));
    let files = [
        "system.slice/cpuset.cpus",
        "system.slice/cgroup.procs",
        "ovs.slice/cpuset.cpus",
        "cpuset.sched_load_balance",
    ];
    assert_eq!(
        files.map(|file| machine.read(&format!("/sys/fs/cgroup/cpuset/{file}"))),
        ["0-1,3", "1\n20", "0-3", "0"]
    );
}
