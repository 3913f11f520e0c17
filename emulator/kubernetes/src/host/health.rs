//! Whether a component's program stays up.
//!
//! The kubelet notes each start and each crash of a container that has a program. The framework
//! reads these notes to fail a run whose program keeps crashing, and shows the last lines that the
//! program logged.

use std::time::Duration;

/// The starts and ends of one program: a container of a pod, or a process beside the cluster. Times
/// are cluster time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProgramHealth {
    /// The component that it belongs to.
    pub component: String,
    /// Its image, if it is a container.
    pub image: String,
    /// What to call it, such as `container manager of pod shop/operator-7d9`.
    pub name: String,
    /// When it last started, if it is running.
    pub up_since: Option<Duration>,
    /// How often it has ended when it was meant to go on. Faults and reboots do not count.
    pub crashes: u32,
    /// The time and the exit code of the last crash.
    pub last_crash: Option<(Duration, i32)>,
    /// The end of its log at that crash.
    pub last_lines: Vec<String>,
}

impl ProgramHealth {
    /// How many lines [`last_lines`](Self::last_lines) has at most.
    pub const LINES_KEPT: usize = 10;

    /// Notes a crash.
    pub fn crashed(&mut self, at: Duration, code: i32, last_lines: Vec<String>) {
        self.up_since = None;
        self.crashes += 1;
        self.last_crash = Some((at, code));
        self.last_lines = last_lines;
    }
}
