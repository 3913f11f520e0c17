//! The kubeconfig that a client finds by itself, as `kube::Client::try_default` does.
//!
//! `KUBECONFIG` is pointed, once, at a file that this process holds open and that has no name on
//! the disk. The file's content then decides which cluster a client finds. At first it names no
//! cluster. Each linked program writes its own kubeconfig there before it is polled, and holds a
//! lock meanwhile, as programs on other threads share the file.

#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::FileExt},
    sync::{
        Arc, LazyLock, Once,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};

/// How long a program waits for one on another thread to release the file.
const LONGEST_TURN: Duration = Duration::from_secs(5);
/// A kubeconfig without a cluster. A client's error quotes the context that it cannot find, so the
/// context's name is the explanation.
const NO_CLUSTER: &str = r#"{"apiVersion": "v1", "kind": "Config", "current-context":
    "kubestage keeps your own cluster away; only an Operator has a default one, and a test uses `cluster.client()`"}"#;

/// The file, and the text that a program has last put in it.
pub(super) struct Ambient {
    file: Option<File>,
    text: Option<Arc<str>>,
}

static AMBIENT: LazyLock<Mutex<Ambient>> = LazyLock::new(|| {
    // Without a temporary folder no cluster can be offered, but the developer's is still kept away.
    let file = tempfile::tempfile()
        .ok()
        .filter(|file| fill(file, NO_CLUSTER).is_ok());
    let path = file
        .as_ref()
        .map_or_else(|| "/dev/null".to_owned(), path_of);
    // SAFETY: std takes a lock around each use of the environment, so Rust code on other threads is
    // safe. C code that calls getenv in this very moment is not. That is why it is done once, and
    // not for each cluster.
    unsafe {
        std::env::set_var("KUBECONFIG", path);
        // In a pod, such as a CI job, clients fall back to the cluster that they run in.
        std::env::remove_var("KUBERNETES_SERVICE_HOST");
    }
    Mutex::new(Ambient { file, text: None })
});

/// A path that opens the nameless `file`. On Linux, child processes can open it too.
fn path_of(file: &File) -> String {
    if cfg!(target_os = "linux") {
        format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
    } else {
        format!("/dev/fd/{}", file.as_raw_fd())
    }
}

fn fill(mut file: &File, text: &str) -> io::Result<()> {
    file.set_len(0)?;
    file.write_all_at(text.as_bytes(), 0)?;
    // A reader that opens `/dev/fd` shares this descriptor's position, so put it back at the start.
    io::Seek::rewind(&mut file)
}

/// From now on, no client of this process or of its children finds the developer's cluster by
/// itself.
pub fn withhold_kubeconfig() {
    LazyLock::force(&AMBIENT);
}

/// Makes `kubeconfig` the ambient one. Programs on other threads must wait until the guard is
/// dropped.
///
/// A program that blocks while it has the guard must not hold up the tests on other threads. After
/// [`LONGEST_TURN`] those get `None`, and go on without their kubeconfig in place.
pub(super) fn claim(kubeconfig: &Arc<str>) -> Option<MutexGuard<'static, Ambient>> {
    static NO_PROXY: Once = Once::new();
    // A pod would not have the developer's proxy, and kube before version 5 sends even loopback to
    // it.
    NO_PROXY.call_once(|| {
        for name in ["HTTPS_PROXY", "https_proxy"] {
            // SAFETY: as for `KUBECONFIG`.
            unsafe { std::env::remove_var(name) };
        }
    });
    // Once one wait has timed out, nobody waits again until the lock has been free.
    static IS_BLOCKED: AtomicBool = AtomicBool::new(false);
    let timeout = if IS_BLOCKED.load(Ordering::Relaxed) {
        Duration::ZERO
    } else {
        LONGEST_TURN
    };
    let turn = AMBIENT.try_lock_for(timeout);
    IS_BLOCKED.store(turn.is_none(), Ordering::Relaxed);
    let mut ambient = turn?;
    let is_in_place = ambient
        .text
        .as_ref()
        .is_some_and(|text| Arc::ptr_eq(text, kubeconfig));
    if !is_in_place {
        let is_written = ambient
            .file
            .as_ref()
            .is_some_and(|file| fill(file, kubeconfig).is_ok());
        ambient.text = is_written.then(|| kubeconfig.clone());
    }
    Some(ambient)
}
