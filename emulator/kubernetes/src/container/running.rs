//! One start of a container, as its program sees it.
//!
//! The kubelet describes the start in a [`Launch`], and [`Launch::run`] calls the program with a
//! [`Container`]. The container holds the program's API connection and its listeners, and drops
//! them when the program ends or is killed. So a task that outlives its container can no longer
//! act, just as with a dead process.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use http::{Request, Response};
use k8s_openapi::api::core::v1::Pod;
use kubestage_sim::{ApiService, Body, Connection, HttpService, Identity, Listener, NetworkError};
use parking_lot::Mutex;
use tower::{BoxError, ServiceExt};
use tracing::Instrument;

use super::{Ending, Host, Program, Stop};
use crate::context::Context;
use crate::host::{Log, Machine};
use crate::machinery::meta::Meta;

/// All that the kubelet knows of a container when it starts it.
pub(crate) struct Launch {
    pub context: Context,
    pub machine: Arc<Machine>,
    pub pod: Arc<Pod>,
    pub spec: k8s_openapi::api::core::v1::Container,
    pub pod_ip: Ipv4Addr,
    /// The component that the image belongs to.
    pub actor: String,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// For a linked program: the files of its ConfigMap, Secret and downward API volumes, by path.
    pub mounts: BTreeMap<String, Bytes>,
    pub log: Log,
    pub stop: Stop,
}

/// An extension that marks a request from the container's own kubelet, which no partition cuts off.
#[derive(Clone, Copy)]
pub(crate) struct FromOwnNode;

/// A running container. When it ends, its client, listeners, log and host handle all stop working,
/// in every clone.
#[derive(Clone)]
pub struct Container(Arc<Inner>);

struct Inner {
    launch: Launch,
    pod_ip: String,
    client: kube::Client,
    service: ApiService,
    /// Taken away when the container ends.
    held: Mutex<Option<Held>>,
}

/// What works only for as long as the container runs.
struct Held {
    connection: Connection,
    listeners: Vec<Listener>,
}

/// Ends a container when dropped, which also happens when its task is aborted.
struct Running(Container);

impl Drop for Running {
    fn drop(&mut self) {
        let held = self.0.0.held.lock().take();
        drop(held);
    }
}

impl Launch {
    pub(crate) fn service_account(&self) -> &str {
        self.pod
            .spec
            .as_ref()
            .and_then(|spec| spec.service_account_name.as_deref())
            .unwrap_or("default")
    }

    pub(crate) fn identity(&self) -> Identity {
        let identity = Identity::service_account(self.pod.namespace_str(), self.service_account());
        identity.acting_for(&self.actor).on_node(&self.machine.name)
    }

    /// Runs `program` to its end.
    pub(crate) async fn run(self, program: Program) -> Ending {
        let connection = self.context.transport.connect(self.identity());
        let crashed = connection.crashed();
        let log = self.log.clone();
        let tasks = self.context.tasks.clone();
        let source = format!("container {} of pod {}", self.spec.name, self.pod.key());
        let span = super::tracing::span(&log, &source);
        let client = connection.client();
        let service = connection.service();
        let held = Mutex::new(Some(Held {
            connection,
            listeners: Vec::new(),
        }));
        let running = Running(Container(Arc::new(Inner {
            pod_ip: self.pod_ip.to_string(),
            launch: self,
            client,
            service,
            held,
        })));
        let main = AssertUnwindSafe(async { program.0(running.0.clone()).await })
            .catch_unwind()
            .instrument(span);
        tokio::select! {
            biased;
            () = crashed => Ending::by_fault(),
            outcome = main => match outcome {
                Ok(Ok(())) => Ending::with_code(0),
                Ok(Err(error)) => {
                    log.write(&format!("Error: {error}"));
                    Ending::with_code(1)
                }
                Err(panic) => {
                    let message = tasks.record_panic(source, &*panic);
                    log.write(&format!("panicked: {message}"));
                    Ending::with_code(101)
                }
            },
        }
    }
}

impl Container {
    /// A client under the pod's service account, whose default namespace is the pod's.
    pub fn client(&self) -> kube::Client {
        self.context().note_program(&self.0.launch.identity());
        self.0.client.clone()
    }

    /// The same access as a tower service, of which any version of kube makes a client of its own.
    pub fn service(&self) -> ApiService {
        self.context().note_program(&self.0.launch.identity());
        self.0.service.clone()
    }

    /// The same access as the text of a kubeconfig, whose server is a port on this machine's
    /// loopback.
    pub fn kubeconfig(&self) -> std::io::Result<String> {
        self.context().note_program(&self.0.launch.identity());
        match &*self.0.held.lock() {
            Some(held) => held.connection.kubeconfig(),
            None => Err(std::io::Error::other("the container has ended")),
        }
    }

