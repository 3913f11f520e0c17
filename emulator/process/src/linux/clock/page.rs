//! The page of memory that holds the time, shared with every program.
//!
//! The page is a small file that this process and each program map into their memory. It holds the
//! monotonic clock, and the offset from that to the date. The tracer moves the clock forward, and
//! the programs read it without a system call.

#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, SystemTime},
};

use rustix::mm::{MapFlags, ProtFlags, mmap};

pub(super) const PAGE_BYTES: u64 = 4096;
/// What each reading adds to the clock, so that no two readings are equal, and so that a loop which
/// polls the clock ends.
pub(super) const NANOS_PER_READING: u64 = 50;
/// The monotonic clock starts here, as if the machine had been up for a day.
pub(super) const START: Moment = Duration::from_secs(86_400);

/// The clocks that tell the date, as a set of bits by clock ID.
pub(super) const WALL_CLOCKS: u32 = 1 << libc::CLOCK_REALTIME
    | 1 << libc::CLOCK_REALTIME_COARSE
    | 1 << libc::CLOCK_REALTIME_ALARM
    | 1 << libc::CLOCK_TAI;
/// All the clocks that are virtual. The others count CPU time.
pub(super) const VIRTUAL_CLOCKS: u32 = WALL_CLOCKS
    | 1 << libc::CLOCK_MONOTONIC
    | 1 << libc::CLOCK_MONOTONIC_RAW
    | 1 << libc::CLOCK_MONOTONIC_COARSE
    | 1 << libc::CLOCK_BOOTTIME
    | 1 << libc::CLOCK_BOOTTIME_ALARM;

/// A reading of the programs' monotonic clock.
pub(super) type Moment = Duration;

/// Which of the two virtual clocks a time is on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TimeBase {
    Monotonic,
    Wall,
}

impl TimeBase {
    /// The time base of a clock ID, unless that clock is not virtual.
    pub fn of(clock: u64) -> Option<Self> {
        let bit = 1_u32.checked_shl(clock as u32)?;
        let base = if bit & WALL_CLOCKS == 0 {
            Self::Monotonic
        } else {
            Self::Wall
        };
        (bit & VIRTUAL_CLOCKS != 0).then_some(base)
    }
}

/// The page's contents, in nanoseconds. The vDSO knows this layout.
#[repr(C)]
struct Shared {
    monotonic: AtomicU64,
    wall_offset: AtomicU64,
}

#[derive(Clone, Copy)]
pub(super) struct Page {
    shared: &'static Shared,
    wall_offset: Duration,
}

impl Page {
    /// Makes the page, in a file at `path`, with the date `epoch`. It stays mapped for the life of
    /// this process.
    pub fn create(path: &Path, epoch: SystemTime) -> io::Result<Self> {
        let file = File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .open(path)?;
        file.set_len(PAGE_BYTES)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new and is never removed. It is aligned, and any bytes are valid
        // atomics.
        let shared = unsafe {
            &*mmap(
                std::ptr::null_mut(),
                PAGE_BYTES as usize,
                access,
                MapFlags::SHARED,
                &file,
                0,
            )?
            .cast::<Shared>()
        };
        let wall_offset = epoch
            .duration_since(SystemTime::UNIX_EPOCH + START)
            .map_err(io::Error::other)?;
        shared
            .wall_offset
            .store(wall_offset.as_nanos() as u64, Ordering::Relaxed);
        let page = Self {
            shared,
            wall_offset,
        };
        page.advance_to(START);
        Ok(page)
    }

    pub fn now(self) -> Moment {
        Duration::from_nanos(self.shared.monotonic.load(Ordering::Relaxed))
    }

    /// Sets the clock, unless readings have already taken it further.
    pub fn advance_to(self, moment: Moment) {
        self.shared
            .monotonic
            .fetch_max(moment.as_nanos() as u64, Ordering::Relaxed);
    }

    /// Reads the clock for a program, as the vDSO does.
    pub fn read(self, base: TimeBase) -> Duration {
        let now = Duration::from_nanos(
            self.shared
                .monotonic
                .fetch_add(NANOS_PER_READING, Ordering::Relaxed),
        );
        if base == TimeBase::Wall {
            now + self.wall_offset
        } else {
            now
        }
    }

    /// When a timeout ends. `timeout` is a time on the time base in `absolute`, or a length of time
    /// if that is `None`.
    pub fn deadline(self, timeout: Duration, absolute: Option<TimeBase>) -> Moment {
        match absolute {
            None => self.now().saturating_add(timeout),
            Some(TimeBase::Monotonic) => timeout,
            Some(TimeBase::Wall) => timeout.saturating_sub(self.wall_offset),
        }
    }
}
