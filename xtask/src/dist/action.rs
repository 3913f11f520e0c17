//! Tries the archive through the scripts of the GitHub Action, in a folder outside the checkout.
//!
//! GitHub's runner talks to an action through variables that name files. [`Runner`] sets those, and
//! reads the files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::TempDir;

use crate::command::output;
use crate::workspace;

/// What is escaped when a path becomes a URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_');
const FAILING: &str =
    "cluster: {topology: none}\nsteps:\n- expect: {resource: ns/absent, within: 1s}\n";

pub(super) fn check(releases: &Path) -> Result<()> {
    let runner = Runner {
        folder: tempfile::tempdir()?,
    };
    output(&mut runner.install(releases))?;
    output(&mut runner.run("", "--strict\n--tag=headline\n")?)?;
    workspace::expect_headlines_to_pass(&fs::read_to_string(runner.path("summary"))?)?;
    println!("ok: the Action installs the archive, and the headlines pass from it");

    // The name would break a script that lets the shell expand its inputs.
    fs::write(runner.path("a $(scenario).yaml"), FAILING)?;
    let failed = runner.run("a $(scenario).yaml\r\n", "")?.output()?;
    ensure!(
        failed.status.code() == Some(1),
        "a failing scenario ended the Action with {}",
        failed.status
    );
    let junit = fs::read_to_string(runner.path("reports/junit.xml"))?;
    ensure!(
        junit.contains("<failure"),
        "the Action's report has no failure"
    );
    println!("ok: a failing scenario fails the Action, and is in its report");

    refuses_another_archive(&runner, releases)
}

fn refuses_another_archive(runner: &Runner, releases: &Path) -> Result<()> {
    let copy = runner.path("releases");
    output(Command::new("cp").arg("-r").arg(releases).arg(&copy))?;
    // An archive that is longer by one zero still unpacks, so only its checksum can tell.
    output(Command::new("find").arg(&copy).args([
        "-name",
        "*.tar.gz",
        "-exec",
        "truncate",
        "--size=+1",
        "{}",
        "+",
    ]))?;
    let refused = runner.install(&copy).output()?;
    ensure!(
        !refused.status.success(),
        "the Action installed an archive that does not match its checksum"
    );
    println!("ok: the Action refuses an archive that does not match its checksum");
    Ok(())
}

/// A stand-in for GitHub's runner, for one job.
struct Runner {
    folder: TempDir,
}

impl Runner {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn step(&self, script: &str) -> Command {
        let mut command = Command::new(workspace::root().join(".github/action").join(script));
        command.current_dir(&self.folder);
        command.env("GITHUB_ACTION_PATH", workspace::root());
        command.env("GITHUB_PATH", self.path("path"));
        command.env("GITHUB_STEP_SUMMARY", self.path("summary"));
        command.env("RUNNER_TEMP", self.folder.path());
        command
    }

    fn install(&self, releases: &Path) -> Command {
        let mut command = self.step("install.sh");
        command.env(
            "RELEASES",
            format!(
                "file://{}",
                utf8_percent_encode(&releases.to_string_lossy(), ESCAPED)
            ),
        );
        command
    }

    fn run(&self, scenarios: &str, options: &str) -> Result<Command> {
        let installed = fs::read_to_string(self.path("path"))?;
        let mut command = self.step("run.sh");
        command.env(
            "PATH",
            format!("{}:{}", installed.trim(), std::env::var("PATH")?),
        );
        command
            .env("SCENARIOS", scenarios)
            .env("OPTIONS", options)
            .env("REPORTS", "reports");
        Ok(command)
    }
}
