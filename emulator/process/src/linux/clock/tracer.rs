//! Keeps track of every traced thread, and answers each of their stops.
//!
//! Threads belong to processes, which own the timers, and processes belong to process trees: a
//! keeper with all its descendants. The tracer learns of a new thread from its first stop, and
//! reads its process and parent from `/proc`. When the filter stops a thread at a call with a
//! timeout, the call becomes a [`Wait`]. Any other call is answered from the clock's page or the
//! timers, or passed on to the kernel.

use std::{
    collections::BTreeMap,
    ffi::CString,
    io,
    sync::{
        Arc,
        atomic::{AtomicI32, Ordering},
    },
    time::Duration,
};

use nix::{
    sys::signal::{SIGKILL, kill},
    time::{ClockId, clock_getcpuclockid},
};

use super::{
    filter::WITHHELD_CALLS,
    go,
    idle::{CpuUsage, ProcFiles},
    page::{Moment, Page, TimeBase},
    timers::{TIMER_CALLS, Timers, Verdict, borrow_descriptor},
    tracee::{self, Registers, Stop, Tracee, Unit, arguments, field},
    vdso,
    waits::{State, Wait},
};
use crate::Notice;

/// The signals that a faulty instruction raises.
const FAULTS: [i32; 6] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGTRAP,
    libc::SIGSYS,
];

/// How many stops are answered in one go. A thread that stops again at once must not keep the
/// tracer from its other work.
const STOPS_AT_ONCE: usize = 64;

/// A keeper with all its descendants. Its ID is the keeper's process ID.
pub(super) struct ProcessTree {
    pub name: String,
    /// Where its processes find the clock's page.
    pub page_path: CString,
    /// Set to the signal of a fault for which the tracer had to kill the program.
    /// [`crate::Process`] reports that as the exit code.
    pub fault: Arc<AtomicI32>,
    pub usage: CpuUsage,
}

pub(super) struct Process {
    pub tree: i32,
    pub cpu_clock: Option<ClockId>,
    /// The last reading of `cpu_clock`.
    pub cpu_time: Duration,
    /// Whether it is the first of its process namespace.
    is_init: bool,
    is_go: bool,
    timers: Timers,
}

pub(super) struct Thread {
    pub process: i32,
    pub tree: i32,
    pub proc_files: ProcFiles,
    pub wait: Option<Wait>,
    pub suspended: bool,
    /// Whether one of its waits has ended since the last look, and it has not begun another.
    pub just_woken: bool,
    /// Its ID in its own process namespace.
    inner_id: i32,
    /// A wait that a signal interrupted, and that the kernel will start again.
    cut_short: Option<Wait>,
    /// The system call of its last wait.
    last_wait: i64,
}

pub(super) struct Tracer {
    pub page: Page,
    /// Whether the tracer and every traced thread are confined to the same CPU.
    pub shares_one_cpu: bool,
    pub trees: BTreeMap<i32, ProcessTree>,
    pub processes: BTreeMap<i32, Process>,
    pub threads: BTreeMap<Tracee, Thread>,
    /// All that has been noticed so far, each thing once.
    pub notices: Vec<Notice>,
}

impl Tracer {
    pub fn new(page: Page, shares_one_cpu: bool) -> Self {
        Self {
            shares_one_cpu,
            page,
            trees: BTreeMap::new(),
            processes: BTreeMap::new(),
            threads: BTreeMap::new(),
            notices: vec![],
        }
    }

    pub fn trace(&mut self, keeper: Tracee, tree: ProcessTree) -> io::Result<()> {
        keeper.seize()?;
        self.trees.insert(keeper.0, tree);
        self.adopt(keeper);
        Ok(())
    }

    /// Answers the stops that are waiting, and says whether there were any.
    pub fn answer_stops(&mut self) -> bool {
        let mut any = false;
        for (tracee, stop) in std::iter::from_fn(tracee::next_stop).take(STOPS_AT_ONCE) {
            let _ = self.answer(tracee, stop);
            any = true;
        }
        any
    }

