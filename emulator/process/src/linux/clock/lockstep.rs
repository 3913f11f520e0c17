//! Keeps a paused tokio runtime and the traced programs on one clock.
//!
//! The runtime parks when it has nothing to do, and a paused one then jumps to its next timer.
//! [`Lockstep::before_park`] runs just before that. If a program may have been woken, or one of its
//! deadlines has come, the hook serves the programs until they are idle. It then makes the runtime
//! poll its sockets once more, in case they have sent something. The runtime may jump only after a
//! whole round in which neither side has sent the other anything.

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
    sync::{Arc, OnceLock, atomic::AtomicI32},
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
    idle::{CpuUsage, Finding},
    install_filter,
    page::{Moment, Page, START},
    tracee::{Tracee, field},
    tracer::{ProcessTree, Tracer},
};
use crate::{
    Error, Notice,
    linux::helper::{self, Role},
    wake::WakeFlag,
};

/// The step of tokio's clock.
const TICK: Duration = Duration::from_millis(1);
/// After this much real time with a busy program, the runtime gets a turn to answer it.
const TURN: Duration = Duration::from_millis(2);
/// A thread that falls asleep without a timeout does not stop for the tracer. So the tracer looks
/// again, at first after this long.
const FIRST_PAUSE: Duration = Duration::from_micros(40);
/// After this many rounds at one instant, a program and the runtime are keeping each other busy,
/// and time must pass even so.
const MOST_ROUNDS: u32 = 2000;
/// The programs are looked at this often even if nothing should have woken them.
const LONGEST_JUMP: Duration = Duration::from_secs(60);

/// The tracer, with the hooks by which the runtime drives it.
pub(crate) struct Lockstep {
    page: Page,
    page_path: PathBuf,
    /// The runtime's time when it started.
    start: OnceLock<Instant>,
    touched: WakeFlag,
    state: Mutex<State>,
    noticed: Notify,
    /// Keeps the claim on a CPU: see [`claim_cpu`].
    _cpu: Option<UnixDatagram>,
}

struct State {
    tracer: Tracer,
    /// When the programs next need attention, and the timer that keeps the runtime from jumping
    /// past that.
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
        let page = Page::create(&page_path, epoch)
            .map_err(|error| Error::VirtualTime(error.to_string()))?;
        // The kernel sends SIGCHLD whenever a traced thread stops. If every thread blocks it, it
        // stays pending until the tracer waits for it.
        SigSet::from(SIGCHLD)
            .thread_block()
            .map_err(|error| Error::VirtualTime(error.to_string()))?;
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
            touched: WakeFlag::default(),
            state: Mutex::new(state),
            noticed: Notify::new(),
            _cpu: cpu,
        })
    }

    /// Tries ptrace on a keeper that has nothing to run, and seccomp on a thread of its own.
    pub fn check_permission() -> Result<(), Error> {
        let own_status = Tracee(std::process::id() as i32).status();
        if field(&own_status, "TracerPid:").is_some_and(|tracer| tracer != "0") {
            return Err(Error::VirtualTime(
                "a debugger is attached, and a program can have only one tracer".into(),
            ));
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
        // A filter holds only for the thread that installs it. This one has no tracer, and ends at
        // once.
        std::thread::spawn(install_filter)
            .join()
            .unwrap_or_else(|_| Err(Error::VirtualTime("seccomp is refused".into())))
    }

    /// Waits for the processes that the kernel killed when the tracer's thread ended.
    pub fn await_deaths(&self) {
        let processes = std::mem::take(&mut self.state.lock().tracer.processes);
        for id in processes.into_keys().filter_map(Pid::from_raw) {
            // A pidfd is a descriptor of a process, which becomes readable when the process has
            // ended.
            let Ok(process) = pidfd_open(id, PidfdFlags::empty()) else {
                continue;
            };
            let _ = poll(
                &mut [PollFd::new(&process, PollFlags::IN)],
                Some(&Timespec {
                    tv_sec: 2,
                    tv_nsec: 0,
                }),
            );
        }
    }

    pub fn page_path(&self) -> &Path {
        &self.page_path
    }

    pub fn touch(&self) {
        self.touched.raise();
    }

    pub fn wake_flag(&self) -> WakeFlag {
        self.touched.clone()
    }

    /// Traces a keeper that has not started its program yet. This must be called on the runtime's
    /// thread.
    pub fn trace(
        &self,
        keeper: &Child,
        name: &str,
        in_sandbox: bool,
        fault: &Arc<AtomicI32>,
    ) -> io::Result<()> {
        let page_path = if in_sandbox {
            Path::new(PAGE_IN_SANDBOX)
        } else {
            &self.page_path
        };
        let page_path = CString::new(page_path.as_os_str().as_bytes())?;
        let tree = ProcessTree {
            name: name.to_owned(),
            page_path,
            fault: fault.clone(),
            usage: CpuUsage::default(),
        };
        self.touch();
        // The kernel lets a thread's sleeps run late by its timer slack. The default would more
        // than double the tracer's shortest pause.
        rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1000))?;
        self.state
            .lock()
            .tracer
            .trace(Tracee(keeper.id() as i32), tree)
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

    /// Serves the programs if they need it, and limits the runtime's next jump to their first
    /// deadline.
    pub fn before_park(&self) {
        let now = self.now();
        let state = &mut *self.state.lock();
        let touched = self.touched.take();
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
            // The programs are still busy, so come back after the runtime's turn.
            None => self.touch(),
            Some(limit) if state.rounds > MOST_ROUNDS => {
                return self.wake_at(state, limit.min(now + 100 * TICK));
            }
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

    /// Sets a timer that keeps the runtime from jumping past `due`.
    fn wake_at(&self, state: &mut State, due: Moment) {
        state.due = due;
        let at = self.start() + (due - START);
        let timer = state
            .timer
            .get_or_insert_with(|| Box::pin(tokio::time::sleep_until(at)));
        timer.as_mut().reset(at);
        // tokio registers a timer when it is polled. No task needs waking, as the runtime parks
        // again at once and so comes back here.
        let _ = timer.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    }
}

