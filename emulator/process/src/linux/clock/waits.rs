//! System calls that wait with a timeout.
//!
//! At the start of such a call, the tracer notes its virtual deadline and lets it run with no
//! timeout. At the deadline it interrupts the thread. At the call's end it puts the arguments back,
//! and turns its own interruption into the result of a timeout. A call that had ended for another
//! reason keeps its result. Most waits are a `futex`, the call that locks and condition variables
//! are built on, or a wait for descriptors such as `epoll_wait`.

use std::time::Duration;

use super::{
    page::{Moment, Page, TimeBase},
    tracee::{Registers, Tracee, Unit, argument, arguments},
};

/// How a call takes its timeout.
#[derive(Clone, Copy)]
pub(super) enum Timeout {
    Milliseconds,
    Pointer(Unit),
}

const TIMESPEC: Timeout = Timeout::Pointer(Unit::Timespec);

/// Each call, with the index of its timeout among its arguments.
pub(super) const TIMED_CALLS: [(i64, usize, Timeout); 14] = [
    (libc::SYS_nanosleep, 0, TIMESPEC),
    (libc::SYS_clock_nanosleep, 2, TIMESPEC),
    (libc::SYS_futex, 3, TIMESPEC),
    (libc::SYS_epoll_wait, 3, Timeout::Milliseconds),
    (libc::SYS_epoll_pwait, 3, Timeout::Milliseconds),
    (libc::SYS_epoll_pwait2, 3, TIMESPEC),
    (libc::SYS_poll, 2, Timeout::Milliseconds),
    (libc::SYS_ppoll, 2, TIMESPEC),
    (libc::SYS_select, 4, Timeout::Pointer(Unit::Timeval)),
    (libc::SYS_pselect6, 4, TIMESPEC),
    (libc::SYS_rt_sigtimedwait, 2, TIMESPEC),
    (libc::SYS_semtimedop, 3, TIMESPEC),
    (libc::SYS_mq_timedsend, 4, TIMESPEC),
    (libc::SYS_mq_timedreceive, 4, TIMESPEC),
];

/// The bits of `futex`'s second argument that are not flags.
pub(super) const FUTEX_COMMAND: u64 = 0x7f;
pub(super) const FUTEX_WAITS: [i32; 2] = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET];

/// `ERESTARTNOHAND`: the result of a call that the kernel makes again, unless a signal's handler
/// runs. Only a tracer sees it.
const RESTART_UNLESS_HANDLED: i64 = -514;
/// All the results with which the kernel marks a call to be made again.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;
/// A sleep up to this long is a nap: the thread spends it stopped at the start of the call, which
/// takes one stop where other waits take two. Go's monitor thread naps all the time. A signal has
/// to wait for the nap's end.
const LONGEST_NAP: Duration = Duration::from_millis(10);

/// A call that is waiting.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub deadline: Moment,
    pub state: State,
    /// How much later it may end, unless its process tree spins.
    pub leeway: Duration,
    /// As the program made the call.
    registers: Registers,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// The thread is kept stopped, and its call is skipped.
    Napping,
    /// The thread is in the kernel.
    Waiting,
    /// The thread has been interrupted, and has not stopped yet.
    Fired,
}

impl Wait {
    /// Starts the call that the filter caught. It gives `None` if the call needs no help, and is to
    /// run as it is.
    ///
    /// `cut_short` is the thread's last wait, if a signal interrupted that and the kernel is making
    /// the call again. It then keeps its deadline.
    pub fn begin(
        tracee: Tracee,
        registers: &Registers,
        page: Page,
        cut_short: Option<Self>,
    ) -> Option<Self> {
        let call = registers.orig_rax as i64;
        let (_, index, timeout) = TIMED_CALLS
            .into_iter()
            .find(|(number, ..)| *number == call)?;
        let deadline = match cut_short {
            Some(earlier) if earlier.registers.rip == registers.rip => earlier.deadline,
            _ => deadline_of(tracee, registers, index, timeout, page)?,
        };
        let is_sleep = call == libc::SYS_nanosleep || call == libc::SYS_clock_nanosleep;
        if is_sleep && deadline.saturating_sub(page.now()) <= LONGEST_NAP {
            tracee.skip_call(registers, 0).ok()?;
            return Some(Self {
                deadline,
                state: State::Napping,
                leeway: Duration::ZERO,
                registers: *registers,
            });
        }
        let mut endless = *registers;
        match timeout {
            _ if is_sleep => endless.orig_rax = libc::SYS_pause as u64,
            Timeout::Milliseconds => *argument(&mut endless, index) = u64::MAX,
            Timeout::Pointer(_) => *argument(&mut endless, index) = 0,
        }
        tracee.set_registers(&endless).ok()?;
        tracee.resume_until_return().ok()?;
        Some(Self {
            deadline,
            state: State::Waiting,
            leeway: Duration::ZERO,
            registers: *registers,
        })
    }

