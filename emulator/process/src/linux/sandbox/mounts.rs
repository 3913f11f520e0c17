//! The single steps with mounts, from which a sandbox's root is built.
//!
//! A bind mount shows a file or folder at a second place. Linux can split that into two steps:
//! `open_tree` makes a detached copy of the mount, held by a descriptor, and `move_mount` attaches
//! it. So a tree can be copied before the process changes its root, and attached afterwards.

#![allow(unsafe_code)]

use std::{
    ffi::{CStr, OsString},
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::fs::symlink,
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, FileType},
    mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount, move_mount, open_tree},
};

use crate::error::During;

/// A copy of a file or folder, with the mounts under it, that is not attached anywhere yet.
pub(super) struct Tree {
    mount: OwnedFd,
    pub is_folder: bool,
}

impl Tree {
    pub fn copy(path: &Path) -> io::Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE;
        let mount =
            open_tree(CWD, path, flags).during(format_args!("binding {}", path.display()))?;
        let is_folder = FileType::from_raw_mode(rustix::fs::fstat(&mount)?.st_mode).is_dir();
        Ok(Self { mount, is_folder })
    }

    pub fn read_only(self) -> io::Result<Self> {
        set_read_only(&self.mount, libc::AT_RECURSIVE)?;
        Ok(self)
    }

    /// Attaches it over `target`, which exists.
    pub fn attach(self, target: &Path) -> io::Result<()> {
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
        move_mount(&self.mount, "", CWD, target, flags)
            .during(format_args!("mounting {}", target.display()))
    }

    /// Attaches it at `target`, which is new, in a folder that can be written.
    pub fn attach_new(self, target: &Path) -> io::Result<()> {
        create(target, self.is_folder)?;
        self.attach(target)
    }
}

pub(super) fn create(path: &Path, is_folder: bool) -> io::Result<()> {
    if is_folder {
        fs::create_dir(path)
    } else {
        File::create_new(path).map(drop)
    }
}

/// Makes a mount read-only, but not the mounts under it. `top` is the mount's top folder.
pub(super) fn seal(top: impl AsFd) -> io::Result<()> {
    set_read_only(top, 0)
}

fn set_read_only(top: impl AsFd, flags: libc::c_int) -> io::Result<()> {
    let attr_set = libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV;
    let change = libc::mount_attr {
        attr_set,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let top = top.as_fd().as_raw_fd();
    let flags = flags | libc::AT_EMPTY_PATH;
    // SAFETY: the path ends in NUL, and the size is that of the structure.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            top,
            c"".as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    };
    nix::errno::Errno::result(result)
        .map(drop)
        .during("making a mount read-only, which needs Linux 5.12")
}

/// Mounts an empty file system that lives in memory.
pub(super) fn mount_tmpfs(target: &Path, options: &CStr) -> io::Result<()> {
    mount("tmpfs", target, "tmpfs", MountFlags::NOSUID, options)
        .during(format_args!("mounting {}", target.display()))
}

/// What a folder holds, ready to be laid out, read-only, in another.
pub(super) struct Contents(Vec<(OsString, Entry)>);

enum Entry {
    Link(PathBuf),
    Tree(Tree),
}

impl Contents {
    /// The files, folders and links in `folder`, but for those named in `except`.
    pub fn of(folder: &Path, except: &[&str]) -> io::Result<Self> {
        let mut entries = Vec::new();
        // A folder that this user may not list is as good as empty.
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let kind = entry.file_type()?;
            if except.iter().any(|name| entry.file_name() == *name) {
                continue;
            } else if kind.is_symlink() {
                entries.push((entry.file_name(), Entry::Link(fs::read_link(entry.path())?)));
            } else if (kind.is_dir() || kind.is_file())
                // It may have gone meanwhile, or be a mount that is closed to this user.
                && let Ok(tree) = Tree::copy(&entry.path())
            {
                entries.push((entry.file_name(), Entry::Tree(tree.read_only()?)));
            }
        }
        Ok(Self(entries))
    }

    pub fn lay_out(self, folder: &Path) -> io::Result<()> {
        self.0
            .into_iter()
            .try_for_each(|(name, entry)| match entry {
                Entry::Link(to) => symlink(to, folder.join(name)),
                Entry::Tree(tree) => tree.attach_new(&folder.join(name)),
            })
    }
}
