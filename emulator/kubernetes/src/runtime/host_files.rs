//! An emulated machine's disk, `/proc/sys` and `/sys`, as a real folder that executables can mount.
//!
//! The machine is the source of truth. What changes on it is written to the folder. What a program
//! writes to the folder is read back into the machine, where checks see it and the next boot finds
//! it. A folder serves for one boot.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use kubestage_process::{Folder, Mount, Watcher};
use parking_lot::Mutex;

use super::{API_ADDRESS, Runtime, Scratch};
use crate::context::Context;
use crate::host::{File, Machine, kernel, sysctl};
use crate::tasks::TaskGuard;

const KUBECONFIGS: [&str; 2] = ["/var/lib/kubelet/kubeconfig", "/etc/kubernetes/kubeconfig"];
/// A machine's disk is in memory, so a larger file stays in the folder only.
const LARGEST_FILE: u64 = 8 << 20;

/// The folders of all machines, which share one watcher.
#[derive(Default)]
pub(super) struct Hosts {
    watcher: Mutex<Option<Arc<Watcher>>>,
    folders: Mutex<BTreeMap<PathBuf, Weak<HostFiles>>>,
}

/// The folder of one machine, for one boot.
pub(crate) struct HostFiles {
    machine: Arc<Machine>,
    folder: Scratch,
    /// The token in the kubelet's kubeconfig.
    pub(super) kubelet_token: String,
    /// The kernel's files and the kubelet's kubeconfigs. A file on the machine's disk replaces the
    /// one at its path.
    from_boot: BTreeMap<String, File>,
    /// What the folder and the machine last agreed on.
    agreed: Mutex<BTreeMap<String, File>>,
    /// The task that writes the machine's changes to the folder.
    following: Mutex<Option<TaskGuard>>,
}

fn line(text: &str) -> File {
    File {
        mode: 0o644,
        contents: format!("{text}\n").into(),
    }
}

/// The mounts that give a sandbox the kernel's files in `host`.
pub(super) fn kernel_mounts(host: &Folder, writable: bool) -> io::Result<Vec<Mount>> {
    let mount = |path: &str| Ok::<_, io::Error>(Mount::read_only(host.locate(path)?, path));
    let settings = [mount("/proc/sys")?, mount("/sys")?].map(|folder| folder.writable(writable));
    Ok([mount("/proc/cmdline")?, mount("/proc/cpuinfo")?]
        .into_iter()
        .chain(settings)
        .collect())
}

impl Runtime {
    /// Lays out the files of a machine that has booted, and keeps them in step for as long as the
    /// value lives.
    pub(crate) fn host_files(
        self: &Arc<Self>,
        context: &Context,
        machine: &Arc<Machine>,
    ) -> io::Result<Arc<HostFiles>> {
        let system = machine.system();
        let kubelet_token = format!("kubelet-{}", system.boot_id);
        let kubeconfig = line(&kubeconfig(context, &kubelet_token));
        let kernel = kernel::files(&machine.name, &machine.hardware, &system);
        let mut from_boot: BTreeMap<_, _> = kernel
            .into_iter()
            .map(|(path, text)| (path, line(&text)))
            .collect();
        from_boot.extend(KUBECONFIGS.map(|path| (path.to_owned(), kubeconfig.clone())));
        let host = Arc::new(HostFiles {
            machine: machine.clone(),
            folder: self.new_folder("host")?,
            kubelet_token,
            from_boot,
            agreed: Mutex::default(),
            following: Mutex::default(),
        });
        host.write_out();
        self.watcher(context)?.watch(&host.folder.0)?;
        self.hosts
            .folders
            .lock()
            .insert(host.folder.0.path().to_owned(), Arc::downgrade(&host));

        let mut changes = machine.disk_changes();
        let weak = Arc::downgrade(&host);
        let runtime = self.clone();
        let task = context.spawn("host files", async move {
            while changes.changed().await.is_ok() {
                if let Some(host) = weak.upgrade() {
                    host.write_out();
                }
                runtime.processes.supervisor.touch();
            }
        });
        *host.following.lock() = Some(TaskGuard(task));
        Ok(host)
    }

