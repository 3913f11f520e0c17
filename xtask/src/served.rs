//! A running `kubestage serve`, and clients pointed at it.
//!
//! The server writes its kubeconfig and its log into a temporary folder, and is ready once the
//! kubeconfig exists. Clients get that folder as their home, so they neither read nor change the
//! developer's own settings.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::command::{Background, eventually, output};

pub struct Served {
    server: Background,
    pub folder: TempDir,
}

impl Served {
    pub fn start(program: &Path, options: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let kubeconfig = folder.path().join("kubeconfig");
        let log = folder.path().join("serve.log");
        let server = Background::start(
            Command::new(program)
                .args(["serve", "--kubeconfig"])
                .arg(&kubeconfig)
                .args(options),
            &log,
        )?;
        eventually("the kubeconfig", || {
            fs::metadata(&kubeconfig).with_context(|| fs::read_to_string(&log).unwrap_or_default())
        })?;
        Ok(Self { server, folder })
    }

    pub fn pid(&self) -> u32 {
        self.server.0.id()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// A client that runs in the server's folder, and keeps its caches there.
    pub fn client(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.folder)
            .env("HOME", self.folder.path())
            .arg("--kubeconfig=kubeconfig")
            .args(args);
        command
    }

    /// Runs a client until it prints `expected`.
    pub fn await_client(&self, program: &str, args: &[&str], expected: &str) -> Result<()> {
        eventually(
            &format!("`{program} {}` to print {expected:?}", args.join(" ")),
            || {
                let shown = output(&mut self.client(program, args))?;
                ensure!(shown.contains(expected), "it printed:\n{shown}");
                Ok(())
            },
        )
    }
}
