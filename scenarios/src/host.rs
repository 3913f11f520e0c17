//! The machines that node-tuning's agent and renderer see in a scenario.
//!
//! node-tuning reads and tunes a machine only through its `Host` trait. On a node, that is
//! implemented by the node's emulated host. During an install no node exists yet, so the renderer
//! gets a read-only view of the bootstrap machine's hardware.

use std::{collections::BTreeSet, io};

use kubestage::Hardware;
use kubestage_openshift::CpuSet;
use node_tuning::Host;

/// A node's machine, as a container sees it.
pub(crate) struct EmulatedHost(pub(crate) kubestage::Host);

impl Host for EmulatedHost {
    fn online_cpus(&self) -> io::Result<CpuSet> {
        Ok(self.0.online_cpus())
    }

    fn kernel_release(&self) -> io::Result<String> {
        Ok(self.0.kernel_release())
    }

    /// A parameter is empty until something sets it.
    fn sysctl(&self, key: &str) -> io::Result<String> {
        if !self.0.has_sysctl(key) {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(self.0.sysctl(key).unwrap_or_default())
    }

    fn set_sysctl(&self, key: &str, value: &str) -> io::Result<()> {
        self.0.set_sysctl(key, value)
    }

    fn read_file(&self, path: &str) -> io::Result<String> {
        String::from_utf8(self.0.read_file(path)?.into()).map_err(io::Error::other)
    }

    fn write_file(&self, path: &str, contents: &str) -> io::Result<()> {
        self.0.write_file(path, contents.to_owned())
    }

    fn remove_file(&self, path: &str) -> io::Result<()> {
        self.0.remove_file(path)
    }

    fn list_dir(&self, path: &str) -> io::Result<Vec<String>> {
        let files = self.0.list_files(path);
        // An emulated host has only files, so a folder's entries are the first parts of the paths
        // under it.
        let names = files.iter().filter_map(|file| {
            file.strip_prefix(path)?
                .trim_start_matches('/')
                .split('/')
                .next()
        });
        Ok(names
            .map(str::to_owned)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect())
    }
}

/// The bootstrap machine, running the live image: all its CPUs, the standard kernel, and a disk
/// that is not to be written.
pub(crate) struct BootstrapHost<'a>(pub(crate) &'a Hardware);

impl Host for BootstrapHost<'_> {
    fn online_cpus(&self) -> io::Result<CpuSet> {
        Ok(CpuSet::first(self.0.cpus))
    }

    fn kernel_release(&self) -> io::Result<String> {
        Ok(format!("5.14.0.{}", self.0.architecture.kernel_name()))
    }

    fn sysctl(&self, _: &str) -> io::Result<String> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn set_sysctl(&self, _: &str, _: &str) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn read_file(&self, path: &str) -> io::Result<String> {
        self.0
            .processor_files(&self.online_cpus()?)
            .remove(path)
            .ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn write_file(&self, _: &str, _: &str) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn remove_file(&self, _: &str) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn list_dir(&self, _: &str) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }
}