    /// The container's name in its pod.
    pub fn name(&self) -> &str {
        &self.0.launch.spec.name
    }

    /// The image, as the pod spells it.
    pub fn image(&self) -> &str {
        self.0.launch.spec.image.as_deref().unwrap_or_default()
    }

    /// The container's `command`, with `$(VAR)` expanded.
    pub fn command(&self) -> &[String] {
        &self.0.launch.command
    }

    /// The container's `args`, with `$(VAR)` expanded.
    pub fn args(&self) -> &[String] {
        &self.0.launch.args
    }

    /// The environment, with every reference resolved.
    pub fn env(&self) -> &BTreeMap<String, String> {
        &self.0.launch.env
    }

    /// A file of a ConfigMap, Secret or downward API volume, as it was when the container started.
    pub fn read_file(&self, path: &str) -> Option<Bytes> {
        self.0.launch.mounts.get(path).cloned()
    }

    /// The pod's namespace.
    pub fn namespace(&self) -> &str {
        self.0.launch.pod.namespace_str()
    }

    /// The pod's name.
    pub fn pod_name(&self) -> &str {
        self.0.launch.pod.name_str()
    }

    /// The pod's address on the emulated network.
    pub fn pod_ip(&self) -> &str {
        &self.0.pod_ip
    }

    /// The node's name.
    pub fn node_name(&self) -> &str {
        &self.0.launch.machine.name
    }

    /// The machine that it runs on.
    pub fn host(&self) -> Host {
        Host::new(self.clone())
    }

    /// Resolves when the kubelet asks the container to stop, as SIGTERM does.
    ///
    /// A program that has called this gets its pod's grace period in which to return. Any other is
    /// simply dropped, unless it [gets the real signal](Program::like_a_process).
    pub fn terminated(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.launch.stop.heed();
        self.0.launch.stop.signalled()
    }

    /// Adds to its log. So does every `tracing` event of the program at level INFO or above.
    pub fn log(&self, line: impl AsRef<str>) {
        self.0.launch.log.write(line.as_ref());
    }

    /// Serves `port` of the pod's address until the container ends. Requests come as plain HTTP,
    /// with no TLS.
    pub fn listen<S, B>(&self, port: u16, service: S)
    where
        S: tower::Service<Request<Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: axum::body::HttpBody<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        let machine = self.machine().clone();
        let span = tracing::Span::current();
        let address = format!("{}:{port}", self.pod_ip());
        let tasks = self.context().tasks.clone();
        let source = format!("a handler of pod {}", self.0.launch.pod.key());
        let unreachable = format!("dial tcp {address}: connect: no route to host");
        let served = tower::service_fn(move |request: Request<Body>| {
            let is_local = request.extensions().get::<FromOwnNode>().is_some();
            let reachable = if is_local || machine.is_connected() {
                Ok(())
            } else {
                Err(unreachable.clone())
            };
            let answer = service.clone().oneshot(request);
            let tasks = tasks.clone();
            let source = source.clone();
            let answer = AssertUnwindSafe(answer)
                .catch_unwind()
                .instrument(span.clone());
            async move {
                reachable?;
                let answer = answer.await.map_err(|panic| {
                    tasks.record_panic(source, &*panic);
                    NetworkError::Closed
                })?;
                answer
                    .map(|response| response.map(Body::new))
                    .map_err(Into::<BoxError>::into)
            }
        });
        if let Some(held) = &mut *self.0.held.lock() {
            held.listeners.push(
                self.context()
                    .network
                    .listen(address, HttpService::new(served)),
            );
        }
    }

    /// Sends a request to a mock, a pod, or a Service named `NAME.NAMESPACE.svc`. Nothing real is
    /// dialled.
    pub async fn call(&self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        if !self.is_running() {
            // A dead process makes no progress. An error would let a task that outlived it spin on
            // retries.
            std::future::pending::<()>().await;
        }
        crate::routing::call(self.context(), self.machine(), request).await
    }

    pub(super) fn log_handle(&self) -> Log {
        self.0.launch.log.clone()
    }

    pub(super) fn stop(&self) -> &Stop {
        &self.0.launch.stop
    }

    pub(crate) fn is_running(&self) -> bool {
        self.0.held.lock().is_some()
    }

    #[doc(hidden)]
    pub fn machine(&self) -> &Arc<Machine> {
        &self.0.launch.machine
    }

    pub(crate) fn context(&self) -> &Context {
        &self.0.launch.context
    }
}
