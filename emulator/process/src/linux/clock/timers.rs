//! The timers of one process: `alarm` and `setitimer`, POSIX timers, and timerfd.
//!
//! The first three send a signal when they expire, and a timerfd is a descriptor that becomes
//! readable. The kernel creates each timer, but never sees it set. The tracer keeps the schedule,
//! and answers the calls that set and read it. At each deadline it sends the signal or makes the
//! descriptor readable, as the kernel would have.

#![allow(unsafe_code)]

use std::{collections::BTreeMap, fs, io, os::fd::OwnedFd, time::Duration};

use nix::errno::Errno;
use rustix::{
    ioctl::{Setter, ioctl, opcode},
    process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open},
    time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime},
};

use super::{
    page::{Moment, Page, TimeBase},
    tracee::{Registers, Tracee, Unit, arguments, field},
};

pub(super) const TIMER_CALLS: [i64; 10] = [
    libc::SYS_alarm,
    libc::SYS_setitimer,
    libc::SYS_getitimer,
    libc::SYS_timer_create,
    libc::SYS_timer_settime,
    libc::SYS_timer_gettime,
    libc::SYS_timer_delete,
    libc::SYS_timerfd_create,
    libc::SYS_timerfd_settime,
    libc::SYS_timerfd_gettime,
];

/// `TFD_IOC_SET_TICKS`, which checkpoint tools use to restore how often a timerfd has expired.
const SET_TICKS: rustix::ioctl::Opcode = opcode::write::<u64>(b'T', 0);

/// Where the fields of a `sigevent` start, after its value.
const EVENT_SIGNAL: u64 = 8;
const EVENT_METHOD: u64 = 12;
const EVENT_THREAD: u64 = 16;
/// The size of a `timespec` or a `timeval`. A timer's setting is two of them: the interval, and
/// then the first expiry.
const TIME_BYTES: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// The one timer behind `alarm` and `ITIMER_REAL`.
    Alarm,
    Posix(i32),
    Descriptor(i32),
}

#[derive(Clone, Copy)]
struct Schedule {
    next: Moment,
    /// Zero if it fires once.
    interval: Duration,
}

/// How a POSIX timer tells of its expiry: its `sigevent`.
#[derive(Clone, Copy)]
struct Notification {
    base: TimeBase,
    value: u64,
    /// `None` for `SIGEV_NONE`, a timer that is only polled.
    signal: Option<i32>,
    /// The thread to signal, by its ID in the process's own namespace. `None` signals the whole
    /// process.
    thread: Option<i32>,
}

/// What becomes of a call that the filter caught.
pub(super) enum Verdict {
    /// It is skipped, with this result.
    Answer(i64),
    /// The kernel takes it.
    Pass,
    /// The kernel takes it, and [`Timers::created`] hears of the result.
    Watch,
}

pub(super) struct Timers {
    process: i32,
    armed: BTreeMap<Timer, Schedule>,
    notifications: BTreeMap<i32, Notification>,
}

impl Timers {
    pub fn new(process: i32) -> Self {
        Self {
            process,
            armed: BTreeMap::new(),
            notifications: BTreeMap::new(),
        }
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.armed.values().map(|schedule| schedule.next).min()
    }

    /// `exec` deletes the POSIX timers, and keeps the others.
    pub fn after_exec(&mut self) {
        self.armed
            .retain(|timer, _| !matches!(timer, Timer::Posix(_)));
        self.notifications.clear();
    }

