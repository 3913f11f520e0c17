//! Tells whether the programs have anything left to do, and how far time may go past those that
//! never stop.
//!
//! A process tree is idle if every thread is asleep, and none has used the CPU between a reading
//! before the look and one after it. Without the two readings, a thread could wake one that was
//! already looked at and then fall asleep itself.
//!
//! Time stands still while a process tree works, so that a slow machine never makes a program late.
//! But a program may spin until a timer fires, or for ever. So once a process tree has used
//! [`SPINNING_AFTER`] of CPU time without a break, virtual time passes as fast as it uses the CPU.
//! After [`RUNAWAY_AFTER`] time passes faster and faster.

use std::{fs::File, os::unix::fs::FileExt, time::Duration};

use super::{
    page::Moment,
    tracer::{Thread, Tracer},
    waits::State,
};
use crate::Notice;

/// A process tree that has used this much CPU time without a break counts as spinning.
const SPINNING_AFTER: Duration = Duration::from_millis(20);
/// A process tree that has used this much is taken to spin for ever.
const RUNAWAY_AFTER: Duration = Duration::from_secs(3);
/// Beyond [`RUNAWAY_AFTER`], the speed of time doubles with each such amount of CPU time.
const DOUBLING: Duration = Duration::from_millis(300);
/// How a thread's `syscall` file starts while it waits in `futex`: with that call's number on
/// x86-64.
const IN_FUTEX: &[u8] = b"202 ";

/// How a process tree has been using the CPU.
#[derive(Default)]
pub(super) struct CpuUsage {
    /// Whether it was at work at the last look.
    busy: bool,
    /// Whether it has used the CPU since it was last seen idle.
    has_run: bool,
    /// Its CPU time since time last passed while it was idle.
    unbroken: Duration,
    /// How far the clock may go while it spins. Its use of the CPU moves this forward.
    clock_limit: Moment,
}

impl CpuUsage {
    pub fn spins(&self) -> bool {
        self.busy && self.unbroken > SPINNING_AFTER
    }

    /// Charges a flat amount for a process that has ended. It may have come and gone between two
    /// looks, and its CPU clock is gone with it.
    pub fn add_brief_process(&mut self, now: Moment) {
        self.add(Duration::from_micros(500), now);
    }

    fn add(&mut self, cpu_time: Duration, now: Moment) {
        self.has_run = true;
        self.unbroken += cpu_time;
        if self.unbroken > SPINNING_AFTER {
            let doublings = self
                .unbroken
                .saturating_sub(RUNAWAY_AFTER)
                .div_duration_f64(DOUBLING);
            self.clock_limit =
                self.clock_limit.max(now) + cpu_time.mul_f64(doublings.min(20.0).exp2());
        }
    }
}

/// What a look at the programs has found.
pub(super) enum Finding {
    /// Some process tree is at work, so time must stand still.
    Busy,
    /// Time may go up to here, and some process tree is still at work.
    Spinning(Moment),
    /// Every thread is asleep.
    Idle,
}

/// A thread's two files under `/proc` that tell whether it sleeps.
///
/// Neither is enough alone. A thread marks itself as sleeping before it checks whether it has to.
/// If it is preempted just then, `stat` shows it asleep while it waits for the processor. `syscall`
/// gets that case right, but shows a thread as asleep while another processor is waking it, and
/// while it waits for the disk.
pub(super) struct ProcFiles {
    stat: Option<File>,
    syscall: Option<File>,
}

impl ProcFiles {
    pub fn open(process: i32, thread: i32) -> Self {
        let open = |name: &str| File::open(format!("/proc/{process}/task/{thread}/{name}")).ok();
        Self {
            stat: open("stat"),
            syscall: open("syscall"),
        }
    }