    /// As [`answer_stops`](Self::answer_stops), but says only whether one was from a process tree
    /// that does not spin.
    pub fn answer_stops_of_idle_trees(&mut self) -> bool {
        let mut any = false;
        for (tracee, stop) in std::iter::from_fn(tracee::next_stop).take(STOPS_AT_ONCE) {
            let tree = self
                .threads
                .get(&tracee)
                .and_then(|thread| self.trees.get(&thread.tree));
            any |= tree.is_none_or(|tree| !tree.usage.spins());
            let _ = self.answer(tracee, stop);
        }
        any
    }

    /// Ends the waits and fires the timers that are due at `now`, and says whether there were any.
    pub fn fire(&mut self, now: Moment) -> bool {
        let any_wait = self.end_waits(now);
        let any_timer = self.fire_timers(now);
        any_wait || any_timer
    }

    fn end_waits(&mut self, now: Moment) -> bool {
        let mut any = false;
        for (tracee, thread) in &mut self.threads {
            let Some(wait) = thread
                .wait
                .as_mut()
                .filter(|wait| wait.state != State::Fired)
            else {
                continue;
            };
            let spins = || {
                self.trees
                    .get(&thread.tree)
                    .is_some_and(|tree| tree.usage.spins())
            };
            if wait.deadline <= now && (now - wait.deadline >= wait.leeway || spins()) {
                any = true;
                thread.just_woken = true;
                let is_over = wait.fire(*tracee);
                if is_over {
                    thread.wait = None;
                }
            }
        }
        any
    }

    fn fire_timers(&mut self, now: Moment) -> bool {
        let mut any = false;
        let mut refusals = Vec::new();
        for (id, process) in &mut self.processes {
            let find_thread = |inner_id: i32| {
                let mut threads = self.threads.iter();
                threads
                    .find(|(_, thread)| thread.process == *id && thread.inner_id == inner_id)
                    .map(|(id, _)| *id)
            };
            match process.timers.fire(now, find_thread) {
                Ok(fired) => any |= fired,
                Err(error) => refusals.push((process.tree, error)),
            }
        }
        for (tree, error) in refusals {
            self.timerfd_refused(tree, &error);
        }
        any
    }

    /// Says whether a thread has just been woken, and forgets it. Such a thread is likely to stop
    /// again very soon.
    pub fn take_just_woken(&mut self) -> bool {
        let mut any = false;
        for thread in self.threads.values_mut() {
            any |= thread.just_woken;
            thread.just_woken = false;
        }
        any
    }

    /// Ends the first nap if it is over before `limit`, by moving only the programs' clock. Says
    /// whether it did.
    pub fn end_nap_before(&mut self, limit: Moment) -> bool {
        let waits = self
            .threads
            .values()
            .filter_map(|thread| thread.wait.as_ref());
        let naps = waits.filter(|wait| wait.state == State::Napping);
        let Some(end) = naps
            .map(|nap| nap.deadline)
            .min()
            .filter(|end| *end < limit)
        else {
            return false;
        };
        self.page.advance_to(end);
        self.fire(end)
    }

    /// The first deadline in the process trees that `counts` picks.
    pub fn next_deadline(&self, counts: impl Fn(&ProcessTree) -> bool) -> Option<Moment> {
        let waits = self
            .threads
            .values()
            .filter_map(|thread| Some((thread.tree, thread.wait.as_ref()?.latest())));
        let timers = self
            .processes
            .values()
            .filter_map(|it| Some((it.tree, it.timers.next_deadline()?)));
        let counted = waits
            .chain(timers)
            .filter(|(tree, _)| self.trees.get(tree).is_none_or(&counts));
        counted.map(|(_, deadline)| deadline).min()
    }

