//! `cargo xtask node-tuning`: runs the `node-tuning` program against a real kube-apiserver, under
//! its own RBAC.
//!
//! Two copies of the operator and one agent run, each with its service account's token. No kubelet
//! or Machine Config Operator runs here, so this task makes their few writes itself. The agent's
//! machine is a temporary folder.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use kubestage_openshift::machineconfig::MachineConfigPool;
use kubestage_openshift::names::NODE_TUNING_NAMESPACE;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::command::{Background, eventually, find_program, free_port, output};
use crate::control_plane::ControlPlane;
use crate::workspace;

const SCRIPTS: &str = "scenarios/node-tuning/assets/scripts";

pub fn run() -> Result<()> {
    let scripts = fs::read_dir(workspace::root().join(SCRIPTS))?.map(|entry| Ok(entry?.path()));
    output(Command::new(find_program("shellcheck")?).args(scripts.collect::<Result<Vec<_>>>()?))?;
    println!("ok: the node scripts pass shellcheck");

    let rig = Rig {
        program: workspace::build("node-tuning")?,
        plane: ControlPlane::start()?,
        folder: tempfile::tempdir()?,
    };
    let result = exercise(&rig);
    for name in ["first", "second", "agent"] {
        let log = fs::read_to_string(rig.path(&format!("{name}.log"))).unwrap_or_default();
        ensure!(
            !log.contains("is forbidden"),
            "{name} lacks a permission:\n{log}"
        );
        if result.is_err() {
            eprintln!("--- {name}\n{log}");
        }
    }
    result
}

fn exercise(rig: &Rig) -> Result<()> {
    install(rig)?;
    let webhook_port = free_port()?;
    let mut first = rig.operator("first", free_port()?)?;
    rig.await_field(
        "lease/node-tuning-operator-lock",
        ".spec.holderIdentity",
        "first",
    )?;
    let _second = rig.operator("second", webhook_port)?;
    let _agent = agent(rig)?;
    rig.await_field("profile/worker-0", ".status.conditions[0].status", "True")?;
    rig.await_field("daemonset/tuned", ".metadata.generation", "1")?;
    let rolled_out = json!({"status": {
        "observedGeneration": 1, "desiredNumberScheduled": 1, "currentNumberScheduled": 1, "updatedNumberScheduled": 1,
        "numberReady": 1, "numberAvailable": 1,
    }});
    rig.kubectl(&[
        "patch",
        "daemonset/tuned",
        "--subresource=status",
        "--type=merge",
        "-p",
        &rolled_out.to_string(),
    ])?;
    webhook_denies_a_bad_profile(rig, webhook_port)?;
    profile_is_applied(rig)?;
    successor_takes_over(rig, &mut first)
}

fn worker_profile() -> Result<String> {
    Ok(fs::read_to_string(workspace::root().join(
        "scenarios/suite/tuning/manifests/worker-profile.yaml",
    ))?)
}

/// `webhook_port` is that of the copy which does not lead, and which must serve the webhook all the
/// same.
fn webhook_denies_a_bad_profile(rig: &Rig, webhook_port: u16) -> Result<()> {
    let authority =
        base64::engine::general_purpose::STANDARD.encode(fs::read(rig.path("tls.crt"))?);
    let url = format!(
        "https://127.0.0.1:{webhook_port}/validate-performance-openshift-io-v2-performanceprofile"
    );
    let patch = json!([{
        "op": "replace",
        "path": "/webhooks/0/clientConfig",
        "value": {"url": url, "caBundle": authority}
    }]);
    rig.kubectl(&[
        "patch",
        "validatingwebhookconfiguration/performance-addon-operator",
        "--type=json",
        "-p",
        &patch.to_string(),
    ])?;
    let profile = worker_profile()?;
    eventually("the webhook to deny a profile", || {
        let denial = rig
            .send(
                &["create", "--dry-run=server"],
                &profile.replace("2-3", "3-2"),
            )
            .err()
            .context("it got in")?;
        ensure!(
            denial
                .to_string()
                .contains("spec.cpu.isolated is not a cpuset"),
            denial
        );
        Ok(())
    })?;
    println!("ok: the webhook denies a bad profile over TLS");
    Ok(())
}

fn profile_is_applied(rig: &Rig) -> Result<()> {
    rig.send(&["create"], &worker_profile()?)?;
    rig.await_field(
        "performanceprofile/performance",
        ".status.conditions[3].reason",
        "CgroupsV1NotEnabled",
    )?;
    // The Machine Config Operator would render the pool's config with cgroup v1.
    let rendered = json!({"kernelArguments": kubestage_openshift::names::CGROUP_V1_ARGS});
    rig.create(
        "machineconfiguration.openshift.io/v1",
        "MachineConfig",
        json!({"name": "rendered-1"}),
        rendered,
    )?;
    rig.kubectl(&[
        "patch",
        "mcp/worker",
        "--type=merge",
        "-p",
        r#"{"spec": {"configuration": {"name": "rendered-1"}}}"#,
    ])?;
    rig.await_field(
        "performanceprofile/performance",
        ".status.conditions[0].status",
        "True",
    )?;
    rig.await_field(
        "mc/50-nto-worker",
        ".spec.kernelArguments[6]",
        "systemd.cpu_affinity=0,1",
    )?;
    ensure!(
        fs::read_to_string(rig.path("root/proc/sys/vm/stat_interval"))? == "10\n",
        "the sysctl was not set"
    );
    println!("ok: a profile becomes sysctls and kernel arguments");
    Ok(())
}

