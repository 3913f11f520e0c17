//! Reads a dump of a cluster: a must-gather, the folder of `oc adm inspect`, or the output of
//! `kubectl get -o yaml`.
//!
//! These lay their files out in many ways, so no layout is assumed. `source` goes through a folder
//! or an archive, and hands over each file that may hold objects. `documents` takes the objects out
//! of it, and `sysinfo` a machine's CPUs.
//!
//! A dump is untrusted. Nothing is unpacked to the disk, no link is followed, and all that is read
//! has a [limit](limits).
//!
//! Use this crate through `kubestage`. It may change in any release.

mod documents;
pub mod limits;
mod source;
mod sysinfo;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use documents::Found;
use source::Member;
pub use sysinfo::{Cpu, SystemInfo};

/// What a dump holds.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Contents {
    /// Each object once, in its newest version, without `managedFields`. All have an `apiVersion`,
    /// a `kind` and a name.
    pub objects: Vec<Value>,
    /// By the name of the node.
    pub machines: BTreeMap<String, SystemInfo>,
    /// A line for each file that could not be read.
    pub warnings: Vec<String>,
}

/// Why a dump cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The path does not exist, or may not be read.
    #[error("{0}")]
    Unreadable(io::Error),
    /// The archive cannot be read to its end.
    #[error("the archive is truncated or damaged: {0}")]
    Damaged(io::Error),
    /// It is over one of the [limits].
    #[error("{what} more than the limit of {} GiB", .limit >> 30)]
    TooLarge {
        /// What is too large, with its verb.
        what: &'static str,
        /// In bytes.
        limit: u64,
    },
    /// No file in it has an object. The text is the warning of a file that could not be read, if
    /// there is one.
    #[error("it holds no Kubernetes objects{}", .0.as_ref().map(|why| format!(" ({why})")).unwrap_or_default())]
    NoObjects(Option<String>),
    /// It has manifests as people write them.
    #[error(
        "its objects have no `uid` and no `status`, so they are manifests that no cluster has stored"
    )]
    OnlyManifests,
    /// Two files disagree about an object that a cluster never replaces.
    #[error("it holds dumps of two clusters, in {0} and in {1}")]
    TwoClusters(String, String),
}

/// Reads the folder, the archive or the single file at `path`.
pub fn read(path: &Path) -> Result<Contents, Error> {
    let mut contents = Contents::default();
    let mut found = Found::default();
    source::read(path, &mut |Member { name, bytes }| {
        if let Err(cause) = read_member(&name, bytes, &mut found, &mut contents.machines) {
            contents
                .warnings
                .push(format!("cannot read {name}: {cause}"));
        }
    })?;
    contents.warnings.sort();
    contents.objects = found.finish()?;
    if contents.objects.is_empty() {
        return Err(Error::NoObjects(contents.warnings.into_iter().next()));
    }
    if !contents.objects.iter().any(documents::is_from_a_cluster) {
        return Err(Error::OnlyManifests);
    }
    Ok(contents)
}

/// Adds the objects or the machine of one file.
fn read_member(
    name: &str,
    bytes: io::Result<Vec<u8>>,
    found: &mut Found,
    machines: &mut BTreeMap<String, SystemInfo>,
) -> Result<(), Box<dyn std::error::Error>> {
    let bytes = bytes?;
    match source::node_of_sysinfo(name) {
        Some(node) => {
            machines.insert(node.to_owned(), sysinfo::read(&bytes)?);
        }
        None => found.add_file(name, &bytes)?,
    }
    Ok(())
}

// Generic code is compiled with the optimization level of the crate that calls it. These wrappers
// give serde this crate's level.
impl Contents {
    /// Writes what [`from_json`](Self::from_json) reads.
    pub fn write_json(&self, out: &mut dyn io::Write) -> io::Result<()> {
        Ok(serde_json::to_writer(out, self)?)
    }

    /// Many times faster than reading the dump again.
    pub fn from_json(json: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(json)
    }
}
