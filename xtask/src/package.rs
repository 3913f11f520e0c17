//! `cargo xtask package`: uses the project as its users do, from outside the checkout.
//!
//! The workspace's lock file and features can hide what a user's build would run into. So two
//! checks compile the libraries with other versions of their dependencies. Two more install the
//! program into a temporary folder, and run a new scenario and the headlines with it.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use crate::command::output;
use crate::workspace;

const LIBRARIES: [&str; 10] = [
    "kubestage-sim",
    "kubestage-process",
    "kubestage-apiserver",
    "kubestage-node-types",
    "kubestage-dump",
    "kubestage-openshift",
    "kubestage-kubernetes",
    "kubestage-cluster",
    "kubestage",
    "kubestage-node-tuning",
];
const PROGRAM: &str = "kubestage-scenarios";
/// The oldest and the newest that k8s-openapi offers.
const KUBERNETES_VERSIONS: [&str; 2] = ["1.33", "1.37"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Check {
    /// The libraries compile with whichever k8s-openapi version a user has chosen
    Versions,
    /// The libraries compile with the lowest version of each dependency that they ask for
    Lowest,
    /// `cargo install --git` of the last commit
    Git,
    /// `cargo install` of what `cargo package` makes
    Crates,
}

#[derive(clap::Args)]
pub struct Args {
    /// By default, all
    checks: Vec<Check>,
}

pub fn run(args: &Args) -> Result<()> {
    let wanted = |check| args.checks.is_empty() || args.checks.contains(&check);
    if wanted(Check::Versions) {
        KUBERNETES_VERSIONS
            .into_iter()
            .try_for_each(check_version)?;
    }
    if wanted(Check::Lowest) {
        check_lowest()?;
    }
    if wanted(Check::Git) {
        let commit = output(
            Command::new("git")
                .current_dir(workspace::root())
                .args(["rev-parse", "HEAD"]),
        )?;
        let url = format!("file://{}", workspace::root().display());
        install_and_use(&[
            "--locked".into(),
            format!("--git={url}"),
            format!("--rev={}", commit.trim()),
            PROGRAM.into(),
        ])?;
    }
    if wanted(Check::Crates) {
        let folder = tempfile::tempdir()?;
        install_and_use(&unpack(folder.path())?)?;
    }
    Ok(())
}

/// Compiles the libraries for one version of Kubernetes. The programs are left out, as they choose
/// their own.
fn check_version(version: &str) -> Result<()> {
    let mut check = workspace::cargo();
    check.args([
        "check",
        "--workspace",
        "--exclude=xtask",
        "--exclude=kubestage-node-tuning",
        "--exclude",
        PROGRAM,
    ]);
    workspace::succeed(check.env("K8S_OPENAPI_ENABLED_VERSION", version))
}

/// Works on a copy of the libraries alone, since the tests and the programs would raise the
/// versions.
fn check_lowest() -> Result<()> {
    let copy = tempfile::tempdir()?;
    let members = Regex::new(r"(?m)^members = .*$")?;
    // The profiles name packages that only the tests and the programs have.
    let not_for_users = Regex::new(r"(?ms)^\[dev-dependencies\].*?\n\n|^\[profile.*")?;
    for file in &workspace::tracked_files(&["Cargo.toml", "emulator", "framework"])? {
        let from = workspace::root().join(file);
        let to = copy.path().join(file);
        fs::create_dir_all(to.parent().unwrap_or(copy.path()))?;
        if file.ends_with("Cargo.toml") {
            let manifest = fs::read_to_string(from)?;
            let manifest = members.replace(&manifest, r#"members = ["emulator/*", "framework"]"#);
            fs::write(to, &*not_for_users.replace_all(&manifest, ""))?;
        } else {
            fs::copy(from, to)?;
        }
    }
    let mut resolve = workspace::cargo();
    resolve.args(["generate-lockfile", "-Zdirect-minimal-versions"]);
    // The flag is not stable yet.
    workspace::succeed(resolve.current_dir(&copy).env("RUSTC_BOOTSTRAP", "1"))?;
    let mut check = workspace::cargo();
    check.args([
        "check",
        "--workspace",
        "--features=kubestage/latest",
        "--keep-going",
        "--target-dir",
    ]);
    workspace::succeed(
        check
            .arg(workspace::root().join("target"))
            .current_dir(&copy),
    )
}

/// Packages every crate and unpacks it in `folder`. Gives the arguments that install the program
/// from there alone.
fn unpack(folder: &Path) -> Result<Vec<String>> {
    let mut package = workspace::cargo();
    package.args([
        "package",
        "--workspace",
        "--exclude=xtask",
        "--no-verify",
        "--allow-dirty",
        "--target-dir",
    ]);
    workspace::succeed(package.arg(folder))?;
    let unpacked = |name: &str| -> Result<String> {
        let name = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        output(
            Command::new("tar")
                .current_dir(folder)
                .arg("-xzf")
                .arg(format!("package/{name}.crate")),
        )?;
        for file in ["README.md", "LICENSE"] {
            let packed = fs::read(folder.join(&name).join(file))
                .with_context(|| format!("{name} has no {file}"))?;
            ensure!(
                packed == fs::read(workspace::root().join(file))?,
                "{name} has another {file} than the workspace"
            );
        }
        Ok(folder.join(name).display().to_string())
    };
    let program = unpacked(PROGRAM)?;
    let mut patches = Vec::new();
    for library in LIBRARIES {
        patches.push(format!(
            "--config=patch.crates-io.{library}.path={:?}",
            unpacked(library)?
        ));
    }
    // The package's lock file expects its siblings in the registry. The workspace's has them as
    // paths, as here.
    fs::copy(
        workspace::root().join("Cargo.lock"),
        Path::new(&program).join("Cargo.lock"),
    )?;
    // This drops from the lock file what the program does not need, which `--locked` would refuse
    // to do.
    output(
        workspace::cargo()
            .current_dir(&program)
            .args(["metadata", "--format-version=1"])
            .args(&patches),
    )?;
    let mut arguments = vec![format!("--path={program}"), "--locked".into()];
    arguments.extend(patches);
    Ok(arguments)
}

fn install_and_use(source: &[String]) -> Result<()> {
    let home = tempfile::tempdir()?;
    let mut install = workspace::cargo();
    install
        .args(["install", "--debug", "--target-dir=target", "--root"])
        .arg(home.path())
        .args(source);
    // These are the settings of the workspace's dev profile, so that its build of the dependencies
    // can be reused.
    let profile = [
        "debug=false",
        "package.\"*\".opt-level=1",
        "package.\"*\".codegen-units=16",
        "package.\"*\".debug-assertions=false",
    ];
    install.args(
        LIBRARIES.map(|library| format!("--config=profile.dev.package.{library}.opt-level=0")),
    );
    workspace::succeed(
        install.args(profile.map(|setting| format!("--config=profile.dev.{setting}"))),
    )?;
    let kubestage = |arguments: &[&str]| {
        output(
            Command::new(home.path().join("bin/kubestage"))
                .current_dir(&home)
                .args(arguments),
        )
    };
    kubestage(&["new", "first"])?;
    ensure!(
        kubestage(&["run", "first.yaml", "--strict"])?.contains("1 passed"),
        "the first scenario did not run"
    );
    workspace::expect_headlines_to_pass(&kubestage(&["run", "--strict", "--tag=headline"])?)?;
    println!("the installed program passes its first scenario and the headlines");
    Ok(())
}
