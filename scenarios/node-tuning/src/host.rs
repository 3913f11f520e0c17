//! The agent's view of its machine.
//!
//! All that the agent reads or changes goes through the trait [`Host`], so that the same code can
//! tune an emulated machine. [`LinuxHost`] is a real one, whose file system is mounted at some
//! folder.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use kubestage_openshift::CpuSet;

/// How long a profile's `exec` may take.
const EXEC_TIMEOUT: Duration = Duration::from_secs(10);

/// A machine to tune. Paths are absolute, as the machine itself sees them.
pub trait Host: Send + Sync {
    /// The CPUs that are switched on.
    fn online_cpus(&self) -> io::Result<CpuSet>;

    /// What `uname -r` prints. A real-time kernel has `rt` in it.
    fn kernel_release(&self) -> io::Result<String>;

    /// The value of a kernel parameter such as `vm.swappiness`.
    fn sysctl(&self, key: &str) -> io::Result<String>;

    /// Sets a kernel parameter until the next boot.
    fn set_sysctl(&self, key: &str, value: &str) -> io::Result<()>;

    /// Sets a file under `/sys` until the next boot.
    fn set_attribute(&self, path: &str, value: &str) -> io::Result<()> {
        self.write_file(path, &format!("{value}\n"))
    }

    /// A text file's contents.
    fn read_file(&self, path: &str) -> io::Result<String>;

    /// Creates or replaces a file, and the folders above it.
    fn write_file(&self, path: &str, contents: &str) -> io::Result<()>;

    /// Removes a file.
    fn remove_file(&self, path: &str) -> io::Result<()>;

    /// The names directly in a folder, in any order.
    fn list_dir(&self, path: &str) -> io::Result<Vec<String>>;

    /// Runs a command for a profile's `exec`, and returns what it printed.
    fn exec(&self, program: &str, _args: &[&str]) -> io::Result<String> {
        Err(io::Error::new(
            ErrorKind::Unsupported,
            format!("this host cannot run {program}"),
        ))
    }
}

/// A Linux machine whose file system is mounted at some folder.
#[derive(Clone, Debug)]
pub struct LinuxHost {
    root: PathBuf,
    may_exec: bool,
}

impl LinuxHost {
    /// The machine whose `/` is `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into(),
            may_exec: true,
        }
    }

    /// The same machine, on which a profile's `exec` may or may not start programs.
    pub(crate) fn allowing_exec(self, may_exec: bool) -> Self {
        Self { may_exec, ..self }
    }

    /// Where `path` is under the root. Paths come from users' profiles, so one that would leave the
    /// root is refused.
    fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        let relative = Path::new(path.trim_start_matches('/'));
        if relative
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            Ok(self.root.join(relative))
        } else {
            Err(io::Error::new(
                ErrorKind::InvalidInput,
                format!("{path} leads outside the root folder"),
            ))
        }
    }

    fn read_line(&self, path: &str) -> io::Result<String> {
        let text = self
            .read_file(path)
            .map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))?;
        Ok(text.trim().to_owned())
    }
}

/// The file of a sysctl. As in sysctl(8), a slash in a dotted key stands for a dot inside a name,
/// as in `net.ipv4.conf.eth0/7.rp_filter`.
fn sysctl_path(key: &str) -> String {
    if key.chars().find(|c| matches!(c, '.' | '/')) == Some('/') {
        return format!("/proc/sys/{key}");
    }
    let names: Vec<_> = key.split('.').map(|name| name.replace('/', ".")).collect();
    format!("/proc/sys/{}", names.join("/"))
}

impl Host for LinuxHost {
    fn online_cpus(&self) -> io::Result<CpuSet> {
        self.read_line("/sys/devices/system/cpu/online")?
            .parse()
            .map_err(io::Error::other)
    }

    fn kernel_release(&self) -> io::Result<String> {
        self.sysctl("kernel.osrelease")
    }

    fn sysctl(&self, key: &str) -> io::Result<String> {
        self.read_line(&sysctl_path(key))
    }

    fn set_sysctl(&self, key: &str, value: &str) -> io::Result<()> {
        self.set_attribute(&sysctl_path(key), value)
    }

    fn set_attribute(&self, path: &str, value: &str) -> io::Result<()> {
        let mut file = OpenOptions::new()
            .write(true)
            .truncate(true)
            .open(self.resolve(path)?)?;
        file.write_all(format!("{value}\n").as_bytes())
    }

    fn read_file(&self, path: &str) -> io::Result<String> {
        fs::read_to_string(self.resolve(path)?)
    }

    fn write_file(&self, path: &str, contents: &str) -> io::Result<()> {
        let path = self.resolve(path)?;
        fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
        // A power cut must not leave half a file for the next boot.
        let draft = path.with_added_extension("new");
        fs::write(&draft, contents)?;
        fs::rename(draft, path)
    }

    fn remove_file(&self, path: &str) -> io::Result<()> {
        fs::remove_file(self.resolve(path)?)
    }

    fn list_dir(&self, path: &str) -> io::Result<Vec<String>> {
        fs::read_dir(self.resolve(path)?)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn exec(&self, program: &str, args: &[&str]) -> io::Result<String> {
        if !self.may_exec {
            return Err(io::Error::new(
                ErrorKind::PermissionDenied,
                format!("not allowed to run {program}"),
            ));
        }
        let mut command = Command::new(program);
        let mut child = command
            .args(args)
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()?;
        let deadline = Instant::now() + EXEC_TIMEOUT;
        let mut pause = Duration::from_millis(5);
        while child.try_wait()?.is_none() {
            if Instant::now() > deadline {
                child.kill()?;
                child.wait()?;
                return Err(io::Error::new(
                    ErrorKind::TimedOut,
                    format!("{program} did not end in {EXEC_TIMEOUT:?}"),
                ));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_secs(1));
        }
        let output = child.wait_with_output()?;
        if !output.status.success() {
            return Err(io::Error::other(format!(
                "{program} ended with {}",
                output.status
            )));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