    /// Handles one of [`TIMER_CALLS`]. It fails if the system does not let the tracer reach a
    /// timerfd.
    pub fn call(
        &mut self,
        tracee: Tracee,
        registers: &Registers,
        page: Page,
    ) -> io::Result<Verdict> {
        let [first, second, third, fourth, ..] = arguments(registers);
        let id = first as i32;
        let is_absolute = second & libc::TIMER_ABSTIME as u64 != 0;
        let access = |timer, unit| Access {
            tracee,
            page,
            timer,
            unit,
        };
        let done = match registers.orig_rax as i64 {
            libc::SYS_alarm => return Ok(Verdict::Answer(self.alarm(first as u32, page))),
            libc::SYS_timer_create | libc::SYS_timerfd_create => return Ok(Verdict::Watch),
            libc::SYS_getitimer if id == libc::ITIMER_REAL => {
                self.get(access(Timer::Alarm, Unit::Timeval), second)
            }
            libc::SYS_setitimer if id == libc::ITIMER_REAL => {
                self.set(access(Timer::Alarm, Unit::Timeval), second, third, None)
            }
            libc::SYS_timer_gettime if self.notifications.contains_key(&id) => {
                self.get(access(Timer::Posix(id), Unit::Timespec), second)
            }
            libc::SYS_timer_settime if let Some(notification) = self.notifications.get(&id) => {
                let absolute = is_absolute.then_some(notification.base);
                self.set(
                    access(Timer::Posix(id), Unit::Timespec),
                    third,
                    fourth,
                    absolute,
                )
            }
            libc::SYS_timer_delete => {
                self.armed.remove(&Timer::Posix(id));
                self.notifications.remove(&id);
                return Ok(Verdict::Pass);
            }
            libc::SYS_timerfd_gettime if self.describe(id).is_some() => {
                self.get(access(Timer::Descriptor(id), Unit::Timespec), second)
            }
            libc::SYS_timerfd_settime if let Some((base, _)) = self.describe(id) => {
                // Setting a timerfd forgets its earlier expiries.
                let never = Itimerspec {
                    it_interval: Timespec::default(),
                    it_value: Timespec::default(),
                };
                timerfd_settime(
                    borrow_descriptor(self.process, id)?,
                    TimerfdTimerFlags::empty(),
                    &never,
                )?;
                self.set(
                    access(Timer::Descriptor(id), Unit::Timespec),
                    third,
                    fourth,
                    is_absolute.then_some(base),
                )
            }
            _ => return Ok(Verdict::Pass),
        };
        Ok(Verdict::Answer(
            done.map_or_else(|error| -(error as i64), |()| 0),
        ))
    }

    /// Notes the timer that a watched call has made.
    pub fn created(&mut self, tracee: Tracee, registers: &Registers) -> nix::Result<()> {
        let [clock, event, id_address, ..] = arguments(registers);
        if registers.orig_rax as i64 == libc::SYS_timerfd_create {
            // The number may have been that of a timerfd that was closed while it was set.
            self.armed.remove(&Timer::Descriptor(registers.rax as i32));
        } else if registers.rax == 0
            && let Some(base) = TimeBase::of(clock)
        {
            let id = i32::from_ne_bytes(tracee.read(id_address)?);
            // This is what a timer does that was created without a `sigevent`.
            let mut notification = Notification {
                base,
                value: id as u64,
                signal: Some(libc::SIGALRM),
                thread: None,
            };
            if event != 0 {
                let int = |offset: u64| tracee.read(event + offset).map(i32::from_ne_bytes);
                let method = int(EVENT_METHOD)?;
                notification.value = tracee.peek(event)?;
                notification.signal = (method != libc::SIGEV_NONE).then_some(int(EVENT_SIGNAL)?);
                notification.thread =
                    (method == libc::SIGEV_THREAD_ID).then_some(int(EVENT_THREAD)?);
            }
            self.notifications.insert(id, notification);
        }
        Ok(())
    }

    /// Fires the timers that are due at `now`, and says whether any were. `find_thread` takes a
    /// thread's ID in the process's own namespace.
    pub fn fire(
        &mut self,
        now: Moment,
        find_thread: impl Fn(i32) -> Option<Tracee>,
    ) -> io::Result<bool> {
        let due: Vec<_> = self
            .armed
            .extract_if(.., |_, schedule| schedule.next <= now)
            .collect();
        for (timer, Schedule { next, interval }) in due.iter().copied() {
            // The clock may have jumped over several periods.
            let missed = (now - next)
                .as_nanos()
                .checked_div(interval.as_nanos())
                .unwrap_or(0) as u32;
            match timer {
                Timer::Alarm => {
                    _ = nix::sys::signal::kill(
                        Tracee(self.process).pid(),
                        nix::sys::signal::SIGALRM,
                    )
                }
                Timer::Posix(id) => self.notify(id, missed, &find_thread),
                Timer::Descriptor(id) => {
                    // It may have been closed since.
                    let Some((_, unread)) = self.describe(id) else {
                        continue;
                    };
                    let descriptor = borrow_descriptor(self.process, id)?;
                    // SAFETY: this request takes a pointer to a `u64`, and the descriptor is a
                    // timerfd.
                    unsafe {
                        ioctl(
                            descriptor,
                            Setter::<SET_TICKS, u64>::new(unread + 1 + u64::from(missed)),
                        )
                    }?;
                }
            }
            if !interval.is_zero() {
                let next = next.saturating_add(interval.saturating_mul(missed.saturating_add(1)));
                self.armed.insert(timer, Schedule { next, interval });
            }
        }
        Ok(!due.is_empty())
    }

