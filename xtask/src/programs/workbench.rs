//! A temporary folder from which `kubestage run` is started as a user who is not root.
//!
//! When root runs the task, the run goes to the user `nobody`, who may not be able to read the
//! checkout. So all that a run needs is first copied here.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::TempDir;

const NOBODY: u32 = 65_534;
const KUBESTAGE: &str = "bin/kubestage";

pub struct Workbench {
    folder: TempDir,
}

#[derive(Deserialize)]
struct Report {
    runs: Vec<Run>,
}

/// What `report.json` says of one run.
#[derive(Deserialize)]
pub struct Run {
    pub name: String,
    pub replayable: bool,
    pub failure: Option<Failure>,
    verdict: String,
    clock: String,
}

#[derive(Deserialize)]
pub struct Failure {
    pub cause: String,
    pub summary: String,
}

impl Run {
    pub fn passed(&self) -> Result<()> {
        ensure!(
            self.verdict == "passed",
            "the verdict of {} is `{}`",
            self.name,
            self.verdict
        );
        Ok(())
    }
}

impl Workbench {
    pub fn new(kubestage: &Path) -> Result<Self> {
        let bench = Self {
            folder: tempfile::tempdir()?,
        };
        create_open_folder(bench.folder.path())?;
        create_open_folder(&bench.folder.path().join("bin"))?;
        bench.add(kubestage, KUBESTAGE)?;
        Ok(bench)
    }

    /// Copies a file or a folder to `name`.
    pub fn add(&self, source: &Path, name: &str) -> Result<()> {
        let copied = source
            .canonicalize()
            .and_then(|source| copy(&source, &self.folder.path().join(name)));
        copied.with_context(|| format!("cannot copy {}", source.display()))
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> Result<()> {
        let file = self.folder.path().join(name);
        fs::write(&file, contents)?;
        Ok(fs::set_permissions(file, Permissions::from_mode(0o644))?)
    }

    /// Leaves the folder in place, with the reports in it, and says where it is.
    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }

    /// Runs scenarios with the output showing, and sees that they kept virtual time. The caller
    /// judges the verdicts.
    pub fn run(&self, arguments: &[&str]) -> Result<Vec<Run>> {
        let out = tempfile::Builder::new()
            .prefix("reports-")
            .tempdir_in(&self.folder)?
            .keep();
        let mut command = Command::new(self.folder.path().join(KUBESTAGE));
        command
            .current_dir(&self.folder)
            .env_clear()
            .env("PATH", "/usr/bin:/bin");
        command
            .args(["run", "--strict", "--out"])
            .arg(&out)
            .args(arguments);
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(&out, Some(NOBODY), Some(NOBODY))?;
            command.uid(NOBODY).gid(NOBODY);
        }
        let status = command.status().context("cannot start kubestage")?;
        // With 1 a scenario failed, and the report says which.
        ensure!(
            matches!(status.code(), Some(0 | 1)),
            "kubestage ended with {status}"
        );

        let file = out.join("report.json");
        ensure!(fs::metadata(&file)?.uid() != 0, "kubestage ran as root");
        let Report { runs } = serde_json::from_slice(&fs::read(file)?)?;
        for run in &runs {
            ensure!(
                run.clock == "virtual",
                "{} ran on the {} clock",
                run.name,
                run.clock
            );
        }
        Ok(runs)
    }
}

/// Copies a file, a link or a folder so that every user can read it, whatever the umask.
fn copy(source: &Path, target: &Path) -> std::io::Result<()> {
    let metadata = fs::symlink_metadata(source)?;
    if metadata.is_symlink() {
        return symlink(fs::read_link(source)?, target);
    }
    if metadata.is_dir() {
        create_open_folder(target)?;
        for entry in fs::read_dir(source)? {
            let entry = entry?;
            copy(&entry.path(), &target.join(entry.file_name()))?;
        }
        return Ok(());
    }
    fs::copy(source, target)?;
    let is_executable = metadata.mode() & 0o100 != 0;
    fs::set_permissions(
        target,
        Permissions::from_mode(if is_executable { 0o755 } else { 0o644 }),
    )
}

fn create_open_folder(folder: &Path) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o755))
}
