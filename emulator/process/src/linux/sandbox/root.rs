//! Builds the root of a sandbox.
//!
//! All that comes from this machine is copied first, as detached mounts. Then the process changes
//! its root with `pivot_root`, and only after that attaches the mounts, so that no link in an image
//! or a volume can lead out. A mount point that is missing from a read-only folder is made by
//! covering the folder with one in memory, which holds the same entries. At the end, this machine's
//! sockets are hidden, and the mounts that must be read-only are made so.

use std::{
    ffi::CString,
    fs::{self, File},
    io,
    os::unix::fs::{FileTypeExt, symlink},
    path::{Path, PathBuf},
};

use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount,
};

use super::mounts::{self, Contents, Tree};
use crate::{Error, Root, Sandbox, error::During};

/// Where the new root is put together. Any folder will do, since the mount is private.
const STAGE: &str = "/tmp";
/// The folders that a sandbox never takes from this machine.
const OWN_FOLDERS: [&str; 5] = ["dev", "proc", "run", "sys", "tmp"];
const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];
/// As many links as the kernel follows.
const MOST_LINKS: u32 = 40;

/// The paths of the Unix sockets that are being served. They must be hidden, as a read-only mount
/// does not stop a connection to one.
pub(super) fn sockets_of_this_machine() -> Vec<PathBuf> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let mut paths: Vec<PathBuf> = table
        .lines()
        .filter_map(|line| Some(line[line.find('/')?..].into()))
        .collect();
    paths.sort();
    paths.dedup();
    paths
}

/// Gives this process, which has a mount namespace of its own, the root that `sandbox` describes.
pub(super) fn build(
    sandbox: &Sandbox,
    sockets: &[PathBuf],
    directory: Option<&Path>,
) -> Result<(), Error> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount_change("/", private)
        .during("making mounts private")
        .map_err(Error::isolation)?;

    let mut volumes = Vec::new();
    for volume in &sandbox.mounts {
        volumes.push((Tree::copy(&volume.source).map_err(Error::start)?, volume));
    }
    // Outer folders are mounted first, or they would hide the mounts inside them.
    volumes.sort_by_key(|(_, volume)| volume.target.components().count());
    let mut builder = Builder::change_root(&sandbox.root).map_err(Error::isolation)?;
    for (tree, volume) in volumes {
        builder
            .make(&volume.target, tree.is_folder, MOST_LINKS)
            .map_err(Error::start)?;
        tree.attach(&volume.target).map_err(Error::start)?;
        if !volume.writable {
            // It cannot be read-only yet, because a later mount may need a mount point in it.
            builder.seal_later(&volume.target).map_err(Error::start)?;
        }
    }
    if let Some(directory) = directory {
        builder
            .make(directory, true, MOST_LINKS)
            .map_err(Error::start)?;
    }
    builder.finish(sockets).map_err(Error::isolation)
}

struct Builder {
    /// The mounts that become read-only at the end.
    unsealed: Vec<File>,
}

impl Builder {
    /// Makes the new root, with its `/proc`, `/dev` and `/tmp`, and leaves the old one.
    fn change_root(root: &Root) -> io::Result<Self> {
        let devices = DEVICES.map(|device| Tree::copy(device.as_ref()));
        let kept = match root {
            Root::Machine { keep } => copy_kept(keep)?,
            Root::Image { .. } => Vec::new(),
        };
        let is_writable = stage_root(root)?;
        pivot_to_stage()?;

        let mut builder = Self {
            unsealed: Vec::new(),
        };
        if !is_writable {
            builder.seal_later("/".as_ref())?;
        }
        mounts::mount_tmpfs("/tmp".as_ref(), c"mode=1777")?;
        make_dev(devices)?;
        for (path, tree) in kept {
            tree.attach_new(&path)?;
        }
        Ok(builder)
    }

    fn seal_later(&mut self, path: &Path) -> io::Result<()> {
        self.unsealed.push(File::open(path).during(path.display())?);
        Ok(())
    }

    /// Makes `path` unless it exists. If it is a dangling link, this makes its destination,
    /// following at most `links` links.
    fn make(&mut self, path: &Path, is_folder: bool, links: u32) -> io::Result<()> {
        if path.exists() {
            return Ok(());
        }
        let step = format!("making {}", path.display());
        let parent = path.parent().ok_or(io::ErrorKind::NotFound).during(&step)?;
        if let Ok(destination) = fs::read_link(path) {
            let links = links
                .checked_sub(1)
                .ok_or(rustix::io::Errno::LOOP)
                .during(&step)?;
            return self.make(&parent.join(destination), is_folder, links);
        }
        self.make(parent, true, links)?;
        match mounts::create(path, is_folder) {
            Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => {
                self.cover(&parent.canonicalize()?)?;
                mounts::create(path, is_folder).during(step)
            }
            // A path that ends in `..` exists as soon as its parent does.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made.during(step),
        }
    }

