//! Tells whether the programs have anything left to do, and how far time may go past those that never stop.
//!
//! A family is idle if every thread is asleep, and none has used the CPU between a reading before the look and one
//! after it. Without the two readings, a thread could wake one that was already looked at and then fall asleep itself.
//!
//! Time stands while a family works, so that a slow machine never makes a program late. But a program may spin until
//! a timer fires, or for ever. So one that has worked for [`PATIENCE`] without a break lets time pass as fast as it
//! uses the CPU, and after [`HOPELESS`] faster and faster.

use std::{fs::File, os::unix::fs::FileExt, time::Duration};

use super::{
    page::Moment,
    tracer::{Thread, Tracer},
    waits::State,
};
use crate::Notice;

const PATIENCE: Duration = Duration::from_millis(20);
const HOPELESS: Duration = Duration::from_secs(3);
/// The CPU time in which the speed of time doubles, once a family is hopeless.
const DOUBLING: Duration = Duration::from_millis(300);
/// How a thread's `syscall` file starts while it waits in `futex`: with that call's number on x86-64.
const IN_FUTEX: &[u8] = b"202 ";

/// How a family has been using the CPU.
#[derive(Default)]
pub(super) struct Effort {
    /// Whether it was at work at the last look.
    busy: bool,
    /// Whether it has used the CPU since it was last seen idle.
    has_run: bool,
    /// Its CPU time since time last passed while it was idle.
    unbroken: Duration,
    /// How far its work has paid for time to go.
    paid_until: Moment,
}

impl Effort {
    pub fn spins(&self) -> bool {
        self.busy && self.unbroken > PATIENCE
    }

    /// A process may come and go between two looks, and its CPU clock goes with it.
    pub fn add_brief_process(&mut self, now: Moment) {
        self.add(Duration::from_micros(500), now);
    }

    fn add(&mut self, cpu_time: Duration, now: Moment) {
        self.has_run = true;
        self.unbroken += cpu_time;
        if self.unbroken > PATIENCE {
            let doublings = self.unbroken.saturating_sub(HOPELESS).div_duration_f64(DOUBLING);
            self.paid_until = self.paid_until.max(now) + cpu_time.mul_f64(doublings.min(20.0).exp2());
        }
    }
}

/// What a look at the programs has found.
pub(super) enum Finding {
    /// Time must stand.
    Busy,
    /// Time may go up to here, and some family is still at work.
    Spinning(Moment),
    Idle,
}

/// A thread's two files under `/proc` that tell whether it sleeps.
///
/// Neither is enough alone. A thread marks itself as sleeping before it checks whether it has to, and if it is preempted
/// just then, `stat` shows it asleep while it waits for the processor. `syscall` knows better, but takes a thread for
/// asleep while another processor is waking it, and while it waits for the disk.
pub(super) struct Vitals {
    stat: Option<File>,
    syscall: Option<File>,
}

impl Vitals {
    pub fn open(process: i32, thread: i32) -> Self {
        let open = |name: &str| File::open(format!("/proc/{process}/task/{thread}/{name}")).ok();
        Self { stat: open("stat"), syscall: open("syscall") }
    }

    /// Whether it sleeps or is dead. Reading these files is most of what virtual time costs, so on one CPU it reads
    /// only one where that is enough.
    fn show_sleep(&self, shares_one_cpu: bool, has_run: bool) -> bool {
        let state_is_asleep = || matches!(self.state(), None | Some(b'S' | b'Z' | b'X'));
        // A thread that has not run since it last slept cannot have been preempted. Only on one CPU is `has_run`
        // sure, as the CPU clock of a thread on another processor may lag.
        if shares_one_cpu && !has_run {
            return state_is_asleep();
        }
        let call = start_of(&self.syscall);
        if call.starts_with(b"running") {
            return false;
        }
        // Only the programs' own threads wake a futex, and they have no other processor to do it from. A thread that
        // has stopped for the tracer at this call is found when the stops are collected, after the look.
        if shares_one_cpu && call.starts_with(IN_FUTEX) {
            return true;
        }
        state_is_asleep()
    }

    /// Whether it is stopped or dead, rather than on its way out after a SIGKILL.
    fn show_stop(&self) -> bool {
        matches!(self.state(), None | Some(b't' | b'Z' | b'X'))
    }

    /// The letter after its name, which is in brackets.
    fn state(&self) -> Option<u8> {
        let stat = start_of(&self.stat);
        stat.get(stat.iter().rposition(|byte| *byte == b')')? + 2).copied()
    }
}

/// The first bytes of a file, or zeroes once its thread is gone.
fn start_of(file: &Option<File>) -> [u8; 40] {
    let mut start = [0; 40];
    let _ = file.as_ref().map(|file| file.read_at(&mut start, 0));
    start
}

impl Thread {
    fn is_asleep(&self, shares_one_cpu: bool, has_run: bool) -> bool {
        match self.wait.as_ref().map(|wait| wait.state) {
            Some(State::Fired) => false,
            Some(State::Napping) => self.vitals.show_stop(),
            _ if self.suspended => self.vitals.show_stop(),
            Some(State::Waiting) | None => self.vitals.show_sleep(shares_one_cpu, has_run),
        }
    }
}

impl Tracer {
    /// Notes that time has passed, which is a break for the families that were idle.
    pub fn time_has_passed(&mut self) {
        let idle = self.families.values_mut().filter(|family| !family.effort.busy);
        idle.for_each(|family| family.effort.unbroken = Duration::ZERO);
    }

    pub fn look(&mut self, now: Moment) -> Finding {
        self.read_cpu_clocks(now);
        self.families.values_mut().for_each(|family| family.effort.busy = false);
        for thread in self.threads.values() {
            let Some(family) = self.families.get_mut(&thread.family) else { continue };
            family.effort.busy = family.effort.busy || !thread.is_asleep(self.shares_one_cpu, family.effort.has_run);
            if family.effort.busy && !family.effort.spins() {
                return Finding::Busy;
            }
        }
        self.read_cpu_clocks(now);
        self.families.values_mut().for_each(|family| family.effort.has_run = family.effort.busy);

        let hopeless = self.families.iter().find(|(_, family)| family.effort.unbroken > HOPELESS + DOUBLING);
        if let Some((id, _)) = hopeless {
            self.notice(*id, Notice::Spins);
        }
        let busy = self.families.values().map(|family| &family.effort).filter(|effort| effort.busy);
        match busy.clone().map(|effort| effort.paid_until).min() {
            None => Finding::Idle,
            Some(limit) if busy.clone().all(Effort::spins) => Finding::Spinning(limit.max(self.page.now())),
            Some(_) => Finding::Busy,
        }
    }

    /// Adds up the CPU time that was used since the last reading, and marks the families that used any as busy.
    fn read_cpu_clocks(&mut self, now: Moment) {
        for process in self.processes.values_mut() {
            let Some(reading) = process.cpu_clock.and_then(|clock| clock.now().ok()) else { continue };
            let used = Duration::from(reading).saturating_sub(process.cpu_time);
            process.cpu_time += used;
            if let Some(family) = self.families.get_mut(&process.family).filter(|_| !used.is_zero()) {
                family.effort.busy = true;
                family.effort.add(used, now);
            }
        }
    }
}