    /// Does what alarm(2) does, and gives its result: the seconds that the earlier alarm had left.
    fn alarm(&mut self, seconds: u32, page: Page) -> i64 {
        let next = page.deadline(Duration::from_secs(seconds.into()), None);
        let earlier = match seconds {
            0 => self.armed.remove(&Timer::Alarm),
            _ => self.armed.insert(
                Timer::Alarm,
                Schedule {
                    next,
                    interval: Duration::ZERO,
                },
            ),
        };
        let Some(earlier) = earlier else { return 0 };
        let left = earlier.next.saturating_sub(page.now());
        left.as_secs_f64().round().max(1.0) as i64
    }

    /// Writes the interval and then the time left to `address`, unless that is null.
    fn get(
        &self,
        Access {
            tracee,
            page,
            timer,
            unit,
        }: Access,
        address: u64,
    ) -> nix::Result<()> {
        let schedule = self.armed.get(&timer);
        let interval = schedule.map_or(Duration::ZERO, |schedule| schedule.interval);
        let left = match schedule {
            // Zero would mean that the timer is not set.
            Some(schedule) => schedule
                .next
                .saturating_sub(page.now())
                .max(Duration::from_micros(1)),
            None => Duration::ZERO,
        };
        let both = [unit.encode(interval), unit.encode(left)].concat();
        if address == 0 {
            Ok(())
        } else {
            tracee.write(address, &both)
        }
    }

    /// Sets the timer from the setting at the address `new`, and writes its earlier setting to
    /// `old`.
    fn set(
        &mut self,
        access: Access,
        new: u64,
        old: u64,
        absolute: Option<TimeBase>,
    ) -> Result<(), Errno> {
        let interval = access.tracee.read_time(new, access.unit)?;
        let value = access.tracee.read_time(new + TIME_BYTES, access.unit)?;
        self.get(access, old)?;
        self.armed.remove(&access.timer);
        if !value.is_zero() {
            self.armed.insert(
                access.timer,
                Schedule {
                    next: access.page.deadline(value, absolute),
                    interval,
                },
            );
        }
        Ok(())
    }

    /// Sends a POSIX timer's signal as the kernel would.
    fn notify(&self, id: i32, overrun: u32, find_thread: impl Fn(i32) -> Option<Tracee>) {
        let Some(&Notification {
            signal: Some(signal),
            value,
            thread,
            ..
        }) = self.notifications.get(&id)
        else {
            return;
        };
        // A `siginfo_t`: the signal, no error, the code, padding, and then the fields that timers
        // have.
        let mut info = [0_i32; 32];
        let low = value as i32;
        let high = (value >> 32) as i32;
        info[..8].copy_from_slice(&[signal, 0, libc::SI_TIMER, 0, id, overrun as i32, low, high]);
        // SAFETY: `info` has the size of a `siginfo_t`. A process that is gone needs no signal.
        unsafe {
            match thread.map(find_thread) {
                None => libc::syscall(libc::SYS_rt_sigqueueinfo, self.process, signal, &info),
                Some(Some(thread)) => libc::syscall(
                    libc::SYS_rt_tgsigqueueinfo,
                    self.process,
                    thread.0,
                    signal,
                    &info,
                ),
                // The thread that was to be signalled has ended.
                Some(None) => 0,
            };
        }
    }

    /// The clock of a timerfd and the number of its unread expiries. It gives `None` if
    /// `descriptor` is not a timerfd.
    fn describe(&self, descriptor: i32) -> Option<(TimeBase, u64)> {
        let info =
            fs::read_to_string(format!("/proc/{}/fdinfo/{descriptor}", self.process)).ok()?;
        let base = TimeBase::of(field(&info, "clockid:")?.parse().ok()?)?;
        Some((base, field(&info, "ticks:")?.parse().ok()?))
    }
}

/// One timer as one system call accesses it: from which thread, and in which unit.
#[derive(Clone, Copy)]
struct Access {
    tracee: Tracee,
    page: Page,
    timer: Timer,
    unit: Unit,
}

/// A copy of another process's descriptor.
pub(super) fn borrow_descriptor(process: i32, descriptor: i32) -> io::Result<OwnedFd> {
    let process = pidfd_open(
        Pid::from_raw(process).ok_or(io::ErrorKind::NotFound)?,
        PidfdFlags::empty(),
    )?;
    Ok(pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())?)
}