    /// Whether the thread sleeps or is dead. Reading these files is most of what virtual time
    /// costs, so on a single CPU this reads only one of them where that is enough.
    fn show_sleep(&self, shares_one_cpu: bool, has_run: bool) -> bool {
        let state_is_asleep = || matches!(self.state(), None | Some(b'S' | b'Z' | b'X'));
        // A thread that has not run since it last slept cannot have been preempted. Only on one CPU
        // is `has_run` sure, as the CPU clock of a thread on another processor may lag.
        if shares_one_cpu && !has_run {
            return state_is_asleep();
        }
        let call = start_of(&self.syscall);
        if call.starts_with(b"running") {
            return false;
        }
        // Only the programs' own threads wake a futex, and they have no other processor to do it
        // from. A thread that has stopped for the tracer at this call is found when the stops are
        // collected, after the look.
        if shares_one_cpu && call.starts_with(IN_FUTEX) {
            return true;
        }
        state_is_asleep()
    }

    /// Whether the thread is stopped or dead, rather than on its way out after a SIGKILL.
    fn show_stop(&self) -> bool {
        matches!(self.state(), None | Some(b't' | b'Z' | b'X'))
    }

    /// The thread's state, as ps(1) shows it: `S` is asleep, `t` is stopped for the tracer, and `Z`
    /// and `X` are dead.
    fn state(&self) -> Option<u8> {
        let stat = start_of(&self.stat);
        // The letter follows the thread's name, which is in brackets.
        let name_end = stat.iter().rposition(|byte| *byte == b')')?;
        stat.get(name_end + 2).copied()
    }
}

/// The first bytes of a file, or zeroes once its thread is gone.
fn start_of(file: &Option<File>) -> [u8; 40] {
    let mut start = [0; 40];
    if let Some(file) = file {
        let _ = file.read_at(&mut start, 0);
    }
    start
}

impl Thread {
    fn is_asleep(&self, shares_one_cpu: bool, has_run: bool) -> bool {
        match self.wait.as_ref().map(|wait| wait.state) {
            Some(State::Fired) => false,
            Some(State::Napping) => self.proc_files.show_stop(),
            _ if self.suspended => self.proc_files.show_stop(),
            Some(State::Waiting) | None => self.proc_files.show_sleep(shares_one_cpu, has_run),
        }
    }
}

impl Tracer {
    /// Notes that time has passed, which is a break for the process trees that were idle.
    pub fn time_has_passed(&mut self) {
        for tree in self.trees.values_mut().filter(|tree| !tree.usage.busy) {
            tree.usage.unbroken = Duration::ZERO;
        }
    }

    /// Looks at every thread, and says whether time may pass.
    pub fn look(&mut self, now: Moment) -> Finding {
        self.read_cpu_clocks(now);
        for tree in self.trees.values_mut() {
            tree.usage.busy = false;
        }
        for thread in self.threads.values() {
            let Some(tree) = self.trees.get_mut(&thread.tree) else {
                continue;
            };
            tree.usage.busy =
                tree.usage.busy || !thread.is_asleep(self.shares_one_cpu, tree.usage.has_run);
            if tree.usage.busy && !tree.usage.spins() {
                return Finding::Busy;
            }
        }
        self.read_cpu_clocks(now);
        for tree in self.trees.values_mut() {
            tree.usage.has_run = tree.usage.busy;
        }

        let runaway = self
            .trees
            .iter()
            .find(|(_, tree)| tree.usage.unbroken > RUNAWAY_AFTER + DOUBLING);
        if let Some((id, _)) = runaway {
            self.notice(*id, Notice::Spins);
        }
        let busy = self
            .trees
            .values()
            .map(|tree| &tree.usage)
            .filter(|usage| usage.busy);
        match busy.clone().map(|usage| usage.clock_limit).min() {
            None => Finding::Idle,
            Some(limit) if busy.clone().all(CpuUsage::spins) => {
                Finding::Spinning(limit.max(self.page.now()))
            }
            Some(_) => Finding::Busy,
        }
    }

    /// Adds up the CPU time that was used since the last reading, and marks the process trees that
    /// used any as busy.
    fn read_cpu_clocks(&mut self, now: Moment) {
        for process in self.processes.values_mut() {
            let Some(reading) = process.cpu_clock.and_then(|clock| clock.now().ok()) else {
                continue;
            };
            let used = Duration::from(reading).saturating_sub(process.cpu_time);
            process.cpu_time += used;
            if !used.is_zero()
                && let Some(tree) = self.trees.get_mut(&process.tree)
            {
                tree.usage.busy = true;
                tree.usage.add(used, now);
            }
        }
    }
}
