//! A dump of a real cluster, as a scenario, `plan` and `serve` use it: read once, made into a
//! snapshot, and put into an API server.
//!
//! Each run is a process of its own, and a dump may be gigabytes of logs around its objects. So the
//! process that reads a dump keeps its objects in a private temporary file, the *extract*, and the
//! runs read that.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use kubestage_cluster::{Cpu, CpuVendor, Processors, Snapshot};
use kubestage_dump::{Contents, SystemInfo};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::Diagnostic;

const WHAT_A_DUMP_IS: &str = "a dump is a must-gather, the folder of `oc adm inspect` or the output of \
    `kubectl get -o yaml`, as it is or in a tar or a zip";

/// The dumps that are in use, by path. The variants of a scenario share theirs.
static LOADED: Mutex<BTreeMap<PathBuf, Weak<Dump>>> = Mutex::new(BTreeMap::new());

#[derive(Debug)]
pub(crate) struct Dump {
    /// The absolute path.
    pub(crate) path: PathBuf,
    pub(crate) snapshot: Arc<Snapshot>,
    /// What could not be used: first of its files, and then of its objects.
    pub(crate) warnings: Vec<String>,
    /// Absent in a run's process, which has read the extract of its parent.
    extract: Option<NamedTempFile>,
}

/// Where a run finds the objects of the dump at `path`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Extract {
    path: PathBuf,
    file: PathBuf,
}

impl Dump {
    pub(crate) fn load(path: &Path) -> Result<Arc<Self>, Diagnostic> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Diagnostic::new(format!("cannot use {} as a dump: {cause}", path.display()))
        };
        let absolute = path.canonicalize().map_err(|error| unusable(&error))?;
        if let Some(loaded) = LOADED.lock().get(&absolute).and_then(Weak::upgrade) {
            return Ok(loaded);
        }
        let contents = kubestage_dump::read(&absolute).map_err(|error| match error {
            kubestage_dump::Error::NoObjects(_) | kubestage_dump::Error::OnlyManifests => {
                unusable(&error).help(WHAT_A_DUMP_IS)
            }
            _ => unusable(&error),
        })?;
        let extract = write_extract(&contents)
            .map_err(|error| unusable(&format!("cannot keep its objects: {error}")))?;
        Self::of(absolute, contents, Some(extract)).map_err(|error| unusable(&error))
    }

    fn of(
        path: PathBuf,
        contents: Contents,
        extract: Option<NamedTempFile>,
    ) -> Result<Arc<Self>, kubestage_cluster::ReleaseError> {
        let processors = contents
            .machines
            .iter()
            .map(|(node, info)| (node.clone(), processors(info)))
            .collect();
        let kinds = kubestage_apiserver::builtin_kinds();
        let kinds: Vec<(&str, &str)> = kinds
            .iter()
            .map(|it| (it.group.as_str(), it.kind.as_str()))
            .collect();
        let snapshot = Snapshot::new(contents.objects, &processors, &kinds)?;
        let warnings = [&contents.warnings, snapshot.warnings()].concat();
        let dump = Arc::new(Self {
            path: path.clone(),
            snapshot: Arc::new(snapshot),
            warnings,
            extract,
        });
        LOADED.lock().insert(path, Arc::downgrade(&dump));
        Ok(dump)
    }

    pub(crate) fn extract(&self) -> Option<Extract> {
        Some(Extract {
            path: self.path.clone(),
            file: self.extract.as_ref()?.path().to_owned(),
        })
    }

    /// A line for each assumption.
    pub(crate) fn notes(&self) -> impl Iterator<Item = String> {
        self.snapshot
            .assumptions()
            .iter()
            .map(|assumption| format!("assumed: {assumption}"))
    }
}

impl Extract {
    /// Reads the extract. For as long as the result is kept, [`Dump::load`] returns it. If the file
    /// is gone, that reads the dump itself.
    pub(crate) fn load(&self) -> Option<Arc<Dump>> {
        let contents = Contents::from_json(&std::fs::read(&self.file).ok()?).ok()?;
        Dump::of(self.path.clone(), contents, None).ok()
    }
}

fn write_extract(contents: &Contents) -> std::io::Result<NamedTempFile> {
    let file = tempfile::Builder::new()
        .prefix("kubestage-dump-")
        .tempfile()?;
    let mut writer = BufWriter::new(file.as_file());
    contents.write_json(&mut writer)?;
    writer.flush()?;
    drop(writer);
    Ok(file)
}

fn processors(info: &SystemInfo) -> Processors {
    let cpus = info.cpus.iter().map(|(number, cpu)| {
        (
            *number,
            Cpu {
                core: cpu.core,
                socket: cpu.socket,
                numa: cpu.numa_node,
            },
        )
    });
    Processors {
        cpus: cpus.collect(),
        vendor: if info.is_amd {
            CpuVendor::Amd
        } else {
            CpuVendor::Intel
        },
    }
}
