//! `cargo xtask dist`: makes the files of a release for this machine's processor, and tries each as
//! a user would.
//!
//! `optimized` builds the program, `glibc` checks where it will start, and `notices` gathers the
//! licences for its archive. `action` and `image` then run the headline scenarios from the archive
//! and from the container image.
//!
//! The files go to `target/dist/vVERSION`, each with a `.sha256` beside it. So `target/dist` is
//! laid out as a repository's release downloads are, and the GitHub Action can install from it. The
//! release workflow runs this once for each processor.

mod action;
mod glibc;
mod image;
mod notices;
mod optimized;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::command::output;
use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// Also make the container image, with Docker
    #[arg(long)]
    image: bool,
    /// The image to build on, in place of the Dockerfile's
    #[arg(long, requires = "image")]
    base: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let notices = notices::text(&target)?;
    let program = optimized::build(&target)?;
    glibc::check(&program)?;

    let releases = workspace::root().join("target/dist");
    let release = releases.join(concat!("v", env!("CARGO_PKG_VERSION")));
    if releases.exists() {
        fs::remove_dir_all(&releases)?;
    }
    fs::create_dir_all(&release)?;

    let name = format!("kubestage-{target}");
    let staging = tempfile::tempdir()?;
    let contents = staging.path().join(&name);
    gather(&program, &contents)?;
    fs::write(contents.join("THIRD-PARTY-LICENSES"), notices)?;
    let archive = release.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--sort=name", "-czf"])
        .arg(&archive)
        .arg(&name);
    output(tar.current_dir(&staging))?;
    write_checksum(&archive)?;

    let schema = release.join("kubestage.schema.json");
    fs::write(&schema, output(Command::new(&program).arg("schema"))?)?;
    write_checksum(&schema)?;

    action::check(&releases)?;
    if args.image {
        let saved = release.join(format!("kubestage-image-{target}.tar.gz"));
        image::build(&contents, args.base.as_deref(), &saved)?;
        write_checksum(&saved)?;
        image::check(&saved)?;
    }
    println!("the release is in {}", release.display());
    Ok(())
}

/// Fills `folder` with what the archive holds: the program, its licence and its manual.
fn gather(program: &Path, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join("docs"))?;
    fs::copy(program, folder.join("kubestage"))?;
    for file in &workspace::tracked_files(&["LICENSE", "README.md", "docs"])? {
        fs::copy(workspace::root().join(file), folder.join(file))?;
    }
    Ok(())
}

/// Writes `FILE.sha256`, which `sha256sum --check` reads in the folder of both.
fn write_checksum(file: &Path) -> Result<()> {
    let mut checksum = Command::new("sha256sum");
    checksum
        .current_dir(file.parent().unwrap_or(file))
        .args(file.file_name());
    Ok(fs::write(
        file.with_added_extension("sha256"),
        output(&mut checksum)?,
    )?)
}
