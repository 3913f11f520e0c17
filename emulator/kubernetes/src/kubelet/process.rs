//! One start of a container: a component's program, or the script that a scenario gives its image.
//!
//! A [`Process`] is mostly a set of instants: when it passes its probes, when it fails them, and
//! when it exits. For a script they are all worked out at the start, so the container needs no
//! task. A program, or a script that makes calls, runs in a task that fills them in as they happen.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/kuberuntime/kuberuntime_container.go`.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Container;
use tokio::time::Instant;

use super::containers::{PodContainer, bounded_seconds};
use super::environment::Obstacle;
use super::probes::ProbeSchedule;
use super::worker::{Stage, Worker};
use super::{Kubelet, Work};
use crate::ImageBehaviour;
use crate::container::{Ending, Stop};
use crate::host::Log;
use crate::machinery::meta::{self, Meta};
use crate::pod::resources::Resources;
use crate::pod::{self, ContainerType, PodExt};
use crate::routing;
use crate::tasks::TaskGuard;
use crate::version::Fact;

/// How long a container runs if nothing says, and it is not meant to last.
const SHORT_RUN: Duration = Duration::from_secs(1);
/// How long a container takes to stop if nothing says.
const STOP: Duration = Duration::from_millis(500);
/// The exit codes of a process that SIGKILL or SIGTERM has ended.
const KILLED: i32 = 137;
const TERMINATED: i32 = 143;

/// Why a container could not be started.
pub(super) struct StartFailure {
    /// The reason that the container waits with.
    pub reason: &'static str,
    pub cause: Obstacle,
}

/// When and how a process ends.
#[derive(Clone)]
pub(super) struct Exit {
    pub at: Instant,
    pub how: Ending,
}

impl Exit {
    fn new(at: Instant, code: i32) -> Self {
        Self {
            at,
            how: Ending::with_code(code),
        }
    }
}

/// A container that has been started. Dropping it kills it.
pub(super) struct Process {
    pub id: String,
    pub image: String,
    /// When it started, for its status and for timers.
    pub started: Timestamp,
    pub since: Instant,
    /// Its end, once that is known.
    pub exit: Option<Exit>,
    /// When its script has it killed for failing a probe, and which.
    pub fails_probe: Option<(Instant, &'static str)>,
    /// Why it is to be killed, if it has really failed a probe or a hook.
    pub kill_reason: Option<String>,
    /// The bytes that it uses.
    pub memory: i64,
    /// When it passes its startup probe, passes its readiness probe, and fails that again.
    started_at: Option<Instant>,
    ready_at: Option<Instant>,
    unready_at: Option<Instant>,
    /// How long it takes to stop, and the code that it then exits with.
    on_stop: (Duration, i32),
    stopping: bool,
    /// Set only if it has a program.
    stop: Option<Stop>,
    pub log: Log,
    tasks: Vec<TaskGuard>,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.log.close();
    }
}

fn has_come(at: Option<Instant>) -> bool {
    at.is_some_and(|at| at <= Instant::now())
}

impl Process {
    /// Whether it has passed its startup probe.
    pub fn has_started(&self) -> bool {
        has_come(self.started_at)
    }

