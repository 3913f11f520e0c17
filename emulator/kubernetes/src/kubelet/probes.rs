//! Probes and lifecycle hooks of containers that have a program, linked or executable.
//!
//! Each start of such a container has a [`Prober`], which runs the `postStart` hook, then the
//! startup probe, then the readiness and liveness probes side by side. HTTP, TCP and gRPC probes
//! are really made. A container that follows a script has no prober: [`ProbeSchedule`] tells when
//! its probes would pass or give up.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/prober/worker.go`, `prober.go`,
//! `k8s.io/kubernetes/pkg/kubelet/lifecycle/handlers.go`.
//!
//! Differences: a linked program has no files to execute, so for it an `exec` probe passes and an
//! `exec` hook does nothing.

use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{Request, Response};
use k8s_openapi::api::core::v1::{
    Container, ExecAction, GRPCAction, HTTPGetAction, LifecycleHandler, Pod, Probe,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kubestage_sim::{Body, wire};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::containers::bounded_seconds;
use super::process::Process;
use crate::BoxError;
use crate::container::Stop;
use crate::context::Context;
use crate::machinery::Recorder;
use crate::machinery::meta::Meta;
use crate::runtime::{Exec, ExecError, Runtime};

/// The answer of gRPC's health service for `SERVING`: a frame's header, and field 1 with the
/// value 1.
const SERVING: &[u8] = &[0, 0, 0, 0, 2, 8, 1];

/// Why a probe or a hook has failed. The words are the real kubelet's, and go into an event.
#[derive(Debug, thiserror::Error)]
enum ProbeError {
    #[error("context deadline exceeded")]
    TimedOut,
    #[error("the container is not running")]
    NotRunning,
    #[error(transparent)]
    Exec(#[from] ExecError),
    #[error(transparent)]
    BadRequest(#[from] http::Error),
    #[error("dial tcp {host}:{port}: connect: connection refused")]
    Refused { host: Ipv4Addr, port: u16 },
    #[error(transparent)]
    NoAnswer(BoxError),
    #[error("Get \"{url}\": {cause}")]
    Get { url: String, cause: Box<Self> },
    #[error("HTTP probe failed with statuscode: {0}")]
    Status(u16),
    #[error("the name is too long")]
    LongServiceName,
    #[error("service unhealthy")]
    NotServing,
}

/// A probe's schedule, from the start of its container.
pub(super) struct ProbeSchedule {
    first: Duration,
    period: Duration,
    timeout: Duration,
    /// How many runs in a row must pass, or fail, to change the result.
    successes: u32,
    failures: u32,
}

impl ProbeSchedule {
    pub fn of(probe: &Probe) -> Self {
        let at_least_one = |value: Option<i32>, default| {
            value
                .filter(|value| *value > 0)
                .unwrap_or(default)
                .unsigned_abs()
        };
        Self {
            first: Duration::from_secs(at_least_one(probe.initial_delay_seconds, 1).into()),
            period: Duration::from_secs(at_least_one(probe.period_seconds, 10).into()),
            timeout: Duration::from_secs(at_least_one(probe.timeout_seconds, 1).into()),
            successes: at_least_one(probe.success_threshold, 1),
            failures: at_least_one(probe.failure_threshold, 3),
        }
    }

    /// The first run at `offset` or later.
    pub fn run_from(&self, offset: Duration) -> Duration {
        self.first
            + self.period.mul_f64(
                offset
                    .saturating_sub(self.first)
                    .div_duration_f64(self.period)
                    .ceil(),
            )
    }

    /// When it gives up on a container that fails from `offset` on.
    pub fn gives_up(&self, offset: Duration) -> Duration {
        self.run_from(offset)
            + self
                .period
                .saturating_mul(self.failures - 1)
                .min(Duration::from_secs(1 << 30))
    }
}

/// Changes the container's process, if it still runs.
pub(super) type Update = Box<dyn Fn(&dyn Fn(&mut Process)) + Send + Sync>;

/// Probes one start of a container, and runs its hooks.
pub(super) struct Prober {
    pub context: Context,
    /// Set only in a run that has executables.
    pub runtime: Option<Arc<Runtime>>,
    pub recorder: Recorder,
    pub pod: Arc<Pod>,
    pub spec: Container,
    pub address: Ipv4Addr,
    /// When the container started.
    pub since: Instant,
    /// Set only for an executable. The cell is empty until that runs.
    pub exec: Option<Arc<OnceLock<Exec>>>,
    pub stop: Stop,
    pub update: Update,
}

impl Prober {
    /// Probes until the container is asked to stop. Then it runs the `preStop` hook, and sends the
    /// signal.
    pub async fn run(self) {
        tokio::select! {
            biased;
            () = self.stop.asked() => {}
            () = async { self.probe_all().await; std::future::pending().await } => {}
        }
        if let Some(hook) = self
            .spec
            .lifecycle
            .as_ref()
            .and_then(|hooks| hooks.pre_stop.as_ref())
            && self.run_hook(hook).await.is_err()
        {
            self.recorder
                .warning(&*self.pod, "FailedPreStopHook", "PreStopHook failed");
        }
        self.stop.signal();
    }

    async fn probe_all(&self) {
        let spec = &self.spec;
        if let Some(hook) = spec
            .lifecycle
            .as_ref()
            .and_then(|hooks| hooks.post_start.as_ref())
            && self.run_hook(hook).await.is_err()
        {
            self.recorder
                .warning(&*self.pod, "FailedPostStartHook", "PostStartHook failed");
            return (self.update)(&|process| process.kill_for("FailedPostStartHook".to_owned()));
        }
        if let Some(probe) = &spec.startup_probe
            && !self.next_verdict(probe, "Startup", None).await
        {
            return self.kill_for_failing("startup");
        }
        if spec.startup_probe.is_some()
            || spec
                .lifecycle
                .as_ref()
                .is_some_and(|hooks| hooks.post_start.is_some())
        {
            (self.update)(&Process::mark_started);
        }
        let readiness = async {
            let Some(probe) = &spec.readiness_probe else {
                return;
            };
            let mut ready = false;
            loop {
                ready = self.next_verdict(probe, "Readiness", Some(ready)).await;
                (self.update)(&|process| process.mark_ready(ready));
            }
        };
        let liveness = async {
            let Some(probe) = &spec.liveness_probe else {
                return;
            };
            self.next_verdict(probe, "Liveness", Some(true)).await;
            self.kill_for_failing("liveness");
        };
        tokio::join!(biased; readiness, liveness);
    }

    /// Has the kubelet kill the container, as `probe` has failed.
    fn kill_for_failing(&self, probe: &str) {
        let cause = format!(
            "Container {} failed {probe} probe, will be restarted",
            self.spec.name
        );
        (self.update)(&|process| process.kill_for(cause.clone()));
    }

    /// Runs a probe on its schedule until it has come, often enough in a row, to a result other
    /// than `present`.
    async fn next_verdict(&self, probe: &Probe, kind: &str, present: Option<bool>) -> bool {
        let schedule = ProbeSchedule::of(probe);
        let mut last_passed = false;
        let mut in_a_row = 0;
        loop {
            sleep_until(
                self.since + schedule.run_from(self.since.elapsed() + Duration::from_millis(1)),
            )
            .await;
            let outcome = timeout(schedule.timeout, self.try_once(probe))
                .await
                .unwrap_or(Err(ProbeError::TimedOut));
            if let Err(error) = &outcome {
                tracing::debug!(
                    pod = %self.pod.key(),
                    container = %self.spec.name,
                    probe = kind,
                    %error,
                    "the probe has failed"
                );
                self.recorder.warning(
                    &*self.pod,
                    "Unhealthy",
                    format!("{kind} probe failed: {error}"),
                );
            }
            let passed = outcome.is_ok();
            in_a_row = if passed == last_passed {
                in_a_row + 1
            } else {
                1
            };
            last_passed = passed;
            let needed = if passed {
                schedule.successes
            } else {
                schedule.failures
            };
            if present != Some(passed) && in_a_row >= needed {
                return passed;
            }
            if passed && present == Some(true) {
                self.while_it_must_pass(probe).await;
            }
        }
    }

    /// Waits for as long as a TCP probe is sure to pass, which is while a linked program listens.
    /// The program cannot notice such a probe, so those runs are left out.
    async fn while_it_must_pass(&self, probe: &Probe) {
        let Some(socket) = &probe.tcp_socket else {
            return;
        };
        let address = format!("{}:{}", self.address, self.port(&socket.port));
        let mut listeners = self.context.network.changes();
        while self.context.network.serves(&address) {
            drop(listeners.changed().await);
        }
    }

    async fn try_once(&self, probe: &Probe) -> Result<(), ProbeError> {
        if let Some(get) = &probe.http_get {
            self.get(get).await
        } else if let Some(socket) = &probe.tcp_socket {
            let port = self.port(&socket.port);
            if self
                .context
                .network
                .serves(&format!("{}:{port}", self.address))
            {
                return Ok(());
            }
            self.connect(socket.host.as_deref(), port).await.map(drop)
        } else if let Some(grpc) = &probe.grpc {
            self.check_health(grpc).await
        } else if let Some(exec) = &probe.exec {
            self.execute(exec).await
        } else {
            Ok(())
        }
    }

    async fn run_hook(&self, hook: &LifecycleHandler) -> Result<(), ProbeError> {
        // The program's start is a task of its own, and may still be under way.
        while self.exec.as_ref().is_some_and(|exec| exec.get().is_none()) {
            sleep(Duration::from_millis(10)).await;
        }
        if let Some(get) = &hook.http_get {
            self.get(get).await
        } else if let Some(exec) = &hook.exec {
            self.execute(exec).await
        } else {
            sleep(bounded_seconds(
                hook.sleep.as_ref().map_or(0, |sleep| sleep.seconds),
            ))
            .await;
            Ok(())
        }
    }

    async fn execute(&self, action: &ExecAction) -> Result<(), ProbeError> {
        let Some(exec) = &self.exec else {
            return Ok(());
        };
        let exec = exec.get().ok_or(ProbeError::NotRunning)?;
        Ok(exec
            .run(action.command.as_deref().unwrap_or_default())
            .await?)
    }

    async fn get(&self, get: &HTTPGetAction) -> Result<(), ProbeError> {
        let port = self.port(&get.port);
        let scheme = get.scheme.as_deref().unwrap_or("http").to_ascii_lowercase();
        let path = get
            .path
            .as_deref()
            .unwrap_or_default()
            .trim_start_matches('/');
        let url = format!("{scheme}://{}:{port}/{path}", self.address);
        let mut request = Request::get(&url)
            .header("user-agent", "kube-probe")
            .header("accept", "*/*");
        for header in get.http_headers.iter().flatten() {
            request = request.header(&header.name, &header.value);
        }
        let request = request.body(Body::empty())?;
        let response = self.send(get.host.as_deref(), port, request).await;
        let response = response.map_err(|cause| ProbeError::Get {
            url,
            cause: Box::new(cause),
        })?;
        match response.status().as_u16() {
            200..400 => Ok(()),
            code => Err(ProbeError::Status(code)),
        }
    }

    /// Calls `grpc.health.v1.Health/Check`, whose request has one field: the service's name.
    async fn check_health(&self, grpc: &GRPCAction) -> Result<(), ProbeError> {
        let port = self.port(&IntOrString::Int(grpc.port));
        let service = grpc.service.as_deref().unwrap_or_default().as_bytes();
        // The frame has a header of five bytes, and then field 1 with its length. Each length here
        // must fit in one byte.
        let length = u8::try_from(service.len())
            .ok()
            .filter(|length| *length < 126)
            .ok_or(ProbeError::LongServiceName)?;
        let frame = [&[0, 0, 0, 0, length + 2, 10, length], service].concat();
        let request = Request::post(format!(
            "http://{}:{port}/grpc.health.v1.Health/Check",
            self.address
        ));
        let request = request
            .version(http::Version::HTTP_2)
            .header("content-type", "application/grpc");
        let request = request.header("te", "trailers").body(frame.into())?;
        let response = self.send(None, port, request).await?;
        let answer = axum::body::to_bytes(response.into_body(), 1024).await;
        if answer.is_ok_and(|answer| answer == SERVING) {
            Ok(())
        } else {
            Err(ProbeError::NotServing)
        }
    }

    async fn send(
        &self,
        host: Option<&str>,
        port: u16,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, ProbeError> {
        let address = format!("{}:{port}", self.address);
        if self.context.network.serves(&address) {
            request
                .extensions_mut()
                .insert(crate::container::FromOwnNode);
            return self
                .context
                .network
                .call_at(&address, request)
                .await
                .map_err(|error| ProbeError::NoAnswer(error.into()));
        }
        let stream = self.connect(host, port).await?;
        wire::send(stream, request)
            .await
            .map_err(ProbeError::NoAnswer)
    }

    /// Connects to an executable. The kubelet shares its loopback only with a pod on the host's
    /// network.
    async fn connect(
        &self,
        host: Option<&str>,
        port: u16,
    ) -> Result<kubestage_process::Stream, ProbeError> {
        let host = match host.unwrap_or_default() {
            "localhost" => Ipv4Addr::LOCALHOST,
            host => host.parse().unwrap_or(self.address),
        };
        let on_host = self
            .pod
            .spec
            .as_ref()
            .is_some_and(|spec| spec.host_network == Some(true));
        let refused = || ProbeError::Refused { host, port };
        if host.is_loopback() && !on_host {
            return Err(refused());
        }
        let runtime = self.runtime.as_ref().ok_or_else(refused)?;
        runtime
            .connect_from(self.address, host, port)
            .await
            .map_err(|_| refused())
    }

    /// The number of a port that is given by number or by name. An unknown name gives 0, where
    /// nothing listens.
    fn port(&self, port: &IntOrString) -> u16 {
        let number = match port {
            IntOrString::Int(number) => Some(*number),
            IntOrString::String(name) => {
                let named = self
                    .spec
                    .ports
                    .iter()
                    .flatten()
                    .find(|port| port.name.as_ref() == Some(name));
                named
                    .map(|port| port.container_port)
                    .or_else(|| name.parse().ok())
            }
        };
        number
            .and_then(|number| u16::try_from(number).ok())
            .unwrap_or(0)
    }
}