    /// Covers a read-only folder with a writable one that holds the same.
    fn cover(&mut self, folder: &Path) -> io::Result<()> {
        let contents = Contents::of(folder, &[])?;
        mounts::mount_tmpfs(folder, c"mode=755")?;
        contents.lay_out(folder)?;
        self.seal_later(folder)
    }

    /// Hides each of `sockets` that is visible under `/dev/null`, and makes the mounts read-only.
    fn finish(self, sockets: &[PathBuf]) -> io::Result<()> {
        for socket in sockets {
            if fs::metadata(socket).is_ok_and(|metadata| metadata.file_type().is_socket()) {
                Tree::copy("/dev/null".as_ref())?.attach(socket)?;
            }
        }
        self.unsealed.iter().try_for_each(mounts::seal)
    }
}

/// Copies the entries of `/tmp` and `/run` that hold one of `paths`.
fn copy_kept(paths: &[PathBuf]) -> io::Result<Vec<(PathBuf, Tree)>> {
    let hidden = paths
        .iter()
        .filter(|path| path.starts_with("/tmp") || path.starts_with("/run"));
    // An entry such as `/tmp/name` has three components, counting the root.
    let mut entries: Vec<PathBuf> = hidden
        .map(|path| path.components().take(3).collect())
        .collect();
    entries.retain(|entry| entry.components().count() == 3 && entry.exists());
    entries.sort();
    entries.dedup();
    entries
        .into_iter()
        .map(|entry| Ok((entry.clone(), Tree::copy(&entry)?.read_only()?)))
        .collect()
}

/// Puts the files of the new root on the stage, and says whether they can be written.
fn stage_root(root: &Root) -> io::Result<bool> {
    let folder = match root {
        Root::Machine { .. } => Path::new("/"),
        Root::Image { folder, .. } => folder,
    };
    if let Root::Image { writable: true, .. } = root {
        // Where the kernel refuses an overlay, the image is read-only after all.
        let overlaid = stage_overlay(folder);
        if overlaid.is_ok() {
            return Ok(true);
        }
    }
    stage_contents(folder)?;
    Ok(false)
}

/// Gives the stage its own folders and its `/proc`, makes it the root, and detaches the old root.
fn pivot_to_stage() -> io::Result<()> {
    let stage = Path::new(STAGE);
    for name in OWN_FOLDERS {
        // An image may have a link in its place.
        let _ = fs::remove_file(stage.join(name));
        fs::create_dir_all(stage.join(name))?;
    }
    // The kernel allows a new `/proc` only while a whole one is still in sight.
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount("proc", stage.join("proc"), "proc", flags, None).during("mounting /proc")?;
    std::env::set_current_dir(stage)?;
    // With the same folder twice, the old root ends up mounted over the new one, and is unmounted
    // from there.
    rustix::process::pivot_root(".", ".").during("changing the root")?;
    unmount(".", UnmountFlags::DETACH).during("leaving the old root")?;
    std::env::set_current_dir("/")
}

/// Makes `/dev`, from copies of this machine's [`DEVICES`].
fn make_dev(devices: [io::Result<Tree>; DEVICES.len()]) -> io::Result<()> {
    mounts::mount_tmpfs("/dev".as_ref(), c"mode=755")?;
    fs::create_dir("/dev/shm")?;
    for (device, path) in devices.into_iter().zip(DEVICES) {
        device?.attach_new(path.as_ref())?;
    }
    symlink("/proc/self/fd", "/dev/fd")?;
    for (number, name) in ["/dev/stdin", "/dev/stdout", "/dev/stderr"]
        .into_iter()
        .enumerate()
    {
        symlink(format!("/proc/self/fd/{number}"), name)?;
    }
    Ok(())
}

/// Lays the entries of `folder` out on the stage, read-only.
fn stage_contents(folder: &Path) -> io::Result<()> {
    let contents = Contents::of(folder, &OWN_FOLDERS)?;
    mounts::mount_tmpfs(STAGE.as_ref(), c"mode=755")?;
    contents.lay_out(STAGE.as_ref())
}

/// Puts `image` on the stage as an overlay: a file system that shows the image under a layer in
/// memory, which takes the writes.
fn stage_overlay(image: &Path) -> io::Result<()> {
    // The stage may cover the image's path, so the overlay names it as the working directory.
    std::env::set_current_dir(image)?;
    mounts::mount_tmpfs(STAGE.as_ref(), c"mode=755")?;
    let options = CString::new(format!(
        "lowerdir=.,upperdir={STAGE}/upper,workdir={STAGE}/work,userxattr"
    ))?;
    let mounted = fs::create_dir(format!("{STAGE}/upper"))
        .and_then(|()| fs::create_dir(format!("{STAGE}/work")))
        .and_then(|()| {
            Ok(mount(
                "overlay",
                STAGE,
                "overlay",
                MountFlags::NODEV,
                options.as_c_str(),
            )?)
        });
    if mounted.is_err() {
        unmount(STAGE, UnmountFlags::DETACH)?;
    }
    mounted
}
