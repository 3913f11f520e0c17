//! A folder that is treated as a root: no path leads out of it, whatever links an archive or a
//! program has put there.
//!
//! Every path is opened with `openat2` and `RESOLVE_IN_ROOT`, which makes the kernel resolve `..`
//! and absolute links as if the folder were `/`. An operation that needs a path, such as a rename,
//! opens the parent folder that way, and names the entry through the parent's descriptor in
//! `/proc/self/fd`.

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use crate::error::During;

/// The folder. Paths in it may be absolute or relative, and mean the same.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    handle: File,
}

/// An entry of a folder that is held open, so that the path to it cannot change.
struct Entry {
    path: PathBuf,
    _parent: OwnedFd,
}

fn path_of(descriptor: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()
}

impl Folder {
    /// Opens the folder at `path`, which is made if it is missing.
    pub fn create(path: impl Into<PathBuf>) -> io::Result<Self> {
        let path = path.into();
        fs::create_dir_all(&path).during(path.display())?;
        Ok(Self {
            handle: File::open(&path)?,
            path: path.canonicalize()?,
        })
    }

    /// Where it is on this machine.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where `path` is on this machine, with every link followed. It must exist.
    pub fn locate(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        fs::read_link(path_of(&self.open_with(path.as_ref(), OFlags::PATH)?))
    }

    /// Opens a plain file for reading.
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        // Opening a named pipe would otherwise wait for a writer.
        let file = File::from(self.open_with(path.as_ref(), OFlags::RDONLY | OFlags::NONBLOCK)?);
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(io::Error::other("not a plain file"))
        }
    }

    /// Reads a plain file.
    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(path)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Writes a file in place, so that a mount of it shows the change. Missing folders are made.
    pub fn write(
        &self,
        path: impl AsRef<Path>,
        mut contents: impl Read,
        mode: u32,
    ) -> io::Result<u64> {
        let path = path.as_ref();
        self.make_folders(path.parent().unwrap_or(path))?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::NONBLOCK;
        let mut file = File::from(self.open_with(path, flags)?);
        // Every file belongs to this one user, who must be able to write it again.
        file.set_permissions(Permissions::from_mode(mode & 0o777 | 0o600))?;
        io::copy(&mut contents, &mut file)
    }

    /// Makes a folder, with those above it.
    pub fn make_folders(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        match self.open_with(path, OFlags::PATH | OFlags::DIRECTORY) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let parent = path.parent().ok_or(error)?;
                self.make_folders(parent)?;
                let entry = self.entry(path)?;
                match fs::read_link(&entry.path) {
                    // The path is a link to a folder that does not exist yet.
                    Ok(destination) => self.make_folders(parent.join(destination)),
                    Err(_) => fs::create_dir(&entry.path),
                }
            }
            found => found.map(drop),
        }
    }

    /// Makes `path` a symbolic link to `destination`, in one step if it is a link or a file
    /// already.
    pub fn link(&self, path: impl AsRef<Path>, destination: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        self.make_folders(path.parent().unwrap_or(path))?;
        let entry = self.entry(path)?;
        let fresh = entry.path.with_file_name("..link");
        symlink(destination, &fresh)?;
        fs::rename(fresh, &entry.path)
    }

    pub(crate) fn hard_link(&self, path: &Path, original: &Path) -> io::Result<()> {
        self.make_folders(path.parent().unwrap_or(path))?;
        fs::hard_link(&self.entry(original)?.path, &self.entry(path)?.path)
    }

    /// Removes a file, a link or a whole folder, if it exists.
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let removed = self.entry(path.as_ref()).and_then(|entry| {
            let is_folder = fs::symlink_metadata(&entry.path)?.is_dir();
            if is_folder {
                fs::remove_dir_all(&entry.path)
            } else {
                fs::remove_file(&entry.path)
            }
        });
        match removed {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// The entries of a folder, each with whether it is a folder itself rather than a file or a
    /// link.
    pub fn list(&self, path: impl AsRef<Path>) -> io::Result<Vec<(PathBuf, bool)>> {
        let path = path.as_ref();
        let folder = self.open_with(path, OFlags::PATH | OFlags::DIRECTORY)?;
        let describe =
            |entry: fs::DirEntry| Ok((path.join(entry.file_name()), entry.file_type()?.is_dir()));
        fs::read_dir(path_of(&folder))?
            .map(|entry| describe(entry?))
            .collect()
    }

    fn entry(&self, path: &Path) -> io::Result<Entry> {
        let name: &OsStr = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        let parent = self.open_with(
            path.parent().unwrap_or(path),
            OFlags::PATH | OFlags::DIRECTORY,
        )?;
        Ok(Entry {
            path: path_of(&parent).join(name),
            _parent: parent,
        })
    }

    fn open_with(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let path = Path::new("/").join(path);
        let mode = if flags.contains(OFlags::CREATE) {
            Mode::RUSR | Mode::WUSR
        } else {
            Mode::empty()
        };
        loop {
            let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
            match openat2(&self.handle, &path, flags | OFlags::CLOEXEC, mode, resolve) {
                // A mount or a rename anywhere on the machine makes the kernel unsure where a `..`
                // led, so try again.
                Err(rustix::io::Errno::AGAIN) => {}
                opened => return Ok(opened?),
            }
        }
    }
}
