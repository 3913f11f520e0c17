//! Gathers the licences of the crates in the program, most of which ask that their text go with
//! every copy.
//!
//! `cargo tree` says which crates are linked, and `cargo metadata` where their sources are. The
//! licence files are found there by their names.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use walkdir::WalkDir;

use crate::command::output;
use crate::workspace;

const STARTS_OF_FILE_NAMES: [&str; 4] = ["LICENSE", "LICENCE", "COPYING", "NOTICE"];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Crate>,
}

#[derive(Deserialize)]
struct Crate {
    name: String,
    version: String,
    license: Option<String>,
    manifest_path: PathBuf,
}

impl Crate {
    /// The crate as `cargo tree` prints one from the registry. After a crate of the workspace it
    /// also prints the path, so those never match.
    fn label(&self) -> String {
        format!("{} v{}", self.name, self.version)
    }
}

/// A list of the crates with their licences' names, and then each text once, under the crates that
/// have it.
pub(super) fn text(target: &str) -> Result<String> {
    let mut notices = "kubestage contains these crates.\n\n".to_owned();
    let mut crates_by_text = BTreeMap::<String, Vec<String>>::new();
    for linked in linked_crates(target)? {
        writeln!(
            notices,
            "{}: {}",
            linked.label(),
            linked.license.as_deref().unwrap_or("see its text")
        )?;
        for file in licence_files(
            linked
                .manifest_path
                .parent()
                .context("a manifest is in a folder")?,
        )? {
            let text = fs::read_to_string(&file)
                .with_context(|| format!("cannot read {}", file.display()))?;
            crates_by_text.entry(text).or_default().push(linked.label());
        }
    }
    for (text, crates) in crates_by_text {
        write!(notices, "\n==== {}\n\n{text}", crates.join(", "))?;
    }
    Ok(notices)
}

fn linked_crates(target: &str) -> Result<Vec<Crate>> {
    let mut tree = workspace::cargo();
    tree.args([
        "tree",
        "--locked",
        "--package=kubestage-scenarios",
        "--target",
        target,
    ]);
    let tree = output(tree.args(["--edges=normal,no-proc-macro", "--prefix=none"]))?;

    let metadata = [
        "metadata",
        "--locked",
        "--format-version=1",
        "--filter-platform",
        target,
    ];
    let Metadata { mut packages } =
        serde_json::from_str(&output(workspace::cargo().args(metadata))?)?;
    packages.retain(|package| tree.lines().any(|line| line == package.label()));
    Ok(packages)
}

/// Looks in the folders below too, where a crate such as ring keeps the licences of the C code that
/// it bundles.
fn licence_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        let is_named_so = STARTS_OF_FILE_NAMES
            .iter()
            .any(|start| name.starts_with(start));
        let is_source = name.ends_with(".RS");
        if entry.file_type().is_file() && is_named_so && !is_source {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_notices_have_what_the_program_links_and_not_what_only_builds_or_tests_it() {
        let notices =
            super::text(&format!("{}-unknown-linux-gnu", std::env::consts::ARCH)).unwrap();
        let lists = |name: &str| {
            notices
                .lines()
                .any(|line| line.starts_with(&format!("{name} v")))
        };
        assert!(lists("tokio") && lists("ring"));
        assert!(!lists("serde_derive") && !lists("proptest") && !lists("kubestage-apiserver"));
        assert!(notices.contains("Tokio Contributors"));
    }
}
