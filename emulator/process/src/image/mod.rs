//! Container images, as `docker save` writes them or in the layout of the Open Container Initiative
//! (OCI).
//!
//! The archive is unpacked into a temporary folder. Its manifest then names the configuration and
//! the layers of the one image that this machine can run. `layer` unpacks those over one another,
//! into the folder that becomes a sandbox's root.

mod layer;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use oci_spec::image::{Arch, Config, Descriptor, ImageIndex, ImageManifest, Os};
use serde::{Deserialize, de::DeserializeOwned};

use crate::Folder;

/// How deeply indexes may be nested. The limit stops an index that lists itself.
const DEEPEST_INDEX: u32 = 8;
/// In `/etc/passwd` and `/etc/group`, the column with the entry's own ID.
const ID_COLUMN: usize = 2;
/// In `/etc/passwd`, the column with the ID of the user's group.
const GROUP_COLUMN: usize = 3;

/// An unpacked image.
#[derive(Debug)]
#[non_exhaustive]
pub struct Image {
    /// Its files.
    pub root: Folder,
    /// Its `ENTRYPOINT`.
    pub entrypoint: Vec<String>,
    /// Its `CMD`.
    pub cmd: Vec<String>,
    /// Its `ENV`.
    pub env: Vec<(String, String)>,
    /// Its `WORKDIR`.
    pub directory: Option<PathBuf>,
    /// Its `USER`: a name or a number, and perhaps a colon and a group.
    user: Option<String>,
}

/// Why an archive is not an image that can be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImageError {
    /// The archive cannot be read, or is not a tar.
    #[error("{0}")]
    Archive(io::Error),
    /// It is a tar of something else.
    #[error(
        "it has neither manifest.json nor index.json, so it is not from `docker save` nor in OCI layout"
    )]
    NoManifest,
    /// A file in it is missing or broken.
    #[error("{path} in it: {cause}")]
    Part {
        /// The file.
        path: String,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// It has no image for this machine, or several.
    #[error("it holds {0} images for linux/{arch}, and must hold one", arch = Arch::default())]
    NotOne(usize),
}

/// An entry of `docker save`'s `manifest.json`: the paths of an image's parts.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "PascalCase")]
struct Parts {
    config: String,
    layers: Vec<String>,
}

/// What is needed of an image's configuration.
#[derive(Deserialize)]
struct Configuration {
    architecture: Option<Arch>,
    os: Option<Os>,
    config: Option<Config>,
}

impl Image {
    /// Unpacks `archive` into the new folder `into`. It is a tar, perhaps compressed, or a folder
    /// with the same files.
    pub fn unpack(archive: &Path, into: &Path) -> Result<Self, ImageError> {
        let root = Folder::create(into).map_err(ImageError::Archive)?;
        let opened =
            tempfile::tempdir_in(into.parent().unwrap_or(into)).map_err(ImageError::Archive)?;
        let layout = Folder::create(if archive.is_dir() {
            archive
        } else {
            opened.path()
        });
        let layout = layout.map_err(ImageError::Archive)?;
        if !archive.is_dir() {
            File::open(archive)
                .and_then(|file| layer::unpack(file, &layout))
                .map_err(ImageError::Archive)?;
        }
        let (parts, config) = choose(&layout)?;
        for path in parts.layers {
            let unpacked = layout
                .open(&path)
                .and_then(|file| layer::unpack(file, &root));
            unpacked.map_err(|cause| ImageError::Part { path, cause })?;
        }
        let variables = config
            .env()
            .iter()
            .flatten()
            .filter_map(|variable| variable.split_once('='));
        Ok(Self {
            root,
            entrypoint: config.entrypoint().clone().unwrap_or_default(),
            cmd: config.cmd().clone().unwrap_or_default(),
            env: variables
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
            directory: config
                .working_dir()
                .as_ref()
                .filter(|directory| !directory.is_empty())
                .map(PathBuf::from),
            user: config.user().clone().filter(|user| !user.is_empty()),
        })
    }

