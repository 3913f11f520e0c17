//! `cargo xtask backends`: runs bundled scenarios on each real backend at once, and checks that nothing is left.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::control_plane::{Background, ControlPlane, eventually, find_program, output};
use crate::workspace;

const IMAGE: &str = "kubestage-control-plane:local";
const PROGRAMS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
/// Short, with a webhook to call and a DaemonSet that tolerates every taint.
const SCENARIO: &str = "--filter=tuning/webhook-denials";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Check {
    Binaries,
    Container,
    Kubeconfig,
    Kind,
}

#[derive(clap::Args)]
pub struct Args {
    /// Which checks to make
    #[arg(default_values = ["binaries", "container", "kubeconfig", "kind"])]
    checks: Vec<Check>,
}

pub fn run(args: &Args) -> Result<()> {
    let program = workspace::build("kubestage")?;
    let perform = |check: Check| {
        let rig = Rig { program: &program, folder: tempfile::tempdir()? };
        let done = match check {
            Check::Binaries => binaries(&rig),
            Check::Container => container(&rig),
            Check::Kubeconfig => kubeconfig(&rig),
            Check::Kind => kind(&rig),
        };
        done.with_context(|| format!("the {check:?} backend"))
    };
    let errors: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = args.checks.iter().map(|check| scope.spawn(|| perform(*check))).collect();
        threads.into_iter().filter_map(|thread| thread.join().expect("a check panicked").err()).collect()
    });
    ensure!(errors.is_empty(), errors.iter().map(|error| format!("{error:#}")).collect::<Vec<_>>().join("\n\n"));
    Ok(())
}

/// `cargo xtask image`: builds an image for the `container` backend from the programs on PATH.
pub fn image() -> Result<()> {
    let context = tempfile::tempdir()?;
    for program in PROGRAMS {
        fs::copy(find_program(program)?, context.path().join(program))?;
    }
    let mut dockerfile = format!("FROM scratch\nCOPY {} /bin/\nENV PATH=/bin\n", PROGRAMS.join(" "));
    // They use no shared library, but position-independent builds still ask for the loader.
    let loaders = ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"];
    if let Some(loader) = loaders.into_iter().find(|loader| Path::new(loader).exists()) {
        fs::copy(loader, context.path().join("loader"))?;
        dockerfile += &format!("COPY loader {loader}\n");
    }
    fs::write(context.path().join("Dockerfile"), dockerfile)?;
    output(Command::new("docker").args(["build", "--quiet", "--tag", IMAGE]).arg(context.path()))?;
    println!("built {IMAGE}");
    Ok(())
}

/// Builds an image with no program in it.
fn hollow_image() -> Result<&'static str> {
    const NAME: &str = "kubestage-hollow:local";
    let context = tempfile::tempdir()?;
    fs::write(context.path().join("Dockerfile"), "FROM scratch\nCOPY Dockerfile /\n")?;
    output(Command::new("docker").args(["build", "--quiet", "--tag", NAME]).arg(context.path())).map(|_| NAME)
}

fn binaries(rig: &Rig) -> Result<()> {
    rig.expect(&["compare", "--backend=binaries", "--tag=headline", "--jobs=4"], 0, "4 agree, 0 differ, 0 skipped")?;
    println!("ok: the headline scenarios pass on `binaries`, step by step as on the emulator");
    Ok(())
}

fn container(rig: &Rig) -> Result<()> {
    image()?;
    let containers =
        || output(Command::new("docker").args(["ps", "--all", "--quiet", "--filter=label=io.kubestage.program"]));
    let (before, options) = (containers()?, ["run", "--backend=container", "--image", IMAGE, SCENARIO]);
    rig.expect(&options, 0, "1 passed")?;
    ensure!(containers()? == before, "a run left containers behind");

    rig.expect(&["run", "--backend=container", "--image", hollow_image()?, SCENARIO], 3, "cannot start etcd")?;
    ensure!(containers()? == before, "a container that could not start was left behind");

    let mut run = Background::start(&mut rig.command(&options), &rig.path("interrupted.log"))?;
    eventually("a container to start", || (containers()? != before).then_some(()).context("there is none"))?;
    kill_process(Pid::from_child(&run.0), Signal::INT)?;
    ensure!(run.0.wait()?.code() == Some(130), "the run did not report its interruption");
    ensure!(containers()? == before, "an interrupted run left containers behind");
    println!("ok: a scenario passes on `container`, and leaves nothing behind even when it breaks or is interrupted");
    Ok(())
}

