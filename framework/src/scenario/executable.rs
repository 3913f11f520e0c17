//! The programs and image archives that a scenario names: where they are, and whether this machine
//! can run them.
//!
//! Each is checked before the first run, by the rules that the kernel would apply. A missing
//! interpreter or a program for another processor then gives one clear error, and not a crash loop
//! in every run.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use crate::input::{Diagnostic, Node};

/// How an ELF file starts, and where it says which processor it is for.
const ELF: &[u8] = b"\x7fELF";
const ELF_MACHINE: std::ops::Range<usize> = 18..20;

/// A program or an archive.
#[derive(Clone, Debug)]
pub(crate) struct Executable {
    /// As it is written.
    name: String,
    node: Node,
    is_archive: bool,
    /// Absolute, unless it is a name that is not on the `PATH`.
    pub(crate) path: PathBuf,
}

#[derive(Debug, thiserror::Error)]
enum Unrunnable {
    #[error("it is not on the PATH")]
    NotOnPath,
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it is not a file")]
    NotAFile,
    #[error("it is not marked as executable")]
    NotExecutable,
    #[error("its interpreter {0:?} does not exist")]
    NoInterpreter(String),
    #[error("it is built for another processor than {}", std::env::consts::ARCH)]
    OtherProcessor,
    #[error("it is neither a Linux program nor a script that starts with #!")]
    UnknownFormat,
}

/// The absolute folder of the file that `node` stands in.
pub(super) fn folder_of(node: &Node) -> PathBuf {
    let file = &node.place.source.path;
    std::path::absolute(file)
        .ok()
        .and_then(|file| Some(file.parent()?.to_owned()))
        .unwrap_or_default()
}

impl Executable {
    /// As a shell finds it: a name with a slash is a path from `directory`, and any other is on the
    /// `PATH`.
    pub(super) fn program(name: &str, node: &Node, directory: &Path) -> Self {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let on_path = || {
            std::env::split_paths(&folders)
                .map(|folder| folder.join(name))
                .find(|path| path.is_file())
        };
        let path = if name.contains('/') {
            Some(directory.join(name))
        } else {
            on_path()
        };
        let path = path
            .and_then(|path| std::path::absolute(path).ok())
            .unwrap_or_else(|| name.into());
        Self {
            name: name.to_owned(),
            node: node.clone(),
            is_archive: false,
            path,
        }
    }

    pub(super) fn archive(name: &Path, node: &Node, directory: &Path) -> Self {
        Self {
            name: name.display().to_string(),
            node: node.clone(),
            is_archive: true,
            path: directory.join(name),
        }
    }

    /// Refuses what would fail at every start. An archive is unpacked, and thrown away.
    pub(crate) fn check(&self) -> Result<(), Diagnostic> {
        let name = &self.name;
        if self.is_archive {
            let broken = |cause: &dyn std::fmt::Display| {
                self.node.error(format!("cannot use `{name}`: {cause}"))
            };
            let folder = tempfile::tempdir().map_err(|error| broken(&error))?;
            let unpacked =
                kubestage_process::Image::unpack(&self.path, &folder.path().join("root"));
            return unpacked.map(drop).map_err(|error| broken(&error));
        }
        check_program(&self.path).map_err(|cause| {
            let error = self.node.error(format!("cannot start `{name}`: {cause}"));
            match cause {
                Unrunnable::NotOnPath => {
                    error.help(format!("for a file beside the scenario, write `./{name}`"))
                }
                Unrunnable::NoInterpreter(path) if path.ends_with('\r') => {
                    error.help("save it with Unix line ends")
                }
                _ => error,
            }
        })
    }
}

fn check_program(path: &Path) -> Result<(), Unrunnable> {
    if path.is_relative() {
        return Err(Unrunnable::NotOnPath);
    }
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(Unrunnable::NotAFile);
    }
    if metadata.permissions().mode() & 0o111 == 0 {
        return Err(Unrunnable::NotExecutable);
    }
    let start = start_of(path)?;
    if let Some(line) = start.strip_prefix(b"#!") {
        let line = String::from_utf8_lossy(line);
        let interpreter = line
            .trim_start_matches([' ', '\t'])
            .split([' ', '\t', '\n'])
            .next()
            .unwrap_or_default();
        return if Path::new(interpreter).is_file() {
            Ok(())
        } else {
            Err(Unrunnable::NoInterpreter(interpreter.into()))
        };
    }
    // Compare with this very program, whose format the machine is sure to run.
    let own = start_of(&std::env::current_exe()?)?;
    match (start.starts_with(ELF), own.starts_with(ELF)) {
        (true, true) if start.get(ELF_MACHINE) != own.get(ELF_MACHINE) => {
            Err(Unrunnable::OtherProcessor)
        }
        (false, true) => Err(Unrunnable::UnknownFormat),
        _ => Ok(()),
    }
}

/// As much as the kernel reads to tell what a file is.
fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(256).read_to_end(&mut start)?;
    Ok(start)
}
