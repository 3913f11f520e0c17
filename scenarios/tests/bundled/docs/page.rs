//! One page of the manual, followed as a reader would follow it, in a scratch folder.
//!
//! | A code block | Is |
//! |---|---|
//! | `yaml`, with `# NAME.yaml` as its first line | Saved. With `steps`, it is a scenario that must pass. |
//! | `sh` | Run, and must succeed |
//! | `console` | Run, and must print the lines that it shows. `...` stands for any text, and numbers may differ. |
//!
//! A test must [`take`](Page::take) any other block and check it by itself, or the page fails.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use regex::Regex;
use tempfile::TempDir;

use crate::{path_with_built_programs, pods::unless_refused};

pub struct Page {
    name: &'static str,
    folder: TempDir,
    /// The blocks that have not been checked yet.
    blocks: Vec<Block>,
}

struct Block {
    language: String,
    text: String,
}

impl Block {
    fn file_name(&self) -> Option<&str> {
        let first_line = self.text.lines().next()?;
        first_line
            .strip_prefix("# ")
            .filter(|name| name.ends_with(".yaml"))
    }
}

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

impl Page {
    /// Reads a page, and saves its files.
    pub fn open(name: &'static str) -> Self {
        let markdown = fs::read_to_string(checkout(name)).unwrap();
        let fenced = Regex::new(r"(?ms)^```(\w*)[^\n]*\n(.*?)^```").unwrap();
        let blocks = fenced.captures_iter(&markdown).map(|it| Block {
            language: it[1].into(),
            text: it[2].into(),
        });
        // A pod has a /tmp of its own, so its program must lie elsewhere.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let page = Self {
            name,
            folder,
            blocks: blocks.collect(),
        };
        for block in &page.blocks {
            if let Some(file) = block.file_name() {
                page.write(file, &block.text);
            }
        }
        page
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), contents).unwrap();
    }

    /// Writes a shell script that stands in for a program of the reader's.
    pub fn write_program(&self, file: &str, script: &str) {
        self.write(file, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.path(file), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Copies in the files that the page takes its reader to have, from a folder beside this file.
    pub fn copy_in(&self, folder: &str) {
        let source = checkout("scenarios/tests/bundled/docs")
            .join(folder)
            .join(".");
        assert!(
            Command::new("cp")
                .arg("-R")
                .arg(source)
                .arg(self.folder.path())
                .status()
                .unwrap()
                .success()
        );
    }

    /// Takes out the block that starts with `start`, for the caller to check.
    #[track_caller]
    pub fn take(&mut self, start: &str) -> String {
        let Some(index) = self
            .blocks
            .iter()
            .position(|block| block.text.starts_with(start))
        else {
            panic!("{} has no block that starts with `{start}`", self.name);
        };
        self.blocks.remove(index).text
    }

    /// Takes out the Rust blocks, which rustdoc runs.
    pub fn leave_rust_to_rustdoc(&mut self) {
        self.blocks.retain(|block| block.language != "rust");
    }

    /// Checks every block that has not been taken, in the page's order.
    pub fn follow(&self) {
        for block in &self.blocks {
            match (block.language.as_str(), block.file_name()) {
                ("yaml", Some(file)) if block.text.contains("\nsteps:") => {
                    self.succeeds(&format!("kubestage run {file} --strict"));
                }
                ("yaml", Some(file)) => {
                    let folder_or_file = file.trim_end_matches("/kustomization.yaml");
                    let mut others = self.blocks.iter().filter(|other| other.text != block.text);
                    let is_used = others.any(|other| other.text.contains(folder_or_file));
                    assert!(is_used, "{}: no example uses {file}", self.name);
                }
                ("sh", _) => self.succeeds(&block.text),
                ("console", _) => self.prints(&block.text),
                _ => panic!("{}: no test runs this block:\n{}", self.name, block.text),
            }
        }
    }

    #[track_caller]
    pub fn succeeds(&self, script: &str) {
        if let Some((code, printed)) = self.shell(script) {
            assert_eq!(code, Some(0), "{}: {script}\n{printed}", self.name);
        }
    }

    /// Runs the `$ command` on the first line, and looks for the other lines in its output.
    pub fn prints(&self, session: &str) {
        let (command, shown) = session.split_once('\n').unwrap();
        let Some((_, printed)) = self.shell(command.strip_prefix("$ ").unwrap()) else {
            return;
        };
        for line in shown.lines() {
            let is_printed = pattern_of(line).is_match(&printed);
            assert!(is_printed, "{}: `{line}` is not in:\n{printed}", self.name);
        }
    }

    /// Gives the exit code and the output, or nothing if this machine cannot isolate pods.
    fn shell(&self, script: &str) -> Option<(Option<i32>, String)> {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new("sh");
        command
            .args(["-ec", script])
            .current_dir(&self.folder)
            .process_group(0);
        command
            .stdout(log.as_file().try_clone().unwrap())
            .stderr(log.as_file().try_clone().unwrap());
        // kubectl must never find the cluster of whoever runs the tests.
        command
            .env("PATH", path_with_built_programs())
            .env("KUBECONFIG", self.path("kubeconfig"))
            .env_remove("KUBESTAGE_SUITE");
        let mut shell = command.spawn().unwrap();
        let status = shell.wait().unwrap();
        // Stop what the script has left in the background. With nothing left, `kill` fails.
        Command::new("sh")
            .args(["-c", &format!("kill -TERM -{}", shell.id())])
            .output()
            .unwrap();
        unless_refused((status.code(), fs::read_to_string(log.path()).unwrap()))
    }
}

/// The pattern for a line that a page shows. Any change to the fakes would move the times in it, so
/// numbers and the spaces that align them may differ.
fn pattern_of(line: &str) -> Regex {
    let number = Regex::new(r"\b(\d+(\\\.\d+)?[hms]?)+\b").unwrap();
    let parts: Vec<String> = line.split_whitespace().map(regex::escape).collect();
    let pattern = parts
        .join(r"\s+")
        .replace(r"\s+\.\.\.\s+", "(?s:.*)")
        .replace(r"\.\.\.", ".*");
    Regex::new(&number.replace_all(&pattern, "[0-9.hms]+")).unwrap()
}