    pub fn is_ready(&self) -> bool {
        self.has_started() && has_come(self.ready_at) && !has_come(self.unready_at)
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    /// When its probes come to another result.
    pub fn probe_changes(&self) -> impl Iterator<Item = Instant> {
        [
            self.started_at,
            self.ready_at,
            self.unready_at,
            self.fails_probe.map(|(at, _)| at),
        ]
        .into_iter()
        .flatten()
    }

    /// Asks it to stop, to be killed at `kill_at` if it has not. Returns when it will have ended at
    /// the latest.
    pub fn stop(&mut self, kill_at: Instant) -> Instant {
        if let Some(stop) = &self.stop {
            stop.ask();
        }
        // The earliest of three ends holds: the kill, an exit that is already known, and a graceful
        // stop.
        let mut exit = Exit::new(kill_at, KILLED);
        if let Some(known) = self.exit.take().filter(|known| known.at <= exit.at) {
            exit = known;
        }
        let ends_by_itself = self.stop.as_ref().is_some_and(Stop::is_heeded);
        if !self.stopping && !ends_by_itself {
            let (takes, code) = self.on_stop;
            let graceful = Exit::new(Instant::now() + takes, code);
            if graceful.at <= exit.at {
                exit = graceful;
            }
        }
        self.stopping = true;
        self.exit.insert(exit).at
    }

    /// Lets a program and its prober decide from now on, in place of a script.
    pub fn hand_to_program(&mut self, spec: &Container, stop: Stop, tasks: [TaskGuard; 2]) {
        let has_hook = spec
            .lifecycle
            .as_ref()
            .is_some_and(|hooks| hooks.post_start.is_some());
        if spec.startup_probe.is_some() || has_hook {
            self.started_at = None;
        }
        if spec.readiness_probe.is_some() {
            self.ready_at = None;
        }
        self.fails_probe = None;
        self.stop = Some(stop);
        self.tasks.extend(tasks);
    }

    pub fn mark_started(&mut self) {
        self.started_at = Some(Instant::now());
    }

    pub fn mark_ready(&mut self, ready: bool) {
        self.ready_at = ready.then(Instant::now);
    }

    pub fn kill_for(&mut self, cause: String) {
        self.kill_reason = Some(cause);
    }
}

impl Kubelet {
    /// Creates and starts a container.
    pub(super) fn launch(
        &self,
        worker: &mut Worker,
        container: PodContainer<'_>,
    ) -> Result<Process, StartFailure> {
        let PodContainer { pod, spec, .. } = container;
        let pod_ip = worker.address.unwrap_or(self.machine.address);
        let env = self.environment(pod, spec, &pod_ip.to_string());
        let env = env.map_err(|cause| StartFailure {
            reason: "CreateContainerConfigError",
            cause,
        })?;
        let image = spec.image.clone().unwrap_or_default();
        let id = self.container_id();
        self.create_cgroup(worker, container, &id)?;
        let colon = if self.version().is(Fact::CreatedEventHasColon) {
            ":"
        } else {
            ""
        };
        self.container_event(
            container,
            "Normal",
            "Created",
            format!("Created container{colon} {}", spec.name),
        );
        self.container_event(
            container,
            "Normal",
            "Started",
            format!("Started container {}", spec.name),
        );

        let main = self.main_of(self.context.restored().image_of(spec));
        let script = self.context.behaviour(&image).cloned().unwrap_or_default();
        let mut process = self.plan(container, &script, id, image);
        match main {
            Some(main) => self.start_program(container, &mut process, main, pod_ip, env),
            None => self.follow_script(
                container,
                &mut process,
                script,
                worker.slots[container.index].starts,
            ),
        }
        Ok(process)
    }

    pub(super) fn container_id(&self) -> String {
        let rng = &mut self.state.lock().rng;
        format!("{:032x}{:032x}", rng.u128(..), rng.u128(..))
    }

    /// A process that runs for ever, and whose probes go as `script` says.
    pub(super) fn plan(
        &self,
        container: PodContainer<'_>,
        script: &ImageBehaviour,
        id: String,
        image: String,
    ) -> Process {
        let PodContainer { pod, spec, .. } = container;
        let since = Instant::now();
        let clock = &self.context.clock;
        let work =
            |span: Option<kubestage_sim::Span>| span.map(|span| clock.work_time(span.into()));
        let healthy_from = work(script.ready_after).unwrap_or_default();
        let unhealthy_from = work(script.unhealthy_after);
        let startup = spec.startup_probe.as_ref().map(ProbeSchedule::of);
        let readiness = spec.readiness_probe.as_ref().map(ProbeSchedule::of);
        let liveness = spec.liveness_probe.as_ref().map(ProbeSchedule::of);
        let passes = |probe: &Option<ProbeSchedule>| {
            since
                + probe
                    .as_ref()
                    .map_or(Duration::ZERO, |probe| probe.run_from(healthy_from))
        };
        let gives_up =
            |probe: &Option<ProbeSchedule>| Some(since + probe.as_ref()?.gives_up(unhealthy_from?));
        // When the startup probe gives up, if that is before the container is healthy.
        let too_slow = startup
            .as_ref()
            .map(|probe| since + probe.gives_up(Duration::ZERO))
            .filter(|at| *at < passes(&startup));
        let fails_probe = match too_slow {
            Some(at) => Some((at, "Startup")),
            None => gives_up(&liveness).map(|at| (at, "Liveness")),
        };

        let pre_stop = spec
            .lifecycle
            .as_ref()
            .and_then(|hooks| hooks.pre_stop.as_ref()?.sleep.as_ref());
        let pre_stop = bounded_seconds(pre_stop.map_or(0, |sleep| sleep.seconds));
        let time_to_stop = pre_stop + clock.work_time(script.stop.map_or(STOP, Duration::from));
        // A server handles SIGTERM and exits cleanly. Anything else dies of the signal.
        let is_server =
            container.type_ == ContainerType::Sidecar || pod::restarts_always(pod.pod_spec());
        let code_on_stop = if is_server { 0 } else { TERMINATED };
        Process {
            started: clock.now(),
            since,
            exit: None,
            fails_probe,
            memory: script.memory.map_or(0, |size| size.signed()),
            started_at: too_slow.is_none().then(|| passes(&startup)),
            ready_at: Some(passes(&readiness)),
            unready_at: gives_up(&readiness),
            on_stop: (time_to_stop, code_on_stop),
            kill_reason: None,
            stopping: false,
            stop: None,
            log: self
                .context
                .machines
                .open_log(&pod.key(), pod.uid_str(), &spec.name),
            tasks: Vec::new(),
            id,
            image,
        }
    }

