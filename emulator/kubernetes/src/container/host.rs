//! A container's view of its machine.
//!
//! A linked program cannot mount the machine's disk or read its `/proc`, as the machine exists only
//! in memory. [`Host`] gives it the same access through method calls: files, kernel parameters and
//! the kernel's description of the hardware.

use std::io;

use bytes::Bytes;
use kubestage_node_types::CpuSet;

use super::Container;
use crate::Hardware;
use crate::host::{Machine, kernel, sysctl};

/// The machine under a container, as a privileged one would see it. Writes fail once the container
/// has ended.
#[derive(Clone)]
pub struct Host(Container);

impl Host {
    pub(super) fn new(container: Container) -> Self {
        Self(container)
    }

    /// Its shape.
    pub fn hardware(&self) -> &Hardware {
        &self.0.machine().hardware
    }

    /// The CPUs that are online.
    pub fn online_cpus(&self) -> CpuSet {
        self.0.machine().system().online.clone()
    }

    /// What `uname -r` prints.
    pub fn kernel_release(&self) -> String {
        self.0.machine().system().kernel_release()
    }

    /// What `/proc/cmdline` holds.
    pub fn kernel_cmdline(&self) -> String {
        self.0.machine().system().cmdline()
    }

    /// Reads a file by its absolute path. That may be one in which the kernel describes the
    /// machine, such as `/proc/cpuinfo`.
    pub fn read_file(&self, path: &str) -> io::Result<Bytes> {
        let file = self.0.machine().file(path).map(|file| file.contents);
        file.or_else(|| self.kernel_file(path))
            .ok_or_else(|| not_found(path))
    }

    fn kernel_file(&self, path: &str) -> Option<Bytes> {
        if !path.starts_with("/proc/") && !path.starts_with("/sys/") {
            return None;
        }
        let machine = self.0.machine();
        let text = kernel::descriptions(&machine.name, &machine.hardware, &machine.system())
            .remove(path)?;
        Some(format!("{text}\n").into())
    }

    /// The paths of the files anywhere under `directory`.
    pub fn list_files(&self, directory: &str) -> Vec<String> {
        self.0
            .machine()
            .files_under(directory)
            .into_iter()
            .map(|(path, _)| path)
            .collect()
    }

    /// Writes a file by its absolute path. Its folder need not exist.
    pub fn write_file(&self, path: &str, contents: impl Into<Bytes>) -> io::Result<()> {
        if !path.starts_with('/') {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("{path}: not an absolute path"),
            ));
        }
        let machine = self.writable()?;
        machine.write_file(
            path,
            machine.file(path).map_or(0o644, |file| file.mode),
            contents,
        );
        Ok(())
    }

    /// Removes a file, if it exists.
    pub fn remove_file(&self, path: &str) -> io::Result<()> {
        self.writable().map(|machine| machine.remove_file(path))
    }

    /// A kernel parameter, such as `vm.swappiness`, if anything has set it since the boot.
    pub fn sysctl(&self, name: &str) -> Option<String> {
        self.0.machine().sysctl(name)
    }

    /// Whether the running kernel has a parameter.
    pub fn has_sysctl(&self, name: &str) -> bool {
        self.0.machine().system().has_sysctl(name)
    }

    /// Sets a kernel parameter until the next boot. One that the kernel lacks is not found.
    pub fn set_sysctl(&self, name: &str, value: &str) -> io::Result<()> {
        if !self.has_sysctl(name) {
            return Err(not_found(&sysctl::path_of(name)));
        }
        self.writable()
            .map(|machine| machine.set_sysctl(name, value))
    }

    fn writable(&self) -> io::Result<&Machine> {
        if self.0.is_running() {
            Ok(self.0.machine())
        } else {
            Err(io::Error::other("the container has ended"))
        }
    }
}

fn not_found(path: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::NotFound,
        format!("{path}: no such file or directory"),
    )
}
