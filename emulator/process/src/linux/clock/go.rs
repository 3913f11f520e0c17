//! What the tracer knows of Go's runtime, which most operators run on.
//!
//! A Go program has a monitor thread, `sysmon`. While nothing runs, the monitor sleeps until the
//! program's next timer, then naps briefly, and then sleeps again. That makes two more jumps of the
//! clock for every timer, in which an idle program does nothing. The monitor is needed when a
//! goroutine blocks in a system call, but then Go's runtime wakes it. It is also needed to preempt
//! a goroutine that spins, and the tracer sees that. At all other times the tracer lets it
//! oversleep.

use std::{fs::File, io::Read, time::Duration};

use super::tracee::Tracee;

/// How much longer than it asks the monitor may sleep. There is a limit because it also starts a
/// garbage collection every two minutes.
pub(super) const OVERSLEEP: Duration = Duration::from_secs(10);

/// The end of the header of the ELF note with Go's build ID: its type, and its name.
const BUILD_ID_NOTE: &[u8] = b"\x04\0\0\0Go\0\0";

/// Whether a process runs a Go program. One that was linked without a build ID is not recognized,
/// which only makes it slower.
pub(super) fn is_go(process: Tracee) -> bool {
    let mut start = Vec::new();
    let read = File::open(format!("/proc/{}/exe", process.0))
        .and_then(|file| file.take(4096).read_to_end(&mut start));
    read.is_ok()
        && start
            .windows(BUILD_ID_NOTE.len())
            .any(|bytes| bytes == BUILD_ID_NOTE)
}

/// Whether a wait in a Go program is the monitor's sleep: a `futex` of some length, right after a
/// nap.
pub(super) fn is_monitors_sleep(previous_call: i64, call: i64, length: Duration) -> bool {
    previous_call == libc::SYS_nanosleep
        && call == libc::SYS_futex
        && length > Duration::from_micros(200)
}