/// Serves the programs until time may pass, and says how far. It gives `None` if they are still
/// busy after a [`TURN`].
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
        // Looking at every thread is the most expensive step, so it comes last.
        if !overdue && tracer.take_just_woken() {
            wait_for_stop(pause);
            continue;
        }
        if !overdue && tracer.end_nap_before(now + TICK / 2) {
            continue;
        }
        match next_jump(tracer, now) {
            Some(limit) if limit > now => return Some(limit),
            _ if overdue => return None,
            Some(_) => {}
            None => wait_for_stop(pause),
        }
        pause = (pause * 2).min(TURN);
    }
}

/// Looks at the programs, and says how far time may go. It gives `None` if time must stand still.
fn next_jump(tracer: &mut Tracer, now: Moment) -> Option<Moment> {
    let limit = match tracer.look(now) {
        Finding::Busy => return None,
        Finding::Idle => now + LONGEST_JUMP,
        Finding::Spinning(limit) => limit.min(now + LONGEST_JUMP),
    };
    // A dead process looks asleep, but its parent wakes only once the tracer has collected it.
    let has_collected = tracer.answer_stops_of_idle_trees();
    if has_collected || limit < now + TICK {
        return None;
    }
    // A spinning process tree's timers fire only when its use of the CPU has taken the clock there.
    let deadline = tracer.next_deadline(|tree| !tree.usage.spins());
    Some(deadline.map_or(limit, |deadline| deadline.min(limit)))
}

/// Sleeps in real time until a traced thread stops.
fn wait_for_stop(at_most: Duration) {
    let stops = SigSet::from(SIGCHLD);
    // SAFETY: both pointers are to live values, and the call takes null for the signal's details.
    unsafe {
        libc::sigtimedwait(
            stops.as_ref(),
            std::ptr::null_mut(),
            TimeSpec::from(at_most).as_ref(),
        )
    };
}

/// Confines this thread, and all that it starts, to a CPU that no other run on this machine has
/// claimed.
///
/// The runtime and the programs mostly take turns, and a switch on one CPU costs a fraction of a
/// switch between two. The claim is a socket with an abstract name, which has no file, and which
/// the kernel releases when this process ends.
fn claim_cpu() -> Option<UnixDatagram> {
    let allowed = sched_getaffinity(None).ok()?;
    (0..CpuSet::MAX_CPU)
        .rev()
        .filter(|cpu| allowed.is_set(*cpu))
        .find_map(|cpu| {
            let name = SocketAddr::from_abstract_name(format!("kubestage-cpu-{cpu}")).ok()?;
            let claim = UnixDatagram::bind_addr(&name).ok()?;
            let mut only = CpuSet::new();
            only.set(cpu);
            sched_setaffinity(None, &only).ok().map(|()| claim)
        })
}
