//! Replaces libc's `getrandom` and `clock_gettime`, so that unmodified code sees seeded entropy and
//! cluster time.
//!
//! This is called interposition: the program defines a function under libc's name, and the linker
//! binds every caller to that definition. Each replacement looks at a thread-local, and passes the
//! call on unless the thread is a simulation's. The module `bind` does the same for ports.
//!
//! On a simulation's thread, whatever calls libc's `getrandom` gets bytes that anyone who knows the
//! seed can work out. That includes std, and the `getrandom` crate from 0.3, which `rand` uses. A
//! key or a token made from those bytes is not secret, so make it on another thread. ring, and with
//! it rustls and rcgen, makes the system call itself and gets real entropy, as does a read of
//! `/dev/urandom`. A test checks this of both ring and the `getrandom` crate.

#![allow(unsafe_code)]

mod bind;

use std::{
    cell::Cell,
    ffi::{c_int, c_uint, c_void},
    sync::{
        Once,
        atomic::{AtomicPtr, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::Seed;

// Plain cells have no destructor, so they can be read at any point of a thread's life.
thread_local! {
    /// The state of this thread's generator, if the thread is seeded.
    static ENTROPY: Cell<Option<u64>> = const { Cell::new(None) };
    static WALL: Cell<Option<Wall>> = const { Cell::new(None) };
}

/// What a simulation's thread reads as the wall clock. The durations count from 1970.
#[derive(Clone, Copy)]
struct Wall {
    epoch: Duration,
    start: Instant,
    last_read: Duration,
}

/// Seeds all entropy that this thread draws from now on.
pub(crate) fn seed_entropy(seed: Seed) {
    ENTROPY.set(Some(seed.derive("getrandom").value()));
    static AHASH: Once = Once::new();
    // This fails if ahash was used before. The only harm is that its maps then iterate in an
    // unseeded order.
    AHASH.call_once(|| _ = ahash::random_state::set_random_source(ThreadSource));
}

/// ahash mixes an address into its keys unless it is given another source.
struct ThreadSource;

impl ahash::random_state::RandomSource for ThreadSource {
    fn gen_hasher_seed(&self) -> usize {
        fastrand::usize(..)
    }
}

/// While this lives, the thread's wall clock follows its runtime.
pub(crate) struct WallClock;

impl WallClock {
    pub(crate) fn follow_runtime(epoch: Timestamp) -> Self {
        let epoch = epoch.as_duration().unsigned_abs();
        WALL.set(Some(Wall {
            epoch,
            start: Instant::now(),
            last_read: Duration::ZERO,
        }));
        Self
    }
}

impl Drop for WallClock {
    fn drop(&mut self) {
        WALL.set(None);
    }
}

/// # Safety
///
/// As for getrandom(2): `buffer` is valid for `length` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: usize, flags: c_uint) -> isize {
    let seeded = if length > 0 { ENTROPY.get() } else { None };
    let Some(state) = seeded else {
        // SAFETY: the caller's arguments go to the kernel unchanged.
        return unsafe { libc::syscall(libc::SYS_getrandom, buffer, length, flags) } as isize;
    };
    let mut rng = fastrand::Rng::with_seed(state);
    for offset in 0..length {
        // SAFETY: within the caller's buffer, which is only written, so it need not be initialised.
        unsafe { buffer.cast::<u8>().add(offset).write(rng.u8(..)) };
    }
    ENTROPY.set(Some(rng.get_seed()));
    length as isize
}

/// # Safety
///
/// As for clock_gettime(2): `time` is valid for writing.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    let simulated = if clock == libc::CLOCK_REALTIME {
        WALL.get()
    } else {
        None
    };
    let Some(wall) = simulated else {
        // SAFETY: the caller's arguments go to libc unchanged.
        return unsafe { system_clock(clock, time) };
    };
    // No two readings are equal, because event recorders build names from nanoseconds.
    let now = (wall.epoch + wall.start.elapsed()).max(wall.last_read + Duration::from_nanos(1));
    WALL.set(Some(Wall {
        last_read: now,
        ..wall
    }));
    // SAFETY: the caller vouches for `time`.
    unsafe {
        (*time).tv_sec = now.as_secs() as libc::time_t;
        (*time).tv_nsec = now.subsec_nanos() as _;
    }
    0
}

/// Calls libc's own `clock_gettime`, which is faster than the system call. `RTLD_NEXT` finds the
/// definition that ours hides.
unsafe fn system_clock(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    type ClockGettime = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int;
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    let mut next = NEXT.load(Ordering::Relaxed);
    if next.is_null() {
        // SAFETY: the name ends in NUL.
        next = unsafe { libc::dlsym(libc::RTLD_NEXT, c"clock_gettime".as_ptr()) };
        NEXT.store(next, Ordering::Relaxed);
    }
    if next.is_null() {
        // SAFETY: a static program has no next definition; the kernel takes the same arguments.
        return unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) } as c_int;
    }
    // SAFETY: the symbol is libc's clock_gettime, which has this signature.
    unsafe { std::mem::transmute::<*mut c_void, ClockGettime>(next)(clock, time) }
}
