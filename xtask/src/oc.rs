//! `cargo xtask oc`: types an administrator's commands at `kubestage serve`, with the real `oc`.
//!
//! There are three stories: a performance profile rolls out, a deprecated setting blocks an
//! upgrade, and a dump is served again. Each has a server of its own, whose clock runs some hundred
//! times as fast as real time. The checks are on what `oc` prints.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::command::{Background, eventually, find_program, output};
use crate::served::Served;
use crate::workspace;

/// What `oc adm upgrade` prints while the scheduler's policy blocks the upgrade.
const GATE: &str = "Upgradeable=False

  Reason: Policy_PolicyFieldSpecified
  Message: Cluster operator kube-scheduler should not be upgraded between minor versions: PolicyUpgradeable: \
deprecated scheduler.policy field is set, and it is to be removed in the next release
";

pub fn run() -> Result<()> {
    find_program("oc")?;
    let program = workspace::build("kubestage")?;
    profile_rolls_out(&program).context("rolling out a performance profile")?;
    policy_blocks_upgrade(&program).context("the scheduler policy's upgrade gate")?;
    dump_is_served(&program).context("serving what `oc adm inspect` has written")
}

/// Dumps one cluster in the middle of a rollout, serves the dump, and looks at the nodes of that.
fn dump_is_served(program: &Path) -> Result<()> {
    let first = Served::start(program, &["--topology=standard", "--release=4.20"])?;
    let config = r#"{"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfig",
        "metadata": {"name": "99-audit", "labels": {"machineconfiguration.openshift.io/role": "worker"}},
        "spec": {"kernelArguments": ["audit=1"]}}"#;
    fs::write(first.folder.path().join("audit.json"), config)?;
    first.oc(&["apply", "-f", "audit.json"])?;
    first.oc(&[
        "adm",
        "inspect",
        "--all-namespaces",
        "--dest-dir=dump",
        "nodes,pods,deploy,ds,mc,mcp,clusterversion",
    ])?;

    let from = format!("--from={}", first.folder.path().join("dump").display());
    let second = Served::start(program, &[&from, "--speed=200"])?;
    let reboots = ["get", "hosts", "-o=jsonpath=reboots={.items[*].reboots};"];
    second.await_output(&reboots, "reboots=0 0 0 1 1 1;")?;
    second.await_output(
        &["adm", "node-logs", "worker-1", "--grep=Command line"],
        "audit=1",
    )?;
    second.await_output(
        &["get", "podresources", "--all-namespaces"],
        "machine-config-daemon-",
    )?;
    println!(
        "ok: a dump's rollout goes on, and oc shows its hosts, their logs and their pods' resources"
    );
    Ok(())
}

fn profile_rolls_out(program: &Path) -> Result<()> {
    let cluster = Served::start(
        program,
        &[
            "--topology=standard",
            "--release=4.15.2",
            "--component=node-tuning",
            "--speed=200",
        ],
    )?;
    let manifest = |name: &str| {
        workspace::root()
            .join("scenarios/suite/tuning/manifests")
            .join(name)
            .display()
            .to_string()
    };
    let pools = cluster.watch("mcp")?;
    let nodes = cluster.watch("nodes")?;
    cluster.oc(&["apply", "-f", &manifest("cnf-pool.yaml")])?;
    cluster.oc(&[
        "label",
        "node",
        "worker-0",
        "node-role.kubernetes.io/worker-cnf=",
    ])?;
    cluster.oc(&["apply", "-f", &manifest("cnf-profile.yaml")])?;
    cluster.await_output(
        &[
            "get",
            "node",
            "worker-0",
            "-o=jsonpath=cpu={.status.allocatable.cpu};",
        ],
        "cpu=2;",
    )?;
    cluster.oc(&[
        "wait",
        "mcp",
        "--all",
        "--for=condition=Updated",
        "--timeout=60s",
    ])?;

    // UPDATED, UPDATING and DEGRADED, then the counts of all, ready, updated and degraded machines.
    pools.shows(
        "master",
        2..9,
        &[
            "True False False 3 3 3 0",
            "False True False 3 1 1 0",
            "True False False 3 3 3 0",
        ],
    )?;
    pools.shows(
        "worker-cnf",
        2..9,
        &["False True False 1 0 0 0", "True False False 1 1 1 0"],
    )?;
    nodes.shows(
        "worker-0",
        1..2,
        &[
            "Ready",
            "Ready,SchedulingDisabled",
            "NotReady,SchedulingDisabled",
            "Ready",
        ],
    )?;
    println!("ok: oc get mcp -w and oc get nodes -w follow a profile's rollout");
    Ok(())
}