    /// Records a notice about a process tree, unless it has been recorded before. `notice` is given
    /// the process tree's name.
    pub fn notice(&mut self, tree: i32, notice: impl FnOnce(String) -> Notice) {
        let Some(tree) = self.trees.get(&tree) else {
            return;
        };
        let notice = notice(tree.name.clone());
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    fn timerfd_refused(&mut self, tree: i32, error: &io::Error) {
        // The process or its descriptor may just have gone.
        if !matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EBADF)) {
            self.notice(tree, |program| Notice::Timerfd {
                program,
                cause: error.to_string(),
            });
        }
    }

    /// Starts to keep track of a thread, unless it is known. Its own first stop and the report from
    /// the thread that created it come in either order.
    fn adopt(&mut self, tracee: Tracee) -> Option<()> {
        if self.threads.contains_key(&tracee) {
            return Some(());
        }
        let status = tracee.status();
        let number = |name: &str| field(&status, name)?.parse::<i32>().ok();
        // A thread without a tracer has lived and died already.
        if number("TracerPid:")? == 0 {
            return None;
        }
        // The kernel calls a process a thread group. The `NS` fields end with the ID in the
        // innermost namespace.
        let id = number("Tgid:")?;
        let parent = self.processes.get(&number("PPid:")?);
        let tree = parent.map_or(id, |parent| parent.tree);
        let process = self.processes.entry(id).or_insert_with(|| Process {
            tree,
            cpu_clock: clock_getcpuclockid(Tracee(id).pid()).ok(),
            cpu_time: Duration::ZERO,
            is_init: number("NStgid:") == Some(1),
            is_go: false,
            timers: Timers::new(id),
        });
        let thread = Thread {
            process: id,
            tree: process.tree,
            proc_files: ProcFiles::open(id, tracee.0),
            wait: None,
            suspended: false,
            just_woken: false,
            inner_id: number("NSpid:").unwrap_or(tracee.0),
            cut_short: None,
            last_wait: 0,
        };
        self.threads.insert(tracee, thread);
        Some(())
    }

    fn forget(&mut self, tracee: Tracee) {
        self.threads.remove(&tracee);
        // A process's first thread is reported last, and a keeper outlives the rest of its process
        // tree.
        let process = self.processes.remove(&tracee.0);
        if let Some(tree) = process.and_then(|process| self.trees.get_mut(&process.tree)) {
            tree.usage.add_brief_process(self.page.now());
        }
        self.trees.remove(&tracee.0);
    }

    /// Handles one stop, and resumes the thread unless it is to stay stopped.
    fn answer(&mut self, tracee: Tracee, stop: Stop) -> nix::Result<()> {
        if let Stop::Died = stop {
            self.forget(tracee);
            return Ok(());
        }
        self.adopt(tracee);
        let Some(thread) = self.threads.get_mut(&tracee) else {
            return tracee.resume(0);
        };
        thread.suspended = matches!(stop, Stop::Suspended);
        match stop {
            Stop::Suspended => return tracee.stay_suspended(),
            Stop::Filtered => return self.call_begins(tracee),
            Stop::Signal(signal) => return self.deliver(tracee, signal),
            // The tracer asks for this stop only at the end of a wait, or of a call that creates a
            // timer.
            Stop::Syscall => match (thread.wait.take(), self.processes.get_mut(&thread.process)) {
                (Some(wait), _) => {
                    thread.just_woken = true;
                    thread.cut_short = wait.end(tracee, self.page)?;
                }
                (None, Some(process)) => _ = process.timers.created(tracee, &tracee.registers()?),
                (None, None) => {}
            },
            Stop::Cloned => _ = self.adopt(tracee.other_thread()?),
            Stop::Exec => self.after_exec(tracee)?,
            Stop::Trapped | Stop::Died => {}
        }
        tracee.resume(0)
    }

    fn after_exec(&mut self, tracee: Tracee) -> nix::Result<()> {
        // Whichever thread called `exec` takes the ID of the process, and is its only thread
        // afterwards.
        self.threads.remove(&tracee.other_thread()?);
        self.threads.remove(&tracee);
        self.adopt(tracee);
        let Some(process) = self.processes.get_mut(&tracee.0) else {
            return Ok(());
        };
        process.timers.after_exec();
        process.is_go = go::is_go(tracee);
        let page_path = self
            .trees
            .get(&process.tree)
            .map(|tree| tree.page_path.as_c_str());
        vdso::install(tracee, page_path.unwrap_or_default())
    }

    /// Passes a signal on to the thread that it has stopped.
    fn deliver(&mut self, tracee: Tracee, signal: i32) -> nix::Result<()> {
        let Some(thread) = self.threads.get_mut(&tracee) else {
            return tracee.resume(signal);
        };
        // A handler makes the interrupted call fail rather than start again.
        if thread.cut_short.is_some() && tracee.catches(signal) {
            thread.cut_short = None;
        }
        // The kernel does not let a fault kill the first process of a namespace while that is
        // traced. It would repeat the instruction for ever.
        let is_init = self
            .processes
            .get(&thread.process)
            .is_some_and(|process| process.is_init);
        if is_init && FAULTS.contains(&signal) && tracee.has_faulted() && !tracee.catches(signal) {
            if let Some(tree) = self.trees.get(&thread.tree) {
                tree.fault.store(signal, Ordering::Relaxed);
            }
            return kill(tracee.pid(), SIGKILL);
        }
        tracee.resume(signal)
    }

    /// Handles a call that the filter has caught.
    fn call_begins(&mut self, tracee: Tracee) -> nix::Result<()> {
        let registers = tracee.registers()?;
        let Some(thread) = self.threads.get_mut(&tracee) else {
            return tracee.resume(0);
        };
        thread.wait = Wait::begin(tracee, &registers, self.page, thread.cut_short.take());
        if let Some(wait) = &mut thread.wait {
            let call = registers.orig_rax as i64;
            let is_go = self
                .processes
                .get(&thread.process)
                .is_some_and(|process| process.is_go);
            if is_go
                && go::is_monitors_sleep(
                    thread.last_wait,
                    call,
                    wait.deadline.saturating_sub(self.page.now()),
                )
            {
                wait.leeway = go::OVERSLEEP;
            }
            thread.last_wait = call;
            thread.just_woken = false;
            return Ok(());
        }
        let process = thread.process;
        match self.handle_call(tracee, process, &registers) {
            Verdict::Answer(result) => tracee.skip_call(&registers, result)?,
            Verdict::Watch => return tracee.resume_until_return(),
            Verdict::Pass => {}
        }
        tracee.resume(0)
    }

    /// Handles a call that is not a wait.
    fn handle_call(&mut self, tracee: Tracee, id: i32, registers: &Registers) -> Verdict {
        let Some(process) = self.processes.get_mut(&id) else {
            return Verdict::Pass;
        };
        let tree = process.tree;
        let [first, second, _, fourth, ..] = arguments(registers);
        let answer = |written: nix::Result<()>| {
            Verdict::Answer(written.map_or(-i64::from(libc::EFAULT), |()| 0))
        };
        match registers.orig_rax as i64 {
            libc::SYS_clock_gettime if let Some(base) = TimeBase::of(first) => {
                answer(tracee.write_time(second, Unit::Timespec, self.page.read(base)))
            }
            libc::SYS_gettimeofday => {
                answer(tracee.write_time(first, Unit::Timeval, self.page.read(TimeBase::Wall)))
            }
            libc::SYS_time => {
                let seconds = self.page.read(TimeBase::Wall).as_secs();
                let _ = tracee.write(first, &seconds.to_ne_bytes());
                Verdict::Answer(seconds as i64)
            }
            libc::SYS_connect | libc::SYS_listen => {
                if let Ok(socket) = borrow_descriptor(id, first as i32) {
                    crate::socket::send_at_once(socket);
                }
                Verdict::Pass
            }
            libc::SYS_setsockopt => {
                if tracee
                    .read_time(fourth, Unit::Timeval)
                    .is_ok_and(|timeout| !timeout.is_zero())
                {
                    self.notice(tree, Notice::SocketTimeout);
                }
                Verdict::Pass
            }
            libc::SYS_sched_setaffinity => {
                // The program may be leaving the one CPU, so the shortcuts in `idle` are no longer
                // safe.
                self.shares_one_cpu = false;
                Verdict::Pass
            }
            libc::SYS_ptrace => {
                self.notice(tree, Notice::Debugger);
                Verdict::Pass
            }
            call if WITHHELD_CALLS.contains(&call) => Verdict::Answer(-i64::from(libc::ENOSYS)),
            call if TIMER_CALLS.contains(&call) => process
                .timers
                .call(tracee, registers, self.page)
                .unwrap_or_else(|error| {
                    self.timerfd_refused(tree, &error);
                    Verdict::Pass
                }),
            _ => Verdict::Pass,
        }
    }
}
