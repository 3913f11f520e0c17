//! Tells which files programs have changed in a folder.
//!
//! It uses inotify, through which the kernel reports the changes to single folders. So it adds a
//! watch for each folder in a tree, and for each new one as it appears. The files that a new folder
//! already holds by then count as changed.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsStr,
    io,
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::io::unix::AsyncFd;

use crate::{Folder, error::During};

/// Watches folders, each with all the folders in it. One watcher serves many, because the kernel
/// allows a user only a few inotify instances.
pub struct Watcher {
    inotify: AsyncFd<OwnedFd>,
    /// For each of inotify's watches, the tree that it belongs to and its path in that tree.
    watched: parking_lot::Mutex<HashMap<i32, (Arc<Folder>, PathBuf)>>,
}

/// The path of a watched folder, and an absolute path in it.
type Change = (PathBuf, PathBuf);

impl Watcher {
    /// A watcher of nothing yet.
    pub fn new() -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .during("starting inotify")?;
        // An `OwnedFd` keeps its one descriptor open for as long as it lives, so this is sound.
        #[allow(
            deprecated,
            reason = "its successor is only in tokio 1.55, which users would all have to move to"
        )]
        let inotify = AsyncFd::new(inotify)?;
        Ok(Self {
            inotify,
            watched: parking_lot::Mutex::default(),
        })
    }

    /// Watches `folder` for as long as it exists.
    pub fn watch(&self, folder: &Arc<Folder>) -> io::Result<()> {
        self.watch_under(folder, Path::new("/"), &mut BTreeSet::new())
    }

    /// Waits for changes. Each is the path of a watched folder, and the path in it of what was
    /// written or removed.
    pub async fn changes(&self) -> io::Result<BTreeSet<Change>> {
        loop {
            let mut ready = self.inotify.readable().await?;
            let changes = self.changes_so_far();
            ready.clear_ready();
            if !changes.is_empty() {
                return Ok(changes);
            }
        }
    }

    /// The changes that have not been told yet, without waiting.
    fn changes_so_far(&self) -> BTreeSet<Change> {
        let mut changes = BTreeSet::new();
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut events = inotify::Reader::new(self.inotify.get_ref(), &mut buffer);
        while let Ok(event) = events.next() {
            // The kernel has dropped this watch, as its folder is gone.
            if event.events().contains(ReadFlags::IGNORED) {
                self.watched.lock().remove(&event.wd());
            }
            let Some((folder, parent)) = self.watched.lock().get(&event.wd()).cloned() else {
                continue;
            };
            let Some(name) = event.file_name() else {
                continue;
            };
            let path = parent.join(OsStr::from_bytes(name.to_bytes()));
            let has_come = event
                .events()
                .intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO);
            if has_come && event.events().contains(ReadFlags::ISDIR) {
                // It may be gone again already.
                let _ = self.watch_under(&folder, &path, &mut changes);
            } else {
                changes.insert((folder.path().to_owned(), path));
            }
        }
        changes
    }

    /// Watches `path` and the folders under it, and adds the files that are there already to
    /// `found`.
    fn watch_under(
        &self,
        folder: &Arc<Folder>,
        path: &Path,
        found: &mut BTreeSet<Change>,
    ) -> io::Result<()> {
        let events =
            WatchFlags::MODIFY | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let watch = inotify::add_watch(
            self.inotify.get_ref(),
            folder.locate(path)?,
            events | WatchFlags::ATTRIB,
        )?;
        self.watched
            .lock()
            .insert(watch, (folder.clone(), path.to_owned()));
        for (entry, is_folder) in folder.list(path)? {
            if is_folder {
                self.watch_under(folder, &entry, found)?;
            } else {
                found.insert((folder.path().to_owned(), entry));
            }
        }
        Ok(())
    }
}
