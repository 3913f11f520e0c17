//! Keeps virtual time from jumping ahead of sockets and child processes.
//!
//! When no task can run, a paused tokio runtime parks: it looks for I/O and jumps to its next timer
//! in one go. Before <https://github.com/tokio-rs/tokio/pull/8595>, which many users' tokio lacks,
//! it jumps even if it has just found a task to wake. Each hop over a socket would then take
//! seconds of cluster time. So [`before_park`] asks the runtime's epoll instance, the kernel's list
//! of the descriptors that it waits for, whether any is ready. If one is, it makes a task yield,
//! and tokio then looks for I/O without a jump. While this thread has a running child, the clock
//! also goes no faster than real time.
//!
//! It does not wait for a server in another process, since nothing shows that an answer is on its
//! way. It does nothing outside Linux.

#![allow(unsafe_code)]

use std::{
    cell::RefCell,
    fs,
    os::fd::{AsRawFd, RawFd},
    pin::Pin,
    sync::Arc,
    task::{Context, Waker},
    time::Duration,
};

use tokio::{
    net::UnixStream,
    sync::Notify,
    time::{Instant, Sleep},
};

/// The step of tokio's clock.
const TICK: Duration = Duration::from_millis(1);
/// Code that causes this many rounds of I/O at one instant is spinning. Time must pass even so.
const MOST_ROUNDS: u32 = 10_000;

thread_local! {
    static MONITOR: RefCell<Option<IoMonitor>> = const { RefCell::new(None) };
}

struct IoMonitor {
    /// The runtime's epoll instance, which outlives every call of the runtime's hooks.
    epoll: RawFd,
    /// Wakes the task that yields.
    nudge: Arc<Notify>,
    /// The time of the last round, and how many rounds there have been at it.
    instant: Instant,
    rounds: u32,
    /// The timer that limits the next jump while a child runs.
    next_tick: Option<Pin<Box<Sleep>>>,
}

/// Makes the current runtime, if it is a simulation's, serve pending I/O before each jump from now
/// on.
pub fn wait_for_io() {
    if MONITOR.with_borrow(Option::is_some) {
        return;
    }
    let Some(epoll) = find_epoll() else { return };
    let nudge = Arc::new(Notify::new());
    let nudged = nudge.clone();
    tokio::spawn(async move {
        loop {
            nudged.notified().await;
            tokio::task::yield_now().await;
        }
    });
    MONITOR.set(Some(IoMonitor {
        epoll,
        nudge,
        instant: Instant::now(),
        rounds: 0,
        next_tick: None,
    }));
}

/// Finds the runtime's epoll instance, which tokio does not expose. It registers a new socket, and
/// looks in `/proc` for the instance that lists that socket as a target (`tfd`).
fn find_epoll() -> Option<RawFd> {
    let (socket, _peer) = UnixStream::pair().ok()?;
    let number = socket.as_raw_fd().to_string();
    let names_socket = |line: &str| line.split_whitespace().take(2).eq(["tfd:", &number]);
    for entry in fs::read_dir("/proc/self/fdinfo").ok()?.flatten() {
        let Ok(info) = fs::read_to_string(entry.path()) else {
            continue;
        };
        if info.lines().any(names_socket) {
            return entry.file_name().to_str()?.parse().ok();
        }
    }
    None
}

/// The hook that a simulation's runtime calls when it has no task to run.
pub(crate) fn before_park() {
    MONITOR.with_borrow_mut(|monitor| {
        let Some(monitor) = monitor else { return };
        let has_child = has_running_child();
        let timeout = if has_child { TICK } else { Duration::ZERO };
        let found_io = monitor.serve(timeout);
        if has_child && !found_io {
            monitor.allow_one_tick();
        }
    });
}

/// Serves pending I/O, and says whether the runtime has work again. It is for the park hook of a
/// runtime whose children keep virtual time themselves.
pub fn serve_pending_io() -> bool {
    MONITOR.with_borrow_mut(|monitor| {
        monitor
            .as_mut()
            .is_some_and(|monitor| monitor.serve(Duration::ZERO))
    })
}

impl IoMonitor {
    /// Waits up to `timeout` of real time for I/O. If there is some, it makes tokio serve it
    /// without a jump, and returns true.
    fn serve(&mut self, timeout: Duration) -> bool {
        let mut wanted = libc::pollfd {
            fd: self.epoll,
            events: libc::POLLIN,
            revents: 0,
        };
        // SAFETY: `wanted` is valid for the call, and is the one entry that the call is told of.
        if unsafe { libc::poll(&mut wanted, 1, timeout.as_millis() as libc::c_int) } <= 0 {
            return false;
        }
        let now = Instant::now();
        self.rounds = if now > self.instant {
            0
        } else {
            self.rounds + 1
        };
        self.instant = now;
        if self.rounds > MOST_ROUNDS {
            self.allow_one_tick();
            return false;
        }
        self.nudge.notify_one();
        true
    }

    /// Sets a timer one tick ahead, so that the clock's next jump goes no further.
    fn allow_one_tick(&mut self) {
        if self
            .next_tick
            .as_ref()
            .is_none_or(|timer| timer.deadline() <= Instant::now())
        {
            let timer = self.next_tick.insert(Box::pin(tokio::time::sleep(TICK)));
            // tokio registers a timer when it is first polled. No task needs to be woken by this
            // one.
            let _ = timer.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        }
    }
}

/// Whether this thread has started a child process, and none of its children has ended unreaped.
#[cfg(target_os = "linux")]
fn has_running_child() -> bool {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WNOTHREAD;
    // SAFETY: all zeros are a valid `siginfo_t`, which the call only fills in. `WNOWAIT` leaves the
    // child to its owner.
    unsafe {
        let mut ended: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut ended, options) == 0 && ended.si_pid() == 0
    }
}

#[cfg(not(target_os = "linux"))]
fn has_running_child() -> bool {
    false
}

#[cfg(target_os = "linux")]
#[cfg(test)]
mod tests {
    use std::io::Write;

    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::{Seed, Simulation};

    #[test]
    fn io_is_pending_from_a_write_until_the_runtime_has_seen_it() {
        Simulation::new(Seed::new(0)).run(|_| async {
            wait_for_io();
            let (mut writer, reader) = std::os::unix::net::UnixStream::pair().unwrap();
            reader.set_nonblocking(true).unwrap();
            let mut reader = UnixStream::from_std(reader).unwrap();
            let settle = async || {
                // A yield lets the runtime take all that is ready, its own wake-ups too.
                tokio::task::yield_now().await;
                tokio::task::yield_now().await;
            };
            settle().await;
            assert!(!serve_pending_io());
            writer.write_all(b"x").unwrap();
            assert!(serve_pending_io());
            reader.read_u8().await.unwrap();
            settle().await;
            assert!(!serve_pending_io());
        });
    }
}
