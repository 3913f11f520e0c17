//! `cargo xtask backends`: runs scenarios on each real backend, and checks that nothing is left
//! behind.
//!
//! Each check starts the `kubestage` program as a user would, and judges its exit code and what it
//! printed. The checks run at the same time, each in a temporary folder of its own. The two long
//! ones have modules: `kubeconfig` for a cluster that is somebody else's, and `reuse` for a kind
//! cluster that several runs share.

mod kubeconfig;
mod reuse;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::command::{Background, eventually, find_program, free_port, output};
use crate::workspace;

const IMAGE: &str = "kubestage-control-plane:local";
const PROGRAMS: [&str; 4] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];
/// Short, with a webhook to call and a DaemonSet that tolerates every taint.
const SCENARIO: &str = "--filter=tuning/webhook-denials";
/// One node, with the installer, the Machine Config Operator and node-tuning all at work.
const DAY_0: &str = "--filter=day0/profile-on-sno/4.16";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Check {
    Binaries,
    Headlines,
    Container,
    Kubeconfig,
    Kind,
    KindReuse,
}

#[derive(clap::Args)]
pub struct Args {
    /// Which checks to make
    #[arg(default_values = ["binaries", "headlines", "container", "kubeconfig", "kind", "kind-reuse"])]
    checks: Vec<Check>,
}

pub fn run(args: &Args) -> Result<()> {
    let program = workspace::build("kubestage")?;
    let perform = |check: Check| {
        let rig = Rig {
            program: &program,
            folder: tempfile::tempdir()?,
        };
        let done = match check {
            Check::Binaries => binaries(&rig),
            Check::Headlines => headlines(&rig),
            Check::Container => container(&rig),
            Check::Kubeconfig => kubeconfig::check(&rig),
            Check::Kind => kind(&rig),
            Check::KindReuse => reuse::check(&rig),
        };
        done.with_context(|| format!("the {check:?} backend"))
    };
    let errors: Vec<String> = std::thread::scope(|scope| {
        let threads: Vec<_> = args
            .checks
            .iter()
            .map(|check| scope.spawn(|| perform(*check)))
            .collect();
        let results = threads
            .into_iter()
            .map(|thread| thread.join().expect("a check panicked"));
        results
            .filter_map(Result::err)
            .map(|error| format!("{error:#}"))
            .collect()
    });
    ensure!(errors.is_empty(), errors.join("\n\n"));
    Ok(())
}

/// `cargo xtask image`: builds an image for the `container` backend from the programs on PATH.
pub fn image() -> Result<()> {
    let context = tempfile::tempdir()?;
    for program in PROGRAMS {
        fs::copy(find_program(program)?, context.path().join(program))?;
    }
    let mut dockerfile = format!(
        "FROM scratch\nCOPY {} /bin/\nENV PATH=/bin\n",
        PROGRAMS.join(" ")
    );
    // The programs use no shared library, but a position-independent build still needs the dynamic
    // loader.
    let loaders = ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"];
    if let Some(loader) = loaders
        .into_iter()
        .find(|loader| Path::new(loader).exists())
    {
        fs::copy(loader, context.path().join("loader"))?;
        dockerfile += &format!("COPY loader {loader}\n");
    }
    fs::write(context.path().join("Dockerfile"), dockerfile)?;
    output(
        Command::new("docker")
            .args(["build", "--quiet", "--tag", IMAGE])
            .arg(context.path()),
    )?;
    println!("built {IMAGE}");
    Ok(())
}

/// Builds an image with no program in it.
fn empty_image() -> Result<&'static str> {
    const NAME: &str = "kubestage-hollow:local";
    let context = tempfile::tempdir()?;
    fs::write(
        context.path().join("Dockerfile"),
        "FROM scratch\nCOPY Dockerfile /\n",
    )?;
    output(
        Command::new("docker")
            .args(["build", "--quiet", "--tag", NAME])
            .arg(context.path()),
    )
    .map(|_| NAME)
}

fn binaries(rig: &Rig) -> Result<()> {
    rig.expect(
        &["compare", "--backend=binaries", DAY_0],
        0,
        "1 agree, 0 differ, 0 skipped",
    )?;
    println!("ok: an install with a profile passes on `binaries`, step by step as on the emulator");
    for program in ["kube-apiserver", "kube-scheduler"] {
        dies(rig, program)?;
    }
    println!("ok: a control plane is reached past a proxy, and one that dies is exit code 3");
    Ok(())
}

fn headlines(rig: &Rig) -> Result<()> {
    rig.expect(
        &[
            "compare",
            "--backend=binaries",
            "--tag=headline",
            "--jobs=4",
        ],
        0,
        "4 agree, 0 differ, 0 skipped",
    )?;
    println!("ok: the headline scenarios pass on `binaries`, step by step as on the emulator");
    Ok(())
}

