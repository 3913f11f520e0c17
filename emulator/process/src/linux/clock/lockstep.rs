//! Keeps a paused tokio runtime and the traced programs on one clock.
//!
//! The runtime parks when it has nothing to do, and a paused one then jumps to its next timer. [`Lockstep::before_park`]
//! runs just before that. If a program may have been woken, or has a deadline, it serves the programs until they are
//! idle. It then makes the runtime poll its sockets once more, in case they have sent something. Only when a whole
//! round has passed with no word in either direction does the runtime get to jump.

#![allow(unsafe_code)]

use std::{
    ffi::CString,
    io,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            ffi::OsStrExt,
            net::{SocketAddr, UnixDatagram},
        },
    },
    path::{Path, PathBuf},
    pin::Pin,
    process::Child,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicI32, Ordering},
    },
    task::{Context, Waker},
    time::{Duration, SystemTime},
};

use nix::sys::{
    signal::{SIGCHLD, SigSet},
    time::TimeSpec,
};
use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, PidfdFlags, pidfd_open},
    thread::{CpuSet, sched_getaffinity, sched_setaffinity},
};
use tokio::{
    sync::Notify,
    time::{Instant, Sleep},
};

use super::{
    PAGE_IN_SANDBOX,
    idle::{Effort, Finding},
    install_filter,
    page::{Moment, Page, START},
    tracee::{Tracee, field},
    tracer::{Family, Tracer},
};
use crate::{
    Error, Notice,
    linux::helper::{self, Role},
};

/// The step of tokio's clock.
const TICK: Duration = Duration::from_millis(1);
/// After this much real time with a busy program, the runtime gets a turn to answer it.
const TURN: Duration = Duration::from_millis(2);
/// A thread that falls asleep without a timeout tells nobody. So the tracer looks again, first after this long.
const FIRST_PAUSE: Duration = Duration::from_micros(40);
/// This many rounds at one instant are a program and the runtime that keep each other busy.
const MOST_ROUNDS: u32 = 2000;
/// The programs are looked at this often even if nothing should have woken them.
const LONGEST_JUMP: Duration = Duration::from_secs(60);

pub(crate) struct Lockstep {
    page: Page,
    page_path: PathBuf,
    /// The runtime's time when it started.
    start: OnceLock<Instant>,
    touched: AtomicBool,
    state: Mutex<State>,
    noticed: Notify,
    _cpu: Option<UnixDatagram>,
}

struct State {
    tracer: Tracer,
    /// When the programs next need attention, and the timer that keeps the runtime from jumping past that.
    due: Moment,
    timer: Option<Pin<Box<Sleep>>>,
    /// The time of the last round, and how many rounds there have been at it.
    instant: Moment,
    rounds: u32,
    /// How many of the tracer's notices have been handed out.
    told: usize,
}

impl Lockstep {
    pub fn new(epoch: SystemTime, scratch: &Path) -> Result<Self, Error> {
        Self::check_permission()?;
        let page_path = scratch.join("clock");
        let page = Page::create(&page_path, epoch).map_err(|error| Error::VirtualTime(error.to_string()))?;
        // Blocked in every thread, the signal stays pending until the tracer waits for it.
        SigSet::from(SIGCHLD).thread_block().map_err(|error| Error::VirtualTime(error.to_string()))?;
        let cpu = claim_cpu();
        let state = State {
            tracer: Tracer::new(page, cpu.is_some()),
            due: START,
            timer: None,
            instant: START,
            rounds: 0,
            told: 0,
        };
        Ok(Self {
            page,
            page_path,
            start: OnceLock::new(),
            touched: AtomicBool::new(false),
            state: Mutex::new(state),
            noticed: Notify::new(),
            _cpu: cpu,
        })
    }

    pub fn check_permission() -> Result<(), Error> {
        let own_status = Tracee(std::process::id() as i32).status();
        if field(&own_status, "TracerPid:").is_some_and(|tracer| tracer != "0") {
            return Err(Error::VirtualTime("a debugger is attached, and a program can have only one tracer".into()));
        }
        let (mut keeper, _socket) = helper::start(Role::Keeper, None).map_err(Error::start)?;
        let seized = Tracee(keeper.id() as i32).seize();
        let _ = keeper.kill();
        let _ = keeper.wait();
        seized.map_err(|error| {
            let cure =
                "allow it with `sysctl kernel.yama.ptrace_scope=1`, or in a container with `--cap-add SYS_PTRACE`";
            Error::VirtualTime(format!("ptrace is refused ({}); {cure}", error.desc()))
        })?;
        // A filter holds only for the thread that installs it. This one has no tracer, and ends at once.
        std::thread::spawn(install_filter)
            .join()
            .unwrap_or_else(|_| Err(Error::VirtualTime("seccomp is refused".into())))
    }

