//! Goes through the files of a folder, a tar or a zip, and reads those that may hold objects.
//!
//! Files are chosen by name, so a log is never opened. An archive is known by its first bytes, as
//! downloads often lose their endings. A member's name is only ever shown, and never used as a
//! path.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use lzma_rust2::XzReader;
use walkdir::WalkDir;
use zip::ZipArchive;

use crate::{Error, limits};

const GZIP: &[u8] = b"\x1f\x8b";
const XZ: &[u8] = b"\xfd7zXZ\0";
const ZIP: &[u8] = b"PK\x03\x04";
/// A tar is made of blocks of this size.
const TAR_BLOCK: u64 = 512;
/// The first block of a tar has this magic number at this offset.
const TAR_MAGIC: &[u8] = b"ustar";
const TAR_MAGIC_OFFSET: usize = 257;
/// Four times what `xz -9` needs.
const XZ_MEMORY_KIB: u32 = 256 << 10;

/// One file of the dump.
pub(crate) struct Member {
    /// From the top of the folder or the archive.
    pub name: String,
    pub bytes: io::Result<Vec<u8>>,
}

/// The node whose `nodes/NAME/sysinfo.tgz` this is.
pub(crate) fn node_of_sysinfo(name: &str) -> Option<&str> {
    name.strip_suffix("/sysinfo.tgz")?.rsplit('/').next()
}

fn is_wanted(name: &str) -> bool {
    let file = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
    let may_hold_objects = [".yaml", ".yml", ".json"]
        .iter()
        .any(|ending| file.ends_with(ending));
    // macOS puts a file of attributes beside each file that it archives.
    !file.starts_with("._") && (may_hold_objects || node_of_sysinfo(name).is_some())
}

/// Calls `take` with each file that is wanted. A file that `path` itself names is wanted whatever
/// its name is.
pub(crate) fn read(path: &Path, take: &mut dyn FnMut(Member)) -> Result<(), Error> {
    let mut walk = Walk {
        take,
        bytes_read: 0,
    };
    if path.is_dir() {
        return walk.folder(path);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut file = BufReader::new(File::open(path).map_err(Error::Unreadable)?);
    match file.fill_buf().map_err(Error::Unreadable)? {
        start if start.starts_with(ZIP) => walk.zip(file),
        start if start.starts_with(GZIP) => walk.stream(&name, &mut MultiGzDecoder::new(file)),
        start if start.starts_with(XZ) => walk.stream(
            &name,
            &mut XzReader::new_mem_limit(file, true, XZ_MEMORY_KIB),
        ),
        _ => walk.stream(&name, &mut file),
    }
}

struct Walk<'a> {
    take: &'a mut dyn FnMut(Member),
    bytes_read: u64,
}

impl Walk<'_> {
    fn folder(&mut self, top: &Path) -> Result<(), Error> {
        let name_of = |path: &Path| {
            path.strip_prefix(top)
                .unwrap_or(path)
                .to_string_lossy()
                .into_owned()
        };
        for entry in WalkDir::new(top).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.file_type().is_file() && is_wanted(&name_of(entry.path())) => {
                    let bytes =
                        File::open(entry.path()).and_then(|mut file| read_up_to_limit(&mut file));
                    self.hand_over(name_of(entry.path()), bytes)?;
                }
                Ok(_) => {}
                Err(error) if error.depth() == 0 => return Err(Error::Unreadable(error.into())),
                Err(error) => {
                    self.hand_over(name_of(error.path().unwrap_or(top)), Err(error.into()))?
                }
            }
        }
        Ok(())
    }

    fn zip(&mut self, file: BufReader<File>) -> Result<(), Error> {
        let mut archive = ZipArchive::new(file).map_err(|error| Error::Damaged(error.into()))?;
        for index in 0..archive.len() {
            let name = archive
                .name_for_index(index)
                .and_then(Result::ok)
                .unwrap_or_default()
                .replace('\\', "/");
            if !is_wanted(&name) {
                continue;
            }
            match archive.by_index(index) {
                Ok(mut member) if member.is_file() => {
                    self.hand_over(name, read_up_to_limit(&mut member))?
                }
                Ok(_) => {}
                Err(error) => self.hand_over(name, Err(error.into()))?,
            }
        }
        Ok(())
    }

    /// A tar, or else one file of objects.
    fn stream(&mut self, name: &str, stream: &mut dyn Read) -> Result<(), Error> {
        let mut start = Vec::new();
        stream
            .take(TAR_BLOCK)
            .read_to_end(&mut start)
            .map_err(Error::Damaged)?;
        let is_tar = start
            .get(TAR_MAGIC_OFFSET..)
            .is_some_and(|rest| rest.starts_with(TAR_MAGIC));
        let mut whole = Cursor::new(start).chain(stream).take(limits::UNPACKED);
        if !is_tar {
            let bytes = read_up_to_limit(&mut whole).map_err(|error| match error.kind() {
                io::ErrorKind::FileTooLarge => Error::TooLarge {
                    what: "it is",
                    limit: limits::ONE_FILE,
                },
                _ => Error::Damaged(error),
            })?;
            return self.hand_over(name.to_owned(), Ok(bytes));
        }
        let outcome = self.tar(&mut whole);
        if whole.limit() == 0 {
            return Err(Error::TooLarge {
                what: "it unpacks to",
                limit: limits::UNPACKED,
            });
        }
        outcome
    }

    fn tar(&mut self, stream: &mut dyn Read) -> Result<(), Error> {
        let cut_short = |place: &str| Error::Damaged(io::Error::other(format!("it ends {place}")));
        let mut archive = tar::Archive::new(stream);
        for member in archive.entries().map_err(Error::Damaged)? {
            let mut member = member.map_err(Error::Damaged)?;
            let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
            if !member.header().entry_type().is_file() || !is_wanted(&name) {
                continue;
            }
            match read_up_to_limit(&mut member) {
                Ok(bytes) if (bytes.len() as u64) < member.size() => {
                    return Err(cut_short(&format!("inside {name}")));
                }
                Err(error) if error.kind() != io::ErrorKind::FileTooLarge => {
                    return Err(Error::Damaged(error));
                }
                bytes => self.hand_over(name, bytes)?,
            }
        }
        // A whole tar ends with two empty blocks, of which one has been read. The checksum of gzip
        // or xz comes after them.
        let rest = io::copy(archive.into_inner(), &mut io::sink()).map_err(Error::Damaged)?;
        if rest < TAR_BLOCK {
            Err(cut_short("before its end mark"))
        } else {
            Ok(())
        }
    }

    fn hand_over(&mut self, name: String, bytes: io::Result<Vec<u8>>) -> Result<(), Error> {
        self.bytes_read += match &bytes {
            Ok(bytes) => bytes.len() as u64,
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => limits::ONE_FILE,
            Err(_) => 0,
        };
        if self.bytes_read > limits::OBJECT_FILES {
            return Err(Error::TooLarge {
                what: "its YAML and JSON files are",
                limit: limits::OBJECT_FILES,
            });
        }
        (self.take)(Member { name, bytes });
        Ok(())
    }
}

fn read_up_to_limit(file: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limits::ONE_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limits::ONE_FILE {
        let cause = format!(
            "it is larger than the limit of {} GiB",
            limits::ONE_FILE >> 30
        );
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}
