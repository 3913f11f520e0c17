//! One start of a container: a component's program, or the script that a scenario gives its image.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Probe;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kubestage_sim::Body;
use tokio::time::Instant;

use super::containers::Member;
use super::environment::Unmet;
use super::worker::{Stage, Worker};
use super::{Kubelet, Work};
use crate::ImageBehaviour;
use crate::component::Launch;
use crate::context::TaskGuard;
use crate::host::{self, Log};
use crate::machinery::meta::{self, Meta};
use crate::pod::resources::Resources;
use crate::pod::{Part, PodExt};

/// How long a container runs if nothing says, and it is not meant to last.
const BRIEFLY: Duration = Duration::from_secs(1);
const STOP: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(super) struct Exit {
    pub at: Instant,
    pub code: i32,
    out_of_memory: bool,
}

impl Exit {
    fn new(at: Instant, code: i32) -> Self {
        Self { at, code, out_of_memory: false }
    }

    pub fn reason(&self) -> &'static str {
        match self.code {
            _ if self.out_of_memory => "OOMKilled",
            0 => "Completed",
            _ => "Error",
        }
    }
}

pub(super) struct Process {
    pub id: String,
    pub image: String,
    pub started: Timestamp,
    pub since: Instant,
    /// Its end, once that is known.
    pub exit: Option<Exit>,
    /// When it is killed for failing a probe, and which.
    pub fails_probe: Option<(Instant, &'static str)>,
    /// The bytes that it uses.
    pub memory: i64,
    started_at: Option<Instant>,
    ready_at: Option<Instant>,
    unready_at: Option<Instant>,
    /// How long it takes to stop, and the code that it then exits with.
    on_stop: (Duration, i32),
    stopping: bool,
    log: Log,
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
    pub fn changes(&self) -> impl Iterator<Item = Instant> {
        [self.started_at, self.ready_at, self.unready_at, self.fails_probe.map(|(at, _)| at)].into_iter().flatten()
    }

    /// Asks it to stop, to be killed at `kill_at` if it has not, and says when it will have ended.
    pub fn stop(&mut self, kill_at: Instant) -> Instant {
        let graceful = (!self.stopping).then(|| Exit::new(Instant::now() + self.on_stop.0, self.on_stop.1));
        self.stopping = true;
        let killed = Exit::new(kill_at, 137);
        let exit = [self.exit, graceful].into_iter().flatten().fold(killed, |a, b| if b.at <= a.at { b } else { a });
        self.exit.insert(exit).at
    }
}

/// A probe's timetable, from the start of its container.
struct Timetable {
    first: Duration,
    period: Duration,
    failures: u32,
}

impl Timetable {
    fn of(probe: &Probe) -> Self {
        let at_least_one =
            |value: Option<i32>, default| value.filter(|value| *value > 0).unwrap_or(default).unsigned_abs();
        Self {
            first: Duration::from_secs(at_least_one(probe.initial_delay_seconds, 1).into()),
            period: Duration::from_secs(at_least_one(probe.period_seconds, 10).into()),
            failures: at_least_one(probe.failure_threshold, 3),
        }
    }

    /// The first run at `offset` or later.
    fn run_from(&self, offset: Duration) -> Duration {
        self.first + self.period.mul_f64(offset.saturating_sub(self.first).div_duration_f64(self.period).ceil())
    }

    /// When it gives up on a container that fails from `offset` on.
    fn gives_up(&self, offset: Duration) -> Duration {
        self.run_from(offset) + self.period.saturating_mul(self.failures - 1).min(Duration::from_secs(1 << 30))
    }
}

impl Kubelet {
    /// Creates and starts a container. The error has the reason that it then waits with.
    pub(super) fn launch(&self, worker: &mut Worker, member: Member<'_>) -> Result<Process, (&'static str, Unmet)> {
        let Member { pod, spec, .. } = member;
        let pod_ip = worker.address.unwrap_or(self.machine.address).to_string();
        let env = self.environment(pod, spec, &pod_ip).map_err(|unmet| ("CreateContainerConfigError", unmet))?;
        let (image, id) = (spec.image.clone().unwrap_or_default(), self.container_id());
        self.create_cgroup(worker, member, &id)?;
        self.container_event(
            member,
            "Normal",
            "Created",
            format!("Created container{} {}", if self.minor() >= 32 { ":" } else { "" }, spec.name),
        );
        self.container_event(member, "Normal", "Started", format!("Started container {}", spec.name));

        let behaviour = self.behaviour(&image);
        // What the scenario says of an image takes the place of a component's program.
        let scripted = behaviour
            .is_some_and(|script| **script != ImageBehaviour { pull: script.pull, ..ImageBehaviour::default() });
        let components = if scripted { Vec::new() } else { self.context.components() };
        let program =
            components.iter().find_map(|component| Some((component.program(&image)?, component.name().to_owned())));
        let script = behaviour.cloned().unwrap_or_default();
        let mut process = self.plan(member, &script, id, image);
        if let Some((program, actor)) = program {
            let expand = |words: &Option<Vec<String>>| {
                words.iter().flatten().map(|word| super::environment::expand(word, &env)).collect()
            };
            let launch = Launch {
                context: self.context.clone(),
                machine: self.machine.clone(),
                pod: pod.clone(),
                actor,
                name: spec.name.clone(),
                image: process.image.clone(),
                command: expand(&spec.command),
                args: expand(&spec.args),
                mounts: self.volumes(pod, Some(spec)).unwrap_or_default(),
                log: process.log.clone(),
                pod_ip: pod_ip.clone(),
                env,
            };
            process.tasks.push(self.run_to_exit(member, &process.id, async move { Some(launch.run(program).await) }));
            self.probe_readiness(member, &mut process, &pod_ip);
        } else {
            self.follow_script(member, &mut process, script, worker.slots[member.index].starts);
        }
        Ok(process)
    }

