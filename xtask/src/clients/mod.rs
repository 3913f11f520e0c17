//! `cargo xtask clients`: runs real clients against `kubestage serve`.
//!
//! kubectl, oc and helm each get a list of command lines, with the exit code and a phrase that each
//! must give. Then the real kube-scheduler and kube-controller-manager run on the emulated API
//! server alone, and must place a Deployment's pods.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::command::{Background, eventually, output};
use crate::served::Served;
use crate::workspace;

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/clients");
/// The operator is there to have a log to read.
const CLUSTER: [&str; 3] = [
    "--topology=compact",
    "--component=node-tuning",
    "--speed=20",
];

pub fn run() -> Result<()> {
    let program = workspace::build("kubestage")?;
    let cluster = Served::start(&program, &CLUSTER)?;
    for client in ["kubectl", "oc"] {
        command_line(&cluster, client).context(client)?;
        println!("{client}: ok");
    }
    helm(&cluster).context("helm")?;
    println!("helm: ok");
    deletion(&cluster).context("deletion")?;
    println!("propagation policies and namespace deletion: ok");
    drop(cluster);
    controllers(&program).context("kube-scheduler and kube-controller-manager")?;
    println!("kube-scheduler and kube-controller-manager: ok");
    Ok(())
}

/// Runs a command line, which must end with `code` and print `expected`. `FILES` in it stands for
/// this module's folder.
fn check(served: &Served, program: &str, line: &str, code: i32, expected: &str) -> Result<()> {
    let words = shlex::split(line).with_context(|| format!("`{line}` has an open quote"))?;
    let args = words.iter().map(|word| word.replace("FILES", FILES));
    let done = served
        .client(program, &[])
        .args(args)
        .output()
        .with_context(|| format!("cannot start {program}"))?;
    let shown = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
    ensure!(
        done.status.code() == Some(code) && shown.contains(expected),
        "`{line}` should end with {code} and print {expected:?}; {}:\n{shown}",
        done.status
    );
    Ok(())
}

fn command_line(served: &Served, client: &str) -> Result<()> {
    let run = |line: &str, code, expected: &str| {
        check(
            served,
            client,
            &format!("--namespace={client} {line}"),
            code,
            expected,
        )
    };
    let admin = if client == "oc" { "adm " } else { "" };
    run(&format!("create namespace {client}"), 0, "created")?;
    let log = served.folder.path().join("watch.log");
    let _watch = Background::start(
        &mut served.client(client, &["get", "deployments", "-w", "-n", client]),
        &log,
    )?;
    for (line, code, expected) in [
        (
            "create configmap settings --from-literal=a=b",
            0,
            "configmap/settings created",
        ),
        ("apply -f FILES/app.yaml", 0, "service/web created"),
        (
            "apply -f FILES/app.yaml",
            0,
            "deployment.apps/web unchanged",
        ),
        (
            "rollout status deployment/web --timeout=50s",
            0,
            "successfully rolled out",
        ),
        ("scale deployment/web --replicas=3", 0, "scaled"),
        ("diff -f FILES/app.yaml", 1, "+  replicas: 2"),
        (
            "wait deployment/web --for=jsonpath={.status.readyReplicas}=3 --timeout=50s",
            0,
            "condition met",
        ),
        ("get pods -o wide", 0, "1/1     Running"),
        ("describe deployment web", 0, "Scaled up replica set"),
        ("describe node master-0", 0, "Allocated resources"),
        (
            "explain deployment.spec.strategy",
            0,
            "rollingUpdate\t<RollingUpdateDeployment>",
        ),
        (
            &format!(
                "{admin}drain master-0 --ignore-daemonsets --pod-selector=app=web --timeout=50s"
            ),
            0,
            "node/master-0 drained",
        ),
        (&format!("{admin}uncordon master-0"), 0, "uncordoned"),
        (
            "logs -n openshift-cluster-node-tuning-operator deployment/cluster-node-tuning-operator",
            0,
            "INFO",
        ),
        ("auth can-i list pods --as=alice", 1, "no"),
        (
            "create role reader --verb=list --resource=pods",
            0,
            "created",
        ),
        (
            "create rolebinding reader --role=reader --user=alice",
            0,
            "created",
        ),
        ("auth can-i list pods --as=alice", 0, "yes"),
        (
            "exec deployment/web -- true",
            1,
            "pods/exec is not supported",
        ),
        ("apply --server-side -f FILES/app.yaml", 1, "conflict"),
        (
            "apply --server-side --force-conflicts -f FILES/app.yaml",
            0,
            "serverside-applied",
        ),
        ("delete -f FILES/app.yaml", 0, "deleted"),
    ] {
        run(line, code, expected)?;
    }
    eventually("`get -w` to show three replicas", || {
        let shown = fs::read_to_string(&log)?;
        ensure!(shown.contains("3/3"), "it printed:\n{shown}");
        Ok(())
    })
}

