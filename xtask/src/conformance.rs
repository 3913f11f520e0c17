//! `cargo xtask conformance`: plays or records the API server's cases, against a server on a
//! socket.
//!
//! A case is a list of requests with the answers that a real kube-apiserver gave. This module only
//! starts the servers. The cases are played by the test in `emulator/apiserver/tests`, so that the
//! same code records a real server's answers and judges the emulator's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::command::output;
use crate::control_plane::ControlPlane;
use crate::served::Served;
use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// Names of files in emulator/apiserver/cases [default: all]
    files: Vec<String>,
    /// Rewrite what the cases expect with what the real server answers.
    #[arg(long)]
    record: bool,
    /// Use `kubestage serve`, with --api-only and then with --topology none.
    #[arg(long, conflicts_with = "record")]
    served: bool,
}

/// How the real server is set up for a file of cases.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Setup {
    /// Alone, and without the ServiceAccount admission plugin.
    Alone,
    /// With that plugin and kube-controller-manager.
    WithControllers,
    /// The watch cache streams lists only on etcd 3.4.31, 3.5.13 or later, and conda-forge stops at
    /// 3.4.16.
    WithoutWatchCache,
}

impl Setup {
    fn of(file: &str) -> Self {
        match file {
            "service-accounts" | "controllers" | "policy-type-checks" => Self::WithControllers,
            "watch-list" => Self::WithoutWatchCache,
            _ => Self::Alone,
        }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let files = if args.files.is_empty() {
        all_files()?
    } else {
        args.files.clone()
    };
    if args.served {
        let program = workspace::build("kubestage")?;
        for (option, has_controllers) in [("--api-only", false), ("--topology=none", true)] {
            println!("kubestage serve {option}");
            play(
                &Served::start(&program, &[option])?.kubeconfig(),
                &files,
                "emulator",
                has_controllers,
            )?;
        }
        let score = Score::of(&files)?;
        println!(
            "the emulator agrees in {} of {} cases; the rest are known differences",
            score.agreeing, score.cases
        );
        return Ok(());
    }
    let mode = if args.record { "record" } else { "real" };
    for setup in [
        Setup::Alone,
        Setup::WithControllers,
        Setup::WithoutWatchCache,
    ] {
        let files: Vec<_> = files
            .iter()
            .filter(|file| Setup::of(file) == setup)
            .cloned()
            .collect();
        if files.is_empty() {
            continue;
        }
        println!("kube-apiserver: {setup:?}");
        let plane = match setup {
            Setup::Alone => ControlPlane::start()?,
            Setup::WithControllers => ControlPlane::start_with(&[])?,
            Setup::WithoutWatchCache => ControlPlane::start_with(&["--watch-cache=false"])?,
        };
        let has_controllers = setup == Setup::WithControllers;
        let _controllers = if has_controllers {
            Some(plane.start_controllers()?)
        } else {
            None
        };
        play(&plane.kubeconfig(), &files, mode, has_controllers)?;
    }
    Ok(())
}

fn folder() -> PathBuf {
    workspace::root().join("emulator/apiserver/cases")
}

fn all_files() -> Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder())? {
        files.extend(
            entry?
                .file_name()
                .to_str()
                .and_then(|name| name.strip_suffix(".json"))
                .map(str::to_owned),
        );
    }
    Ok(files)
}

/// Runs the test that plays the cases. It learns of the server and the mode through its
/// environment.
fn play(kubeconfig: &Path, files: &[String], mode: &str, has_controllers: bool) -> Result<()> {
    let mut view = Command::new("kubectl");
    view.arg("--kubeconfig").arg(kubeconfig).args([
        "config",
        "view",
        "--raw",
        "--flatten",
        "--output=json",
    ]);
    let mut test = workspace::cargo();
    test.args(["test", "--quiet", "--workspace", "--test=apiserver", "--"]);
    test.args(["--nocapture", "the_server_answers_as_kube_apiserver_did"]);
    test.env("KUBESTAGE_CONFORMANCE_SERVER", output(&mut view)?);
    test.env("KUBESTAGE_CONFORMANCE_FILES", files.join(","));
    test.env("KUBESTAGE_CONFORMANCE_MODE", mode);
    if has_controllers {
        test.env("KUBESTAGE_CONFORMANCE_CONTROLLERS", "1");
    }
    ensure!(
        test.status()?.success(),
        "the server and the cases disagree"
    );
    Ok(())
}

/// A case agrees if none of its steps is marked as a known difference.
struct Score {
    cases: usize,
    agreeing: usize,
}

impl Score {
    fn of(files: &[String]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Case {
            steps: Vec<Step>,
        }
        #[derive(Deserialize)]
        struct Step {
            differs: Option<IgnoredAny>,
        }
        let mut cases = Vec::new();
        for file in files {
            let path = folder().join(file).with_extension("json");
            let text =
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            cases.extend(serde_json::from_slice::<Vec<Case>>(&text)?);
        }
        let agreeing = cases
            .iter()
            .filter(|case| case.steps.iter().all(|step| step.differs.is_none()))
            .count();
        Ok(Self {
            cases: cases.len(),
            agreeing,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pages that publish the score.
    const PAGES: [&str; 2] = ["README.md", "docs/fidelity.md"];

    #[test]
    fn the_published_score_is_that_of_the_cases() {
        let score = Score::of(&all_files().unwrap()).unwrap();
        let figure = format!("{} of {}", score.agreeing, score.cases);
        for page in PAGES {
            let text = fs::read_to_string(workspace::root().join(page)).unwrap();
            assert!(text.contains(&figure), "{page} should say {figure}");
        }
    }
}