    fn container_id(&self) -> String {
        let rng = &mut self.state.lock().rng;
        format!("{:032x}{:032x}", rng.u128(..), rng.u128(..))
    }

    /// A process that runs for ever, and whose probes go as `script` says.
    fn plan(&self, member: Member<'_>, script: &ImageBehaviour, id: String, image: String) -> Process {
        let (Member { pod, spec, .. }, since, clock) = (member, Instant::now(), &self.context.clock);
        let work = |span: Option<kubestage_sim::Span>| span.map(|span| clock.work_time(span.into()));
        let (healthy_from, unhealthy_from) =
            (work(script.ready_after).unwrap_or_default(), work(script.unhealthy_after));
        let [startup, readiness, liveness] = [&spec.startup_probe, &spec.readiness_probe, &spec.liveness_probe]
            .map(|probe| probe.as_ref().map(Timetable::of));
        let passes = |probe: &Option<Timetable>| {
            since + probe.as_ref().map_or(Duration::ZERO, |probe| probe.run_from(healthy_from))
        };
        let gives_up = |probe: &Option<Timetable>| Some(since + probe.as_ref()?.gives_up(unhealthy_from?));
        let too_slow =
            startup.as_ref().map(|probe| since + probe.gives_up(Duration::ZERO)).filter(|at| *at < passes(&startup));
        let pre_stop = spec.lifecycle.as_ref().and_then(|hooks| hooks.pre_stop.as_ref()?.sleep.as_ref());
        let pre_stop = Duration::from_secs(pre_stop.map_or(0, |sleep| sleep.seconds.clamp(0, 1 << 30).unsigned_abs()));
        let lasting = member.part == Part::Sidecar
            || pod.pod_spec().restart_policy.as_deref().is_none_or(|policy| policy == "Always");
        Process {
            started: clock.now(),
            since,
            exit: None,
            fails_probe: too_slow.map(|at| (at, "Startup")).or_else(|| Some((gives_up(&liveness)?, "Liveness"))),
            memory: script.memory.map_or(0, |size| size.signed()),
            started_at: too_slow.is_none().then(|| passes(&startup)),
            ready_at: Some(passes(&readiness)),
            unready_at: gives_up(&readiness),
            on_stop: (
                pre_stop + clock.work_time(script.stop.map_or(STOP, Duration::from)),
                if lasting { 0 } else { 143 },
            ),
            stopping: false,
            log: self.context.machines.open_log(&pod.key(), pod.uid_str(), &spec.name),
            tasks: Vec::new(),
            id,
            image,
        }
    }