fn helm(served: &Served) -> Result<()> {
    for (program, line, expected) in [
        (
            "helm",
            "install sample FILES/chart --set=size=1 --wait --timeout=50s",
            "STATUS: deployed",
        ),
        (
            "helm",
            "upgrade sample FILES/chart --set=size=2 --wait --timeout=50s",
            "REVISION: 2",
        ),
        ("kubectl", "get widgets", "sample   2"),
        ("kubectl", "explain widget.spec.size", "How many there are."),
        (
            "helm",
            "uninstall sample --wait --timeout=50s",
            "uninstalled",
        ),
        ("kubectl", "get widgets,deployments", "No resources found"),
    ] {
        check(served, program, line, 0, expected)?;
    }
    Ok(())
}

fn deletion(served: &Served) -> Result<()> {
    let run = |line: &str, expected| {
        check(
            served,
            "kubectl",
            &format!("--namespace=doomed {line}"),
            0,
            expected,
        )
    };
    run("create namespace doomed", "created")?;
    for name in ["background", "foreground", "orphan"] {
        run(
            &format!("create deployment {name} --image=web:1"),
            "created",
        )?;
        run(
            &format!("rollout status deployment/{name} --timeout=50s"),
            "successfully",
        )?;
        run(
            &format!("delete deployment {name} --cascade={name} --timeout=50s"),
            "deleted",
        )?;
    }
    run(
        "get pods,replicasets --selector=app=foreground",
        "No resources found",
    )?;
    served.await_client(
        "kubectl",
        &[
            "get",
            "pods",
            "-n",
            "doomed",
            "-o=jsonpath=[{..labels.app}]",
        ],
        "[orphan]",
    )?;
    run("delete namespace doomed --timeout=50s", "deleted")?;
    run("get pods,replicasets", "No resources found")
}

fn controllers(program: &Path) -> Result<()> {
    let served = Served::start(program, &["--api-only"])?;
    let start = |name: &str, options: &[&str]| {
        let mut command = served.client(name, &["--secure-port=0", "--leader-elect=true"]);
        Background::start(
            command.args(options),
            &served.folder.path().join(format!("{name}.log")),
        )
    };
    let _running = [
        start("kube-scheduler", &[])?,
        start(
            "kube-controller-manager",
            &["--use-service-account-credentials"],
        )?,
    ];
    check(
        &served,
        "kubectl",
        "create -f FILES/node.yaml -f FILES/app.yaml",
        0,
        "created",
    )?;
    served.await_client(
        "kubectl",
        &["get", "pods", "-o=jsonpath=[{..nodeName}]"],
        "[only only]",
    )?;
    let mut leases = served.client(
        "kubectl",
        &["get", "leases", "kube-scheduler", "kube-controller-manager"],
    );
    let holders = output(leases.args(["-n", "kube-system", "-o=jsonpath={..holderIdentity}"]))?;
    ensure!(
        holders.split_whitespace().count() == 2,
        "two leaders were expected, not {holders:?}"
    );
    Ok(())
}
