//! Builds the program of a release, with profile-guided optimization.
//!
//! A first build counts how often each of its branches is taken, and runs the bundled suite. The
//! second build reads the counts, and makes the busy code fast and the rest small. That is too slow
//! for `cargo install`, but a release is built only once.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::command::output;
use crate::workspace;

/// Says where the program is. `target` is this machine's, such as `x86_64-unknown-linux-gnu`.
pub fn build(target: &str) -> Result<PathBuf> {
    let llvm_profdata = find_llvm_profdata()?;
    let counts_of_runs = tempfile::tempdir()?;
    let counting_program = build_with_flag(target, "-Cprofile-generate")?;

    let mut suite = Command::new(counting_program);
    // With `%m`, all the runs' processes add to one file.
    suite.env(
        "LLVM_PROFILE_FILE",
        counts_of_runs.path().join("%m.profraw"),
    );
    output(suite.args(["run", "--strict"]).current_dir(&counts_of_runs))?;

    let merged = tempfile::tempdir()?;
    let counts = merged.path().join("kubestage.profdata");
    output(
        Command::new(llvm_profdata)
            .args(["merge", "--output"])
            .arg(&counts)
            .arg(counts_of_runs.path()),
    )?;
    build_with_flag(target, &format!("-Cprofile-use={}", counts.display()))
}

fn build_with_flag(target: &str, rustc_flag: &str) -> Result<PathBuf> {
    let mut cargo = workspace::cargo();
    cargo.env("CARGO_ENCODED_RUSTFLAGS", rustc_flag);
    // With a named target, the flag is kept from build scripts and macros.
    let options = [
        "--package=kubestage-scenarios",
        "--profile=prebuilt",
        "--locked",
        "--target",
        target,
    ];
    workspace::build_with(cargo, "kubestage", &options)
}

/// Only the one that comes with the compiler is sure to write the format that the compiler reads.
fn find_llvm_profdata() -> Result<PathBuf> {
    let libraries = output(Command::new("rustc").args(["--print", "target-libdir"]))?;
    let program = Path::new(libraries.trim())
        .with_file_name("bin")
        .join("llvm-profdata");
    ensure!(
        program.exists(),
        "{} is missing; `rustup component add llvm-tools` installs it",
        program.display()
    );
    Ok(program)
}