    /// The watcher of all folders. The first call starts the task that reads their changes back.
    fn watcher(self: &Arc<Self>, context: &Context) -> io::Result<Arc<Watcher>> {
        let mut slot = self.hosts.watcher.lock();
        if let Some(watcher) = &*slot {
            return Ok(watcher.clone());
        }
        let watcher = slot.insert(Arc::new(Watcher::new()?)).clone();
        let watching = watcher.clone();
        let runtime = self.clone();
        context.spawn("host files", async move {
            while let Ok(changes) = watching.changes().await {
                for (folder, path) in changes {
                    let host = runtime
                        .hosts
                        .folders
                        .lock()
                        .get(&folder)
                        .and_then(Weak::upgrade);
                    if let Some(host) = host {
                        host.read_back(&path);
                    }
                }
            }
        });
        Ok(watcher)
    }
}

impl HostFiles {
    pub(super) fn folder(&self) -> &Folder {
        &self.folder.0
    }

    /// Brings the folder into line with the machine.
    fn write_out(&self) {
        let mut wanted = self.from_boot.clone();
        wanted.extend(self.machine.files_under("/"));
        wanted.extend(
            self.machine
                .sysctls()
                .iter()
                .map(|(name, value)| (sysctl::path_of(name), line(value))),
        );
        let mut agreed = self.agreed.lock();
        let report = |path: &str, error: io::Error| {
            self.machine.log(
                "kubestage",
                &format!("executables cannot be shown {path}: {error}"),
            );
        };
        for path in agreed.keys().filter(|path| !wanted.contains_key(*path)) {
            if let Err(error) = self.folder().remove(path) {
                report(path, error);
            }
        }
        for (path, file) in wanted
            .iter()
            .filter(|(path, file)| agreed.get(*path) != Some(file))
        {
            if let Err(error) = self.folder().write(path, &file.contents[..], file.mode) {
                report(path, error);
            }
        }
        *agreed = wanted;
    }

    /// Tells the machine what has become of `path` in the folder.
    fn read_back(&self, path: &Path) {
        let Some(path) = path.to_str() else { return };
        let known = self.agreed.lock().get(path).cloned();
        let file = match self.read(path) {
            Ok(file) => file,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return self.forget(path),
            // The machine cannot hold a link, a socket or a huge file.
            Err(_) => return,
        };
        // The folder lets its owner read and write every file, so those two bits of the mode mean
        // nothing.
        if known.is_some_and(|known| {
            known.contents == file.contents && known.mode | 0o600 == file.mode | 0o600
        }) {
            return;
        }
        match sysctl::name_at(path) {
            // The program has truncated the file, and is about to write the value.
            Some(_) if file.contents.is_empty() => {}
            // A real `/proc/sys` takes no new file.
            Some(name) if !self.machine.system().has_sysctl(&name) => {}
            Some(name) => {
                let value = file.text().trim().to_owned();
                self.agreed.lock().insert(path.to_owned(), file);
                self.machine.set_sysctl(&name, &value);
            }
            None => {
                self.agreed.lock().insert(path.to_owned(), file.clone());
                self.machine.write_file(path, file.mode, file.contents);
            }
        }
    }

    fn read(&self, path: &str) -> io::Result<File> {
        let mut file = self.folder().open(path)?;
        let metadata = file.metadata()?;
        // A path that is located somewhere else leads through a link.
        if metadata.len() > LARGEST_FILE
            || self.folder().locate(path)? != self.folder().path().join(&path[1..])
        {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let mut contents = Vec::new();
        file.read_to_end(&mut contents)?;
        Ok(File {
            mode: metadata.permissions().mode() & 0o777,
            contents: contents.into(),
        })
    }

    /// Removes a file or a whole folder from the machine.
    fn forget(&self, path: &str) {
        let under = self
            .machine
            .files_under(path)
            .into_iter()
            .map(|(path, _)| path);
        for path in under.chain(self.machine.file(path).map(|_| path.to_owned())) {
            self.agreed.lock().remove(&path);
            self.machine.remove_file(&path);
        }
    }
}

fn kubeconfig(context: &Context, token: &str) -> String {
    let authority = k8s_openapi::ByteString(context.root_authority.pem().into());
    let cluster = serde_json::json!({
        "server": format!("https://{API_ADDRESS}"),
        "certificate-authority-data": authority
    });
    let config = serde_json::json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "cluster", "cluster": cluster}],
        "users": [{"name": "kubelet", "user": {"token": token}}],
        "contexts": [{"name": "kubelet", "context": {"cluster": "cluster", "user": "kubelet"}}],
        "current-context": "kubelet",
    });
    format!("{config:#}")
}
