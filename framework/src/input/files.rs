//! Reads and lists files, from the disk or from the suite that is built into the program.
//!
//! Both sources look the same to the rest of `input`. Text comes back with Unix line ends and
//! without a byte order mark, whichever editor saved it, and a file that is too large is refused
//! before it is read.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, Read},
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{Diagnostic, Source};

const MAX_FILE_MIB: u64 = 4;

/// Files that are built into a program, by path.
pub(crate) type Bundle = BTreeMap<PathBuf, &'static [u8]>;

#[derive(Clone, Debug)]
pub(crate) enum Files {
    Disk,
    /// The disk, for a reader that goes on after a manifest with a mistake. The mistakes gather
    /// here.
    Lenient(Arc<Mutex<Vec<Diagnostic>>>),
    Bundled(Arc<Bundle>),
}

impl Files {
    /// Reads a file as text, whichever editor or shell saved it.
    pub(crate) fn read(&self, path: &Path) -> Result<Arc<Source>, Diagnostic> {
        let text = decode(&self.read_bytes(path)?).map_err(|cause| unreadable(path, cause))?;
        Ok(Arc::new(Source {
            path: path.to_owned(),
            text,
        }))
    }

    pub(super) fn read_bytes(&self, path: &Path) -> Result<Vec<u8>, Diagnostic> {
        match self {
            Self::Disk | Self::Lenient(_) => {
                read_bounded(path).map_err(|error| unreadable(path, error))
            }
            Self::Bundled(bundle) => bundle
                .get(&tidy(path))
                .map(|bytes| bytes.to_vec())
                .ok_or_else(|| unreadable(path, "no such file")),
        }
    }

    /// One path for all the ways to name a file.
    pub(super) fn identity(&self, path: &Path) -> PathBuf {
        match self {
            Self::Disk | Self::Lenient(_) => {
                path.canonicalize().unwrap_or_else(|_| path.to_owned())
            }
            Self::Bundled(_) => tidy(path),
        }
    }

    /// Keeps the mistake of `result` for later if this reader is lenient, and else gives it back.
    pub(super) fn tolerate(&self, result: Result<(), Diagnostic>) -> Result<(), Diagnostic> {
        let Self::Lenient(mistakes) = self else {
            return result;
        };
        mistakes.lock().extend(result.err());
        Ok(())
    }

    /// The mistakes that a lenient reader has kept.
    pub(crate) fn tolerated(&self) -> Vec<Diagnostic> {
        if let Self::Lenient(mistakes) = self {
            mistakes.lock().clone()
        } else {
            Vec::new()
        }
    }

    pub(crate) fn is_folder(&self, path: &Path) -> bool {
        match self {
            Self::Disk | Self::Lenient(_) => path.is_dir(),
            Self::Bundled(bundle) => {
                !self.is_file(path) && bundle.keys().any(|file| file.starts_with(tidy(path)))
            }
        }
    }

    pub(crate) fn is_file(&self, path: &Path) -> bool {
        match self {
            Self::Disk | Self::Lenient(_) => path.is_file(),
            Self::Bundled(bundle) => bundle.contains_key(&tidy(path)),
        }
    }

    /// The YAML and JSON files in and below a folder, in order of path. Hidden ones and build
    /// folders are left out.
    pub(crate) fn list(&self, folder: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
        let mut found = Vec::new();
        match self {
            Self::Disk | Self::Lenient(_) => walk(folder, &mut BTreeSet::new(), &mut found)
                .map_err(|error| unreadable(folder, error))?,
            Self::Bundled(bundle) => found.extend(
                bundle
                    .keys()
                    .filter(|file| file.starts_with(tidy(folder)))
                    .cloned(),
            ),
        }
        found.retain(|file| has_extension(file, &["yaml", "yml", "json"]));
        found.sort();
        Ok(found)
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("cannot read {}: {cause}", path.display()))
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|its| {
        extensions
            .iter()
            .any(|extension| its.eq_ignore_ascii_case(extension))
    })
}

fn walk(
    folder: &Path,
    visited: &mut BTreeSet<PathBuf>,
    found: &mut Vec<PathBuf>,
) -> io::Result<()> {
    // A symbolic link may lead back to a parent.
    if !visited.insert(folder.canonicalize()?) {
        return Ok(());
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if !path.is_dir() {
            found.push(path);
        } else if !path.join("CACHEDIR.TAG").exists() {
            walk(&path, visited, found)?;
        }
    }
    Ok(())
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let limit = MAX_FILE_MIB << 20;
    let mut bytes = Vec::new();
    fs::File::open(path)?
        .take(limit + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {MAX_FILE_MIB} MiB"
        )));
    }
    Ok(bytes)
}

#[derive(Debug, thiserror::Error)]
enum NotText {
    #[error("line {line} is not UTF-8; save the file as UTF-8")]
    Utf8 { line: usize },
    #[error("it is not valid UTF-16")]
    Utf16,
}

/// Reads UTF-8, or UTF-16 with a byte order mark as PowerShell writes it, with any kind of line
/// end.
fn decode(bytes: &[u8]) -> Result<String, NotText> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed && encoding != encoding_rs::UTF_8 {
        return Err(NotText::Utf16);
    }
    if is_malformed {
        let valid = &bytes[..encoding_rs::Encoding::utf8_valid_up_to(bytes)];
        return Err(NotText::Utf8 {
            line: valid.split(|byte| *byte == b'\n').count(),
        });
    }
    // Files that were joined together have a mark at the start of each part.
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace("\n\u{feff}", "\n"))
}

/// Resolves `.` and `..` without asking the disk.
fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = tidied.pop(),
            other => tidied.push(other),
        }
    }
    tidied
}