    /// The numbers of its `USER`. Names are looked up in its own `/etc/passwd` and `/etc/group`.
    pub fn user_and_group(&self) -> io::Result<(u32, u32)> {
        let named = self.user.as_deref().unwrap_or("0");
        let (user, group) = match named.split_once(':') {
            Some((user, group)) => (user, self.id_of("/etc/group", group)?),
            None => (
                named,
                self.look_up("/etc/passwd", named, GROUP_COLUMN)
                    .unwrap_or(0),
            ),
        };
        Ok((self.id_of("/etc/passwd", user)?, group))
    }

    /// The ID of a user or group, which may be given as that number already.
    fn id_of(&self, file: &str, name: &str) -> io::Result<u32> {
        let found = name
            .parse()
            .ok()
            .or_else(|| self.look_up(file, name, ID_COLUMN));
        found.ok_or_else(|| io::Error::other(format!("the image's {file} has no {name:?}")))
    }

    /// The number in `column` of the row that has `name` as its name or its ID.
    fn look_up(&self, file: &str, name: &str, column: usize) -> Option<u32> {
        let table = io::read_to_string(self.root.open(file).ok()?).ok()?;
        let mut rows = table
            .lines()
            .map(|line| line.split(':').collect::<Vec<_>>());
        let row = rows.find(|row| row[0] == name || row.get(ID_COLUMN) == Some(&name))?;
        row.get(column)?.parse().ok()
    }
}

/// The one image that this machine can run.
fn choose(layout: &Folder) -> Result<(Parts, Config), ImageError> {
    let mut images: Vec<Parts> = if layout.locate("manifest.json").is_ok() {
        read(layout, "manifest.json")?
    } else if layout.locate("index.json").is_ok() {
        listed(layout, &read(layout, "index.json")?, DEEPEST_INDEX)?
    } else {
        return Err(ImageError::NoManifest);
    };
    // An image is listed once for each of its tags.
    images.dedup();
    let mut runnable = Vec::new();
    for parts in images {
        let Configuration {
            architecture,
            os,
            config,
        } = read(layout, &parts.config)?;
        if architecture.is_none_or(|arch| arch == Arch::default())
            && os.is_none_or(|os| os == Os::Linux)
        {
            runnable.push((parts, config.unwrap_or_default()));
        }
    }
    let [only] = runnable
        .try_into()
        .map_err(|all: Vec<_>| ImageError::NotOne(all.len()))?;
    Ok(only)
}

/// The images under an OCI index. Those for other architectures are skipped, as the archive may
/// lack their parts.
fn listed(layout: &Folder, index: &ImageIndex, depth: u32) -> Result<Vec<Parts>, ImageError> {
    let mut images = Vec::new();
    for entry in index.manifests() {
        if entry
            .platform()
            .as_ref()
            .is_some_and(|platform| *platform.architecture() != Arch::default())
        {
            continue;
        }
        let media_type = entry.media_type().to_string();
        if depth > 0 && (media_type.contains("image.index") || media_type.contains("manifest.list"))
        {
            images.extend(listed(layout, &read(layout, &blob(entry))?, depth - 1)?);
        } else {
            let manifest: ImageManifest = read(layout, &blob(entry))?;
            let layers = manifest.layers().iter().map(blob).collect();
            images.push(Parts {
                config: blob(manifest.config()),
                layers,
            });
        }
    }
    Ok(images)
}

/// The path at which an OCI layout keeps a part: under its digest.
fn blob(descriptor: &Descriptor) -> String {
    format!(
        "blobs/{}/{}",
        descriptor.digest().algorithm(),
        descriptor.digest().digest()
    )
}

fn read<T: DeserializeOwned>(layout: &Folder, path: &str) -> Result<T, ImageError> {
    let parsed = layout
        .read(path)
        .and_then(|json| Ok(serde_json::from_slice(&json)?));
    parsed.map_err(|cause| ImageError::Part {
        path: path.to_owned(),
        cause,
    })
}