fn kubeconfig(rig: &Rig) -> Result<()> {
    let plane = ControlPlane::start()?;
    let file = format!("--kubeconfig={}", plane.kubeconfig().display());
    let start = |program: &str, args: &[&str]| {
        Background::start(Command::new(program).arg(&file).args(args), &rig.path(&format!("{program}.log")))
    };
    let kubectl =
        |args: &[&str]| output(Command::new("kubectl").args([&file, "--cache-dir"]).arg(rig.path("cache")).args(args));
    let plugins = format!("--flex-volume-plugin-dir={}", rig.path("plugins").display());
    let _manager = start("kube-controller-manager", &["--leader-elect=false", "--secure-port=0", &plugins])?;
    let _scheduler = start("kube-scheduler", &["--leader-elect=false", "--secure-port=0"])?;

    let labels = json!({"kubernetes.io/os": "linux", "node-role.kubernetes.io/master": ""});
    let status = json!({"capacity": {"cpu": "64", "memory": "1Ti", "pods": "250"}, "conditions": [{"type": "Ready", "status": "True"}]});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "foreign", "labels": labels}, "status": status});
    fs::write(rig.path("node.json"), node.to_string())?;
    kubectl(&["create", "-f", &rig.path("node.json").to_string_lossy()])?;
    eventually("the controllers to start", || {
        kubectl(&["get", "serviceaccount/default", "configmap/kube-root-ca.crt"])
    })?;

    let options = ["run", "--backend=kubeconfig", &file, SCENARIO, "--webhook-address=127.0.0.1", "--disposable"];
    rig.expect(&options[..5], 3, "its node foreign is not one of kind's")?;
    rig.expect(&options[..4], 4, "needs --webhook-address")?;
    // Events about the foreign node come and go by themselves.
    let inventory = || {
        let kinds = kubectl(&["api-resources", "--verbs=list", "-o=name"])?;
        let kinds: Vec<_> =
            kinds.lines().filter(|kind| !kind.starts_with("events") && *kind != "componentstatuses").collect();
        let events = kubectl(&["get", "events", "-A", "-o=name", "--field-selector=involvedObject.name!=foreign"])?;
        anyhow::Ok(kubectl(&["get", "-A", "-o=name", &kinds.join(",")])? + &events)
    };
    let before = inventory()?;
    let _watch =
        start("kubectl", &["get", "pods", "-A", "--watch", "-o=name", "--field-selector=spec.nodeName=foreign"])?;
    rig.expect(&options, 0, "1 passed")?;

    let strays = fs::read_to_string(rig.path("kubectl.log"))?;
    ensure!(!strays.contains("pod/"), "pods were bound to the foreign node:\n{strays}");
    let node = kubectl(&["get", "node/foreign", "-o=jsonpath={.metadata.labels}{.metadata.annotations}"])?;
    ensure!(!node.contains("openshift.io") && !node.contains("worker"), "the foreign node was changed: {node}");
    let after = inventory()?;
    let differing =
        |one: &str, other: &str| one.lines().filter(|line| !other.contains(line)).collect::<Vec<_>>().join(" ");
    ensure!(after == before, "left behind: {}; removed: {}", differing(&after, &before), differing(&before, &after));
    println!("ok: a scenario passes on `kubeconfig` beside a foreign node, and the cluster is left as it was");
    Ok(())
}

/// With no node image, kind can only be seen to take the options and the configuration, and to clean up.
fn kind(rig: &Rig) -> Result<()> {
    let clusters = || output(Command::new(find_program("kind")?).args(["get", "clusters"]));
    let before = clusters()?;
    rig.expect(&["run", "--backend=kind", "--image", hollow_image()?, SCENARIO], 3, "docker run --name kubestage-")?;
    ensure!(clusters()? == before, "a kind cluster was left behind");
    println!("ok: kind takes the options and the configuration, up to starting its node");
    Ok(())
}

struct Rig<'a> {
    program: &'a Path,
    folder: tempfile::TempDir,
}

impl Rig<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.program);
        command.args(args).args(["--strict", "--timeout=15m"]).arg(workspace::root().join("scenarios/suite"));
        command
    }

    fn expect(&self, args: &[&str], code: i32, phrase: &str) -> Result<()> {
        let ended = self.command(args).output()?;
        let said = String::from_utf8_lossy(&ended.stdout) + String::from_utf8_lossy(&ended.stderr);
        let as_expected = ended.status.code() == Some(code) && said.contains(phrase);
        ensure!(as_expected, "expected exit code {code} and {phrase:?} from {args:?}, got {}:\n{said}", ended.status);
        Ok(())
    }
}
