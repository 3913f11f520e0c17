//! Tells whether the programs have anything left to do, and how far time may go past those that never stop.
//!
//! A family is idle if every thread is asleep, and none has used the CPU between a reading before the look and one
//! after it. Without the two readings, a thread could wake one that was already looked at and then fall asleep itself.
//!
//! Time stands while a family works, so that a slow machine never makes a program late. But a program may spin until
//! a timer fires, or for ever. So one that has worked for [`PATIENCE`] without a break lets time pass as fast as it
//! uses the CPU, and after [`HOPELESS`] faster and faster.

use std::{os::unix::fs::FileExt, time::Duration};

use super::{
    Notice,
    page::Moment,
    tracer::{Thread, Tracer},
    waits::State,
};

const PATIENCE: Duration = Duration::from_millis(20);
const HOPELESS: Duration = Duration::from_secs(3);
/// The CPU time in which the speed of time doubles, once a family is hopeless.
const DOUBLING: Duration = Duration::from_millis(300);

/// How a family has been using the CPU.
#[derive(Default)]
pub(super) struct Effort {
    /// Whether it was at work at the last look.
    busy: bool,
    /// Its CPU time since time last passed while it was idle.
    unbroken: Duration,
    /// How far its work has paid for time to go.
    paid_until: Moment,
}

impl Effort {
    pub fn spins(&self) -> bool {
        self.busy && self.unbroken > PATIENCE
    }

    fn add(&mut self, cpu_time: Duration, now: Moment) {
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

impl Thread {
    fn is_asleep(&self) -> bool {
        match self.wait.as_ref().map(|wait| wait.state) {
            Some(State::Fired) => false,
            Some(State::Napping) => true,
            Some(State::Waiting) | None => self.suspended || matches!(self.state(), None | Some(b'S' | b'Z' | b'X')),
        }
    }

    /// The letter after its name in `stat`.
    fn state(&self) -> Option<u8> {
        let mut start = [0; 40];
        self.stat.as_ref()?.read_at(&mut start, 0).ok()?;
        start.get(start.iter().rposition(|byte| *byte == b')')? + 2).copied()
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
            if let Some(family) = self.families.get_mut(&thread.family) {
                family.effort.busy = family.effort.busy || !thread.is_asleep();
            }
        }
        self.read_cpu_clocks(now);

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
