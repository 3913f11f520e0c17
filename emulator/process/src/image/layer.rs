//! Unpacks one tar over a folder, by the rules for layers in the Open Container Initiative's (OCI)
//! image specification.
//!
//! A layer adds and replaces files, and removes those of the layers below with marker files called
//! whiteouts. Every path goes through a [`Folder`], so no entry or link can write outside it.
//! Owners are not kept, as one user unpacks and runs everything.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Component, Path, PathBuf},
};

use tar::{Archive, Entry, EntryType};

use crate::{Folder, error::During};

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
/// A file with this prefix removes its namesake from the layers below.
const WHITEOUT: &str = ".wh.";
/// A file with this name removes all that the layers below have in its folder.
const OPAQUE: &str = ".wh..wh..opq";

/// Unpacks `file` into `root`. `docker save` does not say how a layer is compressed, so its first
/// bytes decide.
pub(super) fn unpack(file: File, root: &Folder) -> io::Result<()> {
    let mut file = BufReader::with_capacity(1 << 16, file);
    let start = file.fill_buf()?;
    let tar: Box<dyn Read> = if start.starts_with(GZIP) {
        Box::new(flate2::bufread::MultiGzDecoder::new(file))
    } else if start.starts_with(ZSTD) {
        Box::new(ruzstd::decoding::StreamingDecoder::new(file).map_err(io::Error::other)?)
    } else {
        Box::new(file)
    };
    let mut archive = Archive::new(tar);
    // The paths that this layer has written, which an opaque whiteout in the same layer must leave
    // alone.
    let mut added = HashSet::new();
    for entry in archive.entries()? {
        // The tar crate's own message would quote the raw bytes that it took for a header.
        let mut entry = entry
            .map_err(|error| io::Error::new(error.kind(), "it is not a tar, or it is cut short"))?;
        let path = within(&entry.path()?)?;
        apply(&mut entry, &path, root, &added).during(path.display())?;
        added.extend(path.ancestors().map(Path::to_owned));
    }
    // gzip's checksum comes after the tar's end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}

/// Makes `path` absolute, and refuses one that has `..` in it.
fn within(path: &Path) -> io::Result<PathBuf> {
    if path.components().any(|part| part == Component::ParentDir) {
        return Err(io::Error::other(format!(
            "the entry {path:?} leads out of its folder"
        )));
    }
    Ok(Path::new("/").join(path).components().collect())
}

/// Adds one entry of the tar to `root`, or removes what it whites out.
fn apply(
    entry: &mut Entry<'_, impl Read>,
    path: &Path,
    root: &Folder,
    added: &HashSet<PathBuf>,
) -> io::Result<()> {
    // The entry for the root itself has neither a parent nor a name.
    let Some(parent) = path.parent() else {
        return Ok(());
    };
    let Some(name) = path.file_name() else {
        return Ok(());
    };
    if name == OPAQUE {
        root.make_folders(parent)?;
        return remove_older(root, parent, added);
    }
    if let Some(hidden) = name.to_str().and_then(|name| name.strip_prefix(WHITEOUT)) {
        return root.remove(within(&parent.join(hidden))?);
    }
    let kind = entry.header().entry_type();
    // A folder merges with one that is there already. Anything else replaces what is there.
    if kind.is_dir() && root.list(path).is_ok() {
        return Ok(());
    }
    root.remove(path)?;
    let destination = entry.link_name()?.unwrap_or_default().into_owned();
    match kind {
        EntryType::Directory => root.make_folders(path),
        EntryType::Symlink => root.link(path, destination),
        EntryType::Link => root.hard_link(path, &within(&destination)?),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            let mode = entry.header().mode()?;
            let written = root.write(path, &mut *entry, mode)?;
            if written < entry.size() {
                Err(io::Error::other("it is cut short"))
            } else {
                Ok(())
            }
        }
        // Devices and named pipes are left out, as a sandbox has its own `/dev`.
        _ => Ok(()),
    }
}

/// Removes everything under `folder` that came from the layers below.
fn remove_older(root: &Folder, folder: &Path, added: &HashSet<PathBuf>) -> io::Result<()> {
    for (path, is_folder) in root.list(folder)? {
        if !added.contains(&path) {
            root.remove(path)?;
        } else if is_folder {
            remove_older(root, &path, added)?;
        }
    }
    Ok(())
}