fn successor_takes_over(rig: &Rig, leader: &mut Background) -> Result<()> {
    kill_process(Pid::from_child(&leader.0), Signal::TERM)?;
    let status = eventually("the leader to stop", || {
        leader.0.try_wait()?.context("it still runs")
    })?;
    ensure!(status.success(), "the leader ended with {status}");
    let holder = rig.field("lease/node-tuning-operator-lock", ".spec.holderIdentity")?;
    ensure!(holder != "first", "the leader kept its Lease");
    rig.kubectl(&["delete", "performanceprofile/performance", "--timeout=90s"])?;
    rig.await_field("mc", ".items[*].metadata.name", "rendered-1")?;
    println!("ok: the leader stops cleanly, and its successor deletes the profile's objects");
    Ok(())
}

fn install(rig: &Rig) -> Result<()> {
    let list =
        |items: Value| json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    rig.send(&["create"], &list(json!(kubestage_openshift::crds())))?;
    rig.kubectl(&["wait", "crd", "--all", "--for=condition=Established"])?;
    rig.send(&["create"], &list(json!(MachineConfigPool::built_in())))?;
    rig.send(
        &["apply"],
        &output(Command::new(&rig.program).arg("manifests"))?,
    )?;
    let labels = json!({"kubernetes.io/os": "linux", "node-role.kubernetes.io/worker": ""});
    rig.create(
        "v1",
        "Node",
        json!({"name": "worker-0", "labels": labels}),
        json!({}),
    )?;

    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(rig.path("tls.crt"), certified.cert.pem())?;
    fs::write(rig.path("tls.key"), certified.signing_key.serialize_pem())?;
    println!("ok: the CRDs and the install manifests are accepted");
    Ok(())
}

fn agent(rig: &Rig) -> Result<Background> {
    let files = [
        ("sys/devices/system/cpu/online", "0-3"),
        ("proc/sys/kernel/osrelease", "5.14"),
        ("proc/sys/vm/stat_interval", "1"),
    ];
    for (name, contents) in files {
        let path = rig.path("root").join(name);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        fs::write(path, contents)?;
    }
    let mut agent = rig.command("agent", "tuned")?;
    agent
        .args(["--node-name=worker-0", "--root"])
        .arg(rig.path("root"));
    // The agent's account may not write Nodes. The administrator stands in for the kubelet.
    agent.arg("--node-kubeconfig").arg(rig.plane.kubeconfig());
    Background::start(&mut agent, &rig.path("agent.log"))
}

struct Rig {
    program: PathBuf,
    plane: ControlPlane,
    folder: TempDir,
}

impl Rig {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn kubectl(&self, args: &[&str]) -> Result<String> {
        output(
            self.plane
                .kubectl()
                .args(["--namespace", NODE_TUNING_NAMESPACE])
                .args(args),
        )
    }

    fn send(&self, verb: &[&str], text: &str) -> Result<String> {
        fs::write(self.path("input"), text)?;
        self.kubectl(&[verb, &["-f", &self.path("input").to_string_lossy()]].concat())
    }

    fn create(
        &self,
        api_version: &str,
        kind: &str,
        metadata: Value,
        spec: Value,
    ) -> Result<String> {
        self.send(
            &["create"],
            &json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
                .to_string(),
        )
    }

    fn field(&self, object: &str, path: &str) -> Result<String> {
        self.kubectl(&["get", object, &format!("-o=jsonpath={{{path}}}")])
    }

    fn await_field(&self, object: &str, path: &str, expected: &str) -> Result<()> {
        eventually(&format!("{path} of {object} to be {expected}"), || {
            let found = self.field(object, path)?;
            ensure!(found == expected, "it is {found:?}");
            Ok(())
        })
    }

    /// The program, with a kubeconfig for one of its service accounts.
    fn command(&self, subcommand: &str, account: &str) -> Result<Command> {
        let mut kubeconfig = serde_json::from_slice::<Value>(&fs::read(self.plane.kubeconfig())?)?;
        let path = self.path(account);
        kubeconfig["users"][0]["user"] =
            json!({"token": self.kubectl(&["create", "token", account])?.trim()});
        fs::write(&path, kubeconfig.to_string())?;
        let mut command = Command::new(&self.program);
        command.arg(subcommand).arg("--kubeconfig").arg(path);
        Ok(command)
    }

    fn operator(&self, identity: &str, webhook_port: u16) -> Result<Background> {
        let health = format!("127.0.0.1:{}", free_port()?);
        let mut command = self.command("operator", "cluster-node-tuning-operator")?;
        command.args([
            "--leader-elect",
            "--identity",
            identity,
            "--health-address",
            &health,
        ]);
        command
            .arg(format!("--webhook-address=127.0.0.1:{webhook_port}"))
            .arg("--webhook-cert-dir")
            .arg(self.folder.path());
        let operator = Background::start(&mut command, &self.path(&format!("{identity}.log")))?;
        let server = format!("--server=http://{health}");
        eventually("the operator to be ready", || {
            output(Command::new("kubectl").args([
                "--kubeconfig=/dev/null",
                &server,
                "get",
                "--raw=/readyz",
            ]))
        })?;
        Ok(operator)
    }
}
