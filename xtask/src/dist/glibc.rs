//! Checks that a program starts on the oldest distributions that a release promises.
//!
//! The linker binds each call to the newest version of it that the build machine's glibc has, and
//! the loader refuses a program that asks for a version which it lacks. `readelf` lists the
//! versions that a program asks for.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command::output;

/// RHEL 9 has glibc 2.34, and Ubuntu 22.04 has 2.35.
const NEWEST_MINOR: u32 = 34;

pub(super) fn check(program: &Path) -> Result<()> {
    let versions = output(
        Command::new("readelf")
            .args(["--version-info", "--wide"])
            .arg(program),
    )?;
    let needed = newest_minor(&versions).context("readelf lists no version of glibc")?;
    ensure!(
        needed <= NEWEST_MINOR,
        "the program needs glibc 2.{needed}, and RHEL 9 has 2.{NEWEST_MINOR}; build it on Ubuntu 22.04 or Debian 12"
    );
    println!("ok: the program needs glibc 2.{needed}");
    Ok(())
}

/// The highest N of all `GLIBC_2.N` in the text.
fn newest_minor(versions: &str) -> Option<u32> {
    let minor = |rest: &str| {
        rest.split(|it: char| !it.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    versions.split("GLIBC_2.").skip(1).filter_map(minor).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_of_glibc_are_compared_as_numbers_and_others_are_ignored() {
        let versions = "Name: GLIBC_2.9  Flags: none\nName: GLIBC_2.39  Flags: WEAK\n3 (GLIBC_2.2.5)\nName: GCC_4.2.0";
        assert_eq!(newest_minor(versions), Some(39));
        assert_eq!(newest_minor("Name: GCC_4.2.0"), None);
    }
}
