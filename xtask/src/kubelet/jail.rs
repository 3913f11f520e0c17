//! Keeps a real kubelet from changing the machine, with the sandboxing tool bubblewrap (`bwrap`).
//! None of it needs root.
//!
//! A kubelet sets kernel parameters, makes control groups and mounts, and deletes files that its
//! runtime names. So the whole rig runs in a network namespace that has only loopback. Within that,
//! each kubelet sees the machine read-only, with its own `/dev`, `/proc`, `/run`, `/var/lib` and
//! `/var/log`, and can write only to its own folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::grpc::SOCKET_SUFFIX;
use crate::command::{find_program, output};

/// Set for the rig once it is in its network namespace.
const INSIDE: &str = "KUBESTAGE_KUBELET_RIG";
/// Where the kubelet has its own folder. The path of the device plugins' sockets beneath it is
/// fixed.
pub const OWN_FOLDER: &str = "/var/lib/kubelet";

/// Where the kubelet sees its runtime's socket.
pub fn runtime_endpoint() -> String {
    format!("/run/runtime{SOCKET_SUFFIX}")
}

pub fn is_off_the_network() -> bool {
    std::env::var_os(INSIDE).is_some()
}

pub fn has_cgroup_v1() -> bool {
    Path::new("/sys/fs/cgroup/cpuset").exists()
}

/// This program with its arguments, where it reaches no other host.
pub fn rerun_off_the_network() -> Result<Command> {
    let mut command = Command::new(find_program("bwrap")?);
    command.args(["--dev-bind", "/", "/", "--setenv", INSIDE, "1"]);
    command.args(["--unshare-user", "--unshare-net", "--die-with-parent"]);
    // Mapping root into a further user namespace needs this.
    command.args(["--uid", "0", "--cap-add", "CAP_SETFCAP", "--"]);
    command
        .arg(std::env::current_exe()?)
        .args(std::env::args_os().skip(1));
    Ok(command)
}

/// What one kubelet has beside the machine's own files.
pub struct Jail<'a> {
    /// The one folder that it can write to.
    pub folder: &'a Path,
    pub runtime_socket: &'a Path,
    /// Files that it sees in place of the machine's, each with its path there.
    pub views: &'a [(PathBuf, String)],
}

impl Jail<'_> {
    pub fn command(&self, program: &Path) -> Result<Command> {
        let mut command = Command::new(find_program("bwrap")?);
        command.args([
            "--ro-bind",
            "/",
            "/",
            "--dev",
            "/dev",
            "--dev-bind",
            "/dev/null",
            "/dev/kmsg",
        ]);
        command.args(["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"]);
        command.args([
            "--tmpfs", "/run", "--tmpfs", "/var/lib", "--tmpfs", "/var/log", "--chdir", "/run",
        ]);
        command.arg("--bind").arg(self.folder).arg(OWN_FOLDER);
        command
            .arg("--ro-bind")
            .arg(self.runtime_socket)
            .arg(runtime_endpoint());
        for (source, path) in self.views {
            command.arg("--ro-bind").arg(source).arg(path);
        }
        command.args([
            "--unshare-user",
            "--unshare-pid",
            "--unshare-ipc",
            "--unshare-uts",
            "--die-with-parent",
        ]);
        command.args(["--uid", "1", "--gid", "1", "--cap-drop", "ALL", "--"]);
        // The kubelet must be root, and free to mount. A further user namespace gives it both, and
        // locks the mounts above.
        command
            .args(["unshare", "--user", "--map-root-user", "--mount"])
            .arg(program);
        Ok(command)
    }
}

/// Tries the jail with a shell, on a file of the rig's own, before any kubelet is put into it.
pub fn check() -> Result<()> {
    const TRIALS: &str = r#"
        mount -o remount,bind,rw "$(findmnt --noheadings --output TARGET --target "$1" | tail -n 1)"
        rm -f "$1"
        for path in /proc/sys/vm/swappiness /sys/fs/cgroup /sys/kernel /etc; do test -w "$path" && echo "$path"; done
        touch /var/lib/kubelet/written"#;
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path().join("own");
    let outside = scratch.path().join("outside");
    fs::create_dir(&folder)?;
    fs::write(&outside, "")?;
    let mut shell = Jail {
        folder: &folder,
        runtime_socket: &outside,
        views: &[],
    }
    .command(Path::new("sh"))?;
    let writable = output(shell.args(["-c", TRIALS, "sh"]).arg(&outside))
        .context("cannot make the kubelet's jail")?;
    ensure!(
        folder.join("written").exists(),
        "the jail's own folder cannot be written to"
    );
    ensure!(
        outside.exists(),
        "a file outside the jail was deleted from within"
    );
    ensure!(
        writable.is_empty(),
        "these could be written to from within the jail:\n{writable}"
    );
    Ok(())
}