    /// Writes the script's log, and sets the process's exit or starts the task that makes its
    /// calls.
    pub(super) fn follow_script(
        &self,
        container: PodContainer<'_>,
        process: &mut Process,
        script: Arc<ImageBehaviour>,
        earlier_starts: i32,
    ) {
        for line in script.log.iter() {
            process.log.write(line);
        }
        let clock = &self.context.clock;
        let limit = Resources::limits(container.spec).memory;
        let soon = process.since + clock.work_time(SHORT_RUN);
        if limit > 0 && process.memory > limit {
            process.exit = Some(Exit {
                at: soon,
                how: Ending {
                    reason: Some("OOMKilled"),
                    ..Ending::with_code(KILLED)
                },
            });
            process.memory = 0;
            return;
        }
        if earlier_starts.unsigned_abs() < script.crashes {
            process.exit = Some(Exit::new(soon, 1));
            return;
        }
        if process.memory > 0 {
            self.work
                .add_after(Work::MemoryPressure, super::eviction::INTERVAL);
        }
        let in_job =
            meta::controller(&container.pod.metadata).is_some_and(|owner| owner.kind == "Job");
        let ends = script.run.is_some()
            || script.exit.is_some()
            || container.type_ == ContainerType::Init
            || (container.type_ == ContainerType::App && in_job);
        let run = script
            .run
            .map(Duration::from)
            .or_else(|| sleep_of(container.spec))
            .unwrap_or(SHORT_RUN);
        let end = ends.then(|| (clock.work_time(run), script.exit.unwrap_or(0).into()));
        if script.calls.is_empty() {
            process.exit = end.map(|(run, code)| Exit::new(process.since + run, code));
            return;
        }
        let context = self.context.clone();
        let machine = self.machine.clone();
        let log = process.log.clone();
        let calls = async move {
            for call in &script.calls {
                let request = call.request().ok()?;
                let what = format!("{} {}", request.method(), call.url);
                let status = routing::call(&context, &machine, request)
                    .await
                    .map(|response| response.status());
                match &status {
                    Ok(status) => log.write(&format!("{what}: {status}")),
                    Err(error) => log.write(&format!("{what}: {error}")),
                }
                if !status.is_ok_and(|status| status.as_u16() < 400) {
                    return Some(Ending::with_code(1));
                }
            }
            let (run, code) = end?;
            tokio::time::sleep(run).await;
            Some(Ending::with_code(code))
        };
        process
            .tasks
            .push(self.run_to_exit(container, &process.id, calls));
    }

    /// Runs `main` for as long as the process does. If it gives an ending, the process ends.
    pub(super) fn run_to_exit(
        &self,
        container: PodContainer<'_>,
        id: &str,
        main: impl Future<Output = Option<Ending>> + Send + 'static,
    ) -> TaskGuard {
        let update = self.updater(container, id);
        TaskGuard(self.context.spawn("container", async move {
            if let Some(how) = main.await {
                update(&|process| {
                    process.exit = Some(Exit {
                        at: Instant::now(),
                        how: how.clone(),
                    })
                });
            }
        }))
    }

    /// A way for a task to change its process later, if that still runs.
    pub(super) fn updater(
        &self,
        container: PodContainer<'_>,
        id: &str,
    ) -> impl Fn(&dyn Fn(&mut Process)) + Send + Sync + use<> {
        let kubelet = self.this.clone();
        let key = container.pod.key();
        let index = container.index;
        let id = id.to_owned();
        move |change| {
            let Some(kubelet) = kubelet.upgrade() else {
                return;
            };
            if let Some(slot) = kubelet
                .workers
                .lock()
                .get_mut(&key)
                .and_then(|worker| worker.slots.get_mut(index))
                && let Stage::Running(process) = &mut slot.stage
                && process.id == id
            {
                change(process);
                kubelet.work.add(Work::Pod(key.clone()));
            }
        }
    }
}

/// How long a container runs whose whole command is a `sleep`, by itself or in a shell.
fn sleep_of(container: &Container) -> Option<Duration> {
    let arguments = container.command.iter().chain(&container.args).flatten();
    let words: Vec<_> = arguments
        .flat_map(|argument| argument.split_whitespace())
        .collect();
    let ([program, length] | [_, "-c", program, length]) = words[..] else {
        return None;
    };
    if program.rsplit('/').next() != Some("sleep") {
        return None;
    }
    let seconds = match length {
        "infinity" => u32::MAX,
        _ => length.strip_suffix('s').unwrap_or(length).parse().ok()?,
    };
    Some(bounded_seconds(seconds.into()))
}