/// The commands of <https://bugzilla.redhat.com/show_bug.cgi?id=2037665#c21>, and then the upgrade.
fn policy_blocks_upgrade(program: &Path) -> Result<()> {
    let cluster = Served::start(
        program,
        &["--topology=standard", "--release=4.9.19", "--speed=500"],
    )?;
    let is_clear = || {
        let shown = cluster.oc(&["adm", "upgrade"])?;
        ensure!(
            shown.starts_with("Cluster version is 4.9.19\n") && !shown.contains("Upgradeable"),
            "{shown}"
        );
        Ok(())
    };
    let set_policy = |name: &str| {
        let patch = format!(r#"{{"spec":{{"policy":{{"name":"{name}"}}}}}}"#);
        cluster.oc(&[
            "patch",
            "Scheduler",
            "cluster",
            "--type=merge",
            "-p",
            &patch,
        ])
    };
    is_clear()?;
    let policy =
        r#"{"kind": "Policy", "apiVersion": "v1", "predicates": [{"name": "GeneralPredicates"}]}"#;
    fs::write(cluster.folder.path().join("policy.cfg"), policy)?;
    cluster.oc(&[
        "create",
        "configmap",
        "-n",
        "openshift-config",
        "--from-file=policy.cfg",
        "scheduler-policy",
    ])?;
    set_policy("scheduler-policy")?;
    cluster.await_output(&["adm", "upgrade"], GATE)?;
    set_policy("")?;
    eventually("the gate to lift", is_clear)?;

    cluster.oc(&["adm", "upgrade", "--to", "4.10.0"])?;
    cluster.await_output(&["get", "clusterversion"], "Cluster version is 4.10.0")?;
    cluster.await_output(&["version"], "Server Version: 4.10.0")?;
    println!("ok: oc adm upgrade shows the gate, loses it again, and reaches 4.10");
    Ok(())
}

impl Served {
    fn oc(&self, args: &[&str]) -> Result<String> {
        output(&mut self.client("oc", args))
    }

    fn await_output(&self, args: &[&str], expected: &str) -> Result<()> {
        self.await_client("oc", args, expected)
    }

    /// Returns once the watch has printed its first list.
    fn watch(&self, resource: &str) -> Result<Watch> {
        let log = self.folder.path().join(format!("{resource}.log"));
        let watch = Watch {
            _process: Background::start(&mut self.client("oc", &["get", resource, "-w"]), &log)?,
            log,
        };
        watch.shows("NAME", 0..1, &["NAME"])?;
        Ok(watch)
    }
}

struct Watch {
    _process: Background,
    log: std::path::PathBuf,
}

impl Watch {
    /// Waits until the rows of `name` have had each of these values in `columns`, in order.
    fn shows(&self, name: &str, columns: std::ops::Range<usize>, expected: &[&str]) -> Result<()> {
        eventually(&format!("{name} to go through {expected:?}"), || {
            let text = fs::read_to_string(&self.log)?;
            let rows = text
                .lines()
                .map(|line| line.split_whitespace().collect::<Vec<_>>());
            let mut seen = rows
                .filter(|row| row.first() == Some(&name))
                .filter_map(|row| Some(row.get(columns.clone())?.join(" ")));
            ensure!(
                expected
                    .iter()
                    .all(|value| seen.any(|found| found == *value)),
                "the watch printed:\n{text}"
            );
            Ok(())
        })
    }
}