    /// When it must end.
    pub fn latest(&self) -> Moment {
        self.deadline.saturating_add(self.leeway)
    }

    /// Wakes the thread at the deadline, and says whether that is the end of the call.
    pub fn fire(&mut self, tracee: Tracee) -> bool {
        let was_napping = self.state == State::Napping;
        let _ = if was_napping {
            tracee.resume(0)
        } else {
            tracee.interrupt()
        };
        self.state = State::Fired;
        was_napping
    }

    /// Finishes the call, which has returned. If a signal cut it short, the wait is given back for
    /// when the call is made again.
    pub fn end(self, tracee: Tracee, page: Page) -> nix::Result<Option<Self>> {
        let returned = tracee.registers()?.rax as i64;
        // A traced thread is interrupted even by signals that it ignores.
        let interrupted = returned == -i64::from(libc::EINTR) || RESTARTS.contains(&returned);
        let result = match self.state {
            State::Fired if interrupted => self.time_out(tracee),
            _ if interrupted => RESTART_UNLESS_HANDLED,
            _ => returned,
        };
        self.tell_time_left(tracee, self.deadline.saturating_sub(page.now()), result);
        tracee.set_registers(&Registers {
            rax: result as u64,
            ..self.registers
        })?;
        Ok((result == RESTART_UNLESS_HANDLED).then_some(self))
    }

    /// Does what the call does when its time is up, and gives its result.
    fn time_out(&self, tracee: Tracee) -> i64 {
        match self.registers.orig_rax as i64 {
            libc::SYS_futex | libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive => {
                -i64::from(libc::ETIMEDOUT)
            }
            libc::SYS_rt_sigtimedwait | libc::SYS_semtimedop => -i64::from(libc::EAGAIN),
            libc::SYS_select | libc::SYS_pselect6 => {
                // These report the descriptors that are ready in their three sets of bits, so empty
                // those.
                let [count, read, write, except, ..] = arguments(&self.registers);
                let none = vec![0; (count as u16).div_ceil(64) as usize * 8];
                for set in [read, write, except].into_iter().filter(|set| *set != 0) {
                    let _ = tracee.write(set, &none);
                }
                0
            }
            _ => 0,
        }
    }

    /// Writes the time that is left into the program's memory, for the calls that report it.
    fn tell_time_left(&self, tracee: Tracee, left: Duration, result: i64) {
        let [_, second, third, fourth, fifth, _] = arguments(&self.registers);
        let cut_short = result == RESTART_UNLESS_HANDLED;
        // The kernel also ignores a failure to write, as to a timeout in read-only memory.
        let _ = match self.registers.orig_rax as i64 {
            libc::SYS_nanosleep if cut_short => tracee.write_time(second, Unit::Timespec, left),
            libc::SYS_clock_nanosleep if cut_short && second == 0 => {
                tracee.write_time(fourth, Unit::Timespec, left)
            }
            libc::SYS_ppoll => tracee.write_time(third, Unit::Timespec, left),
            libc::SYS_select => tracee.write_time(fifth, Unit::Timeval, left),
            libc::SYS_pselect6 => tracee.write_time(fifth, Unit::Timespec, left),
            _ => Ok(()),
        };
    }
}

/// When a call times out. It gives `None` if the timeout is zero, invalid, or counted in CPU time.
fn deadline_of(
    tracee: Tracee,
    registers: &Registers,
    index: usize,
    timeout: Timeout,
    page: Page,
) -> Option<Moment> {
    let arguments = arguments(registers);
    let length = match timeout {
        // Go rounds its timers down to milliseconds, and would wake once more for the rest. Kernels
        // allow such slack too.
        Timeout::Milliseconds => Duration::from_millis(u64::from(arguments[index] as u32) + 1),
        Timeout::Pointer(unit) => tracee.read_time(arguments[index], unit).ok()?,
    };
    let [first, second, ..] = arguments;
    let absolute = match registers.orig_rax as i64 {
        libc::SYS_clock_nanosleep => {
            let base = TimeBase::of(first)?;
            let is_absolute = second & libc::TIMER_ABSTIME as u64 != 0;
            is_absolute.then_some(base)
        }
        libc::SYS_futex if second & FUTEX_COMMAND == libc::FUTEX_WAIT as u64 => None,
        libc::SYS_futex if second & libc::FUTEX_CLOCK_REALTIME as u64 == 0 => {
            Some(TimeBase::Monotonic)
        }
        libc::SYS_futex | libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive => {
            Some(TimeBase::Wall)
        }
        _ => None,
    };
    (!length.is_zero()).then(|| page.deadline(length, absolute))
}