    /// Waits for the processes that the kernel killed when the tracer's thread ended.
    pub fn await_deaths(&self) {
        let processes = std::mem::take(&mut self.state.lock().tracer.processes);
        for process in processes.into_keys().filter_map(|id| pidfd_open(Pid::from_raw(id)?, PidfdFlags::empty()).ok()) {
            let _ = poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&Timespec { tv_sec: 2, tv_nsec: 0 }));
        }
    }

    pub fn page_path(&self) -> &Path {
        &self.page_path
    }

    pub fn touch(&self) {
        self.touched.store(true, Ordering::Relaxed);
    }

    /// Traces a keeper that has not started its program yet. This must be called on the runtime's thread.
    pub fn trace(&self, keeper: &Child, name: &str, in_sandbox: bool, fault: &Arc<AtomicI32>) -> io::Result<()> {
        let page_path = if in_sandbox { Path::new(PAGE_IN_SANDBOX) } else { &self.page_path };
        let page_path = CString::new(page_path.as_os_str().as_bytes())?;
        let family = Family { name: name.to_owned(), page_path, fault: fault.clone(), effort: Effort::default() };
        self.touch();
        // The default would more than double the tracer's shortest pause.
        rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1000))?;
        self.state.lock().tracer.trace(Tracee(keeper.id() as i32), family)
    }

    pub async fn next_notice(&self) -> Notice {
        loop {
            {
                let state = &mut *self.state.lock();
                if let Some(notice) = state.tracer.notices.get(state.told) {
                    state.told += 1;
                    return notice.clone();
                }
            }
            self.noticed.notified().await;
        }
    }

    /// Shows the programs the time, before the runtime's tasks can wake any of them.
    pub fn after_park(&self) {
        self.page.advance_to(self.now());
    }

    pub fn before_park(&self) {
        let now = self.now();
        let state = &mut *self.state.lock();
        let touched = self.touched.swap(false, Ordering::Relaxed);
        if state.tracer.threads.is_empty() || (!touched && now < state.due) {
            return;
        }
        if now > state.instant {
            state.instant = now;
            state.rounds = 0;
            state.tracer.time_has_passed();
        }
        state.rounds += 1;
        let limit = serve(&mut state.tracer, now);
        if state.tracer.notices.len() > state.told {
            self.noticed.notify_one();
        }
        match limit {
            None => self.touch(),
            Some(limit) if state.rounds > MOST_ROUNDS => return self.wake_at(state, limit.min(now + 100 * TICK)),
            Some(limit) => self.wake_at(state, limit),
        }
        // With a task to run, the runtime polls its sockets and does not move its clock.
        tokio::spawn(async {});
    }

    fn start(&self) -> Instant {
        *self.start.get_or_init(Instant::now)
    }

    fn now(&self) -> Moment {
        START + self.start().elapsed()
    }

    fn wake_at(&self, state: &mut State, due: Moment) {
        state.due = due;
        let at = self.start() + (due - START);
        let timer = state.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(at)));
        timer.as_mut().reset(at);
        // Nothing needs waking: the runtime parks again at once, and so comes back here.
        let _ = timer.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    }
}

/// Serves the programs until time may pass, and says how far. Nothing if they are still busy after a [`TURN`].
fn serve(tracer: &mut Tracer, now: Moment) -> Option<Moment> {
    let began = std::time::Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        let fired = tracer.fire(now);
        let stopped = tracer.answer_stops();
        let overdue = began.elapsed() > TURN;
        if (fired || stopped) && !overdue {
            pause = FIRST_PAUSE;
            continue;
        }
        // Looking at every thread is the dearest step, so it comes last.
        if !overdue && tracer.take_just_woken() {
            wait_for_stop(pause);
            continue;
        }
        if !overdue && tracer.end_nap_before(now + TICK / 2) {
            continue;
        }
        let limit = match tracer.look(now) {
            // A dead process looks asleep, but its parent wakes only once the tracer has collected it.
            Finding::Idle | Finding::Spinning(_) if tracer.answer_stops_of_idle_families() => None,
            Finding::Idle => Some(now + LONGEST_JUMP),
            Finding::Spinning(limit) => Some(limit.min(now + LONGEST_JUMP)).filter(|limit| *limit >= now + TICK),
            Finding::Busy => None,
        };
        // A spinning family's timers fire when its work has paid for them.
        let deadline = tracer.next_deadline(|family| !family.effort.spins());
        match limit.map(|limit| deadline.map_or(limit, |deadline| deadline.min(limit))) {
            Some(limit) if limit > now => return Some(limit),
            _ if overdue => return None,
            Some(_) => {}
            None => wait_for_stop(pause),
        }
        pause = (pause * 2).min(TURN);
    }
}

fn wait_for_stop(at_most: Duration) {
    let stops = SigSet::from(SIGCHLD);
    // SAFETY: both pointers are to live values, and the call takes null for the signal's details.
    unsafe { libc::sigtimedwait(stops.as_ref(), std::ptr::null_mut(), TimeSpec::from(at_most).as_ref()) };
}

/// Confines this thread, and all that it starts, to a CPU that no other run on this machine has claimed.
///
/// The runtime and the programs mostly take turns, and a turn on one CPU costs a fraction of one across two.
fn claim_cpu() -> Option<UnixDatagram> {
    let allowed = sched_getaffinity(None).ok()?;
    (0..CpuSet::MAX_CPU).rev().filter(|cpu| allowed.is_set(*cpu)).find_map(|cpu| {
        let name = SocketAddr::from_abstract_name(format!("kubestage-cpu-{cpu}")).ok()?;
        let claim = UnixDatagram::bind_addr(&name).ok()?;
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only).ok().map(|()| claim)
    })
}