/// Kills one of a run's control-plane programs. The run must notice, although its check would pass
/// if nothing changed any more.
fn dies(rig: &Rig, program: &str) -> Result<()> {
    let scenario = "cluster: {topology: none}\nsteps:\n- script: touch started\n- expect: {resource: ns/default, for: 100m}";
    let _ = fs::remove_file(rig.path("started"));
    let mut command = rig.own(scenario, &["--backend=binaries"])?;
    // Nothing listens there, so a request that went to the proxy would fail.
    command
        .env("HTTPS_PROXY", format!("http://127.0.0.1:{}", free_port()?))
        .env_remove("NO_PROXY")
        .env_remove("no_proxy");
    let mut run = Background::start(&mut command, &rig.path("dies.log"))?;
    eventually("the run to start", || {
        Ok(fs::metadata(rig.path("started"))?)
    })?;
    let workers = output(Command::new("pgrep").arg(format!("--parent={}", run.0.id())))?;
    let victim =
        output(Command::new("pgrep").args(["--exact", program, "--parent", workers.trim()]))?;
    kill_process(
        Pid::from_raw(victim.trim().parse()?).context("no such process")?,
        Signal::KILL,
    )?;
    let code = run.0.wait()?.code();
    let said = fs::read_to_string(rig.path("dies.log"))?;
    ensure!(
        code == Some(3) && said.contains(&format!("{program} ended")),
        "exit code {code:?} without {program}:\n{said}"
    );
    Ok(())
}

fn container(rig: &Rig) -> Result<()> {
    image()?;
    let containers = || {
        output(Command::new("docker").args([
            "ps",
            "--all",
            "--quiet",
            "--filter=label=io.kubestage.program",
        ]))
    };
    let before = containers()?;
    let options = ["run", "--backend=container", "--image", IMAGE, SCENARIO];
    rig.expect(&options, 0, "1 passed")?;
    ensure!(containers()? == before, "a run left containers behind");

    rig.expect(
        &[
            "run",
            "--backend=container",
            "--image",
            empty_image()?,
            SCENARIO,
        ],
        3,
        "cannot start etcd",
    )?;
    ensure!(
        containers()? == before,
        "a container that could not start was left behind"
    );

    let mut run = Background::start(&mut rig.command(&options), &rig.path("interrupted.log"))?;
    eventually("a container to start", || {
        ensure!(containers()? != before, "there is none");
        Ok(())
    })?;
    kill_process(Pid::from_child(&run.0), Signal::INT)?;
    ensure!(
        run.0.wait()?.code() == Some(130),
        "the run did not report its interruption"
    );
    ensure!(
        containers()? == before,
        "an interrupted run left containers behind"
    );
    println!(
        "ok: a scenario passes on `container`, and leaves nothing behind even when it breaks or is interrupted"
    );
    Ok(())
}

/// There is no node image here, so this checks only that kind accepts the options and the
/// configuration, and that the run cleans up.
fn kind(rig: &Rig) -> Result<()> {
    let clusters = || output(Command::new(find_program("kind")?).args(["get", "clusters"]));
    let before = clusters()?;
    rig.expect(
        &["run", "--backend=kind", "--image", empty_image()?, SCENARIO],
        3,
        "docker run --name kubestage-",
    )?;
    ensure!(clusters()? == before, "a kind cluster was left behind");
    println!("ok: kind takes the options and the configuration, up to starting its node");
    Ok(())
}

/// The `kubestage` program, and the temporary folder of one check.
struct Rig<'a> {
    program: &'a Path,
    folder: tempfile::TempDir,
}

impl Rig<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The command that runs on the bundled suite.
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.program);
        command
            .args(args)
            .args(["--strict", "--timeout=15m"])
            .arg(workspace::root().join("scenarios/suite"));
        command
    }

    /// The command that runs `scenario`, in place of the bundled ones.
    fn own(&self, scenario: &str, args: &[&str]) -> Result<Command> {
        fs::write(self.path("own.yaml"), scenario)?;
        let mut command = Command::new(self.program);
        command
            .current_dir(&self.folder)
            .args(["run", "own.yaml", "--timeout=15m"])
            .args(args);
        Ok(command)
    }

    fn expect(&self, args: &[&str], code: i32, phrase: &str) -> Result<()> {
        expect(&mut self.command(args), code, phrase).map(drop)
    }
}

/// Runs `command`, and gives what it printed if it ended as it should.
fn expect(command: &mut Command, code: i32, phrase: &str) -> Result<String> {
    let ended = command.output()?;
    let said = String::from_utf8_lossy(&ended.stdout) + String::from_utf8_lossy(&ended.stderr);
    let as_expected = ended.status.code() == Some(code) && said.contains(phrase);
    ensure!(
        as_expected,
        "expected exit code {code} and {phrase:?} from {command:?}, got {}:\n{said}",
        ended.status
    );
    Ok(said.into_owned())
}