    fn follow_script(
        &self,
        member: Member<'_>,
        process: &mut Process,
        script: Arc<ImageBehaviour>,
        earlier_starts: i32,
    ) {
        script.log.iter().for_each(|line| process.log.write(line));
        let (clock, limit) = (&self.context.clock, Resources::limits(member.spec).memory);
        let soon = process.since + clock.work_time(BRIEFLY);
        if limit > 0 && process.memory > limit {
            (process.exit, process.memory) = (Some(Exit { at: soon, code: 137, out_of_memory: true }), 0);
            return;
        }
        if earlier_starts.unsigned_abs() < script.crashes {
            process.exit = Some(Exit::new(soon, 1));
            return;
        }
        if process.memory > 0 {
            self.work.add_after(Work::MemoryPressure, super::eviction::INTERVAL);
        }
        let in_job = meta::controller(&member.pod.metadata).is_some_and(|owner| owner.kind == "Job");
        let ends = script.run.is_some()
            || script.exit.is_some()
            || member.part == Part::Init
            || (member.part == Part::App && in_job);
        let end = ends
            .then(|| (clock.work_time(script.run.map_or(BRIEFLY, Duration::from)), script.exit.unwrap_or(0).into()));
        if script.calls.is_empty() {
            process.exit = end.map(|(run, code)| Exit::new(process.since + run, code));
            return;
        }
        let (context, machine, log) = (self.context.clone(), self.machine.clone(), process.log.clone());
        let calls = async move {
            for call in &script.calls {
                let request = call.request().ok()?;
                let what = format!("{} {}", request.method(), call.url);
                let status = host::call(&context, &machine, request).await.map(|response| response.status());
                log.write(&format!(
                    "{what}: {}",
                    status.as_ref().map_or_else(ToString::to_string, ToString::to_string)
                ));
                if !status.is_ok_and(|status| status.as_u16() < 400) {
                    return Some(1);
                }
            }
            let (run, code) = end?;
            tokio::time::sleep(run).await;
            Some(code)
        };
        process.tasks.push(self.run_to_exit(member, &process.id, calls));
    }

    /// Runs `main` for as long as the process does. If it gives an exit code, the process ends.
    fn run_to_exit(
        &self,
        member: Member<'_>,
        id: &str,
        main: impl Future<Output = Option<i32>> + Send + 'static,
    ) -> TaskGuard {
        let update = self.updater(member, id);
        TaskGuard(self.context.spawn("container", async move {
            if let Some(code) = main.await {
                update(&|process| process.exit = Some(Exit::new(Instant::now(), code)));
            }
        }))
    }

    /// A way for a task to change its process later, if that still runs.
    fn updater(&self, member: Member<'_>, id: &str) -> impl Fn(&dyn Fn(&mut Process)) + Send + use<> {
        let (kubelet, key, index, id) = (self.this.clone(), member.pod.key(), member.index, id.to_owned());
        move |change| {
            let Some(kubelet) = kubelet.upgrade() else { return };
            if let Some(slot) = kubelet.workers.lock().get_mut(&key).and_then(|worker| worker.slots.get_mut(index))
                && let Stage::Running(process) = &mut slot.stage
                && process.id == id
            {
                change(process);
                kubelet.work.add(Work::Pod(key.clone()));
            }
        }
    }

    /// Tries a program's HTTP or TCP readiness probe until it first passes.
    fn probe_readiness(&self, member: Member<'_>, process: &mut Process, pod_ip: &str) {
        let Some(probe) = &member.spec.readiness_probe else { return };
        let port =
            probe.http_get.as_ref().map(|get| &get.port).or(probe.tcp_socket.as_ref().map(|socket| &socket.port));
        let port = match port {
            None => return,
            Some(IntOrString::Int(number)) => *number,
            Some(IntOrString::String(name)) => {
                let named = member.spec.ports.iter().flatten().find(|port| port.name.as_ref() == Some(name));
                named.map_or(0, |port| port.container_port)
            }
        };
        let (address, path) =
            (format!("{pod_ip}:{port}"), probe.http_get.as_ref().map(|get| get.path.clone().unwrap_or_default()));
        let (network, timetable, update) =
            (self.context.network.clone(), Timetable::of(probe), self.updater(member, &process.id));
        let (recorder, pod) = (self.recorder.clone(), member.pod.clone());
        process.ready_at = None;
        process.tasks.push(TaskGuard(self.context.spawn("probe", async move {
            tokio::time::sleep(timetable.first).await;
            while let Err(why) = try_probe(&network, &address, path.as_deref()).await {
                recorder.warning(&*pod, "Unhealthy", format!("Readiness probe failed: {why}"));
                tokio::time::sleep(timetable.period).await;
            }
            update(&|process| process.ready_at = Some(Instant::now()));
        })));
    }
}

async fn try_probe(network: &kubestage_sim::Network, address: &str, path: Option<&str>) -> Result<(), String> {
    let Some(path) = path else {
        return network
            .serves(address)
            .then_some(())
            .ok_or_else(|| format!("dial tcp {address}: connect: connection refused"));
    };
    let url = format!("http://{address}/{}", path.trim_start_matches('/'));
    let request = http::Request::get(&url).body(Body::empty()).map_err(|error| error.to_string())?;
    match network.call(request).await.map_err(|error| format!("Get \"{url}\": {error}"))?.status().as_u16() {
        200..400 => Ok(()),
        code => Err(format!("HTTP probe failed with statuscode: {code}")),
    }
}
