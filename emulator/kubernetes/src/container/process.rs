//! Lets a linked program do what ordinary operators do: find its cluster, bind ports, start
//! children and heed SIGTERM.
//!
//! [`kubestage_sim::linked`] does the work. This module ties that to one container: its service
//! account, its pod's address and its request to stop.

use std::net::SocketAddr;

use http::{Request, Response};
use kubestage_sim::linked::Process;
use kubestage_sim::{Body, wire};
use tokio::net::TcpStream;

use super::{Container, Program};
use crate::BoxError;

impl Program {
    /// The same program, with more of what a process has in its pod:
    ///
    /// - `Client::try_default`, of any version of kube, gives a client under the pod's service
    ///   account.
    /// - A fixed TCP port that it binds is that port of the pod, for probes, Services and webhooks.
    ///   On this machine it is a free one on loopback. That takes the feature `interpose`.
    /// - While one of its children runs, cluster time goes no faster than real time.
    /// - If it listens for SIGTERM, the pod's stop is that signal. That takes a scenario's run with
    ///   no other such program.
    #[must_use]
    pub fn like_a_process(self) -> Self {
        Self::new(move |container| {
            let program = self.clone();
            async move {
                container.stop().offer_signal(container.log_handle());
                let own = container.clone();
                let process = Process::new(container.kubeconfig()?, move |port, real| {
                    expose(&own, port, real)
                });
                process.run(async { program.0(container).await }).await
            }
        })
    }
}

/// Makes what listens at `real` answer at `port` of the container's pod.
fn expose(container: &Container, port: u16, real: SocketAddr) {
    container.listen(
        port,
        tower::service_fn(move |request| forward(request, real)),
    );
}

async fn forward(request: Request<Body>, real: SocketAddr) -> Result<Response<Body>, BoxError> {
    let stream = TcpStream::connect(real).await?;
    // The kernel's timers keep real time, so nothing may wait for one.
    stream.set_nodelay(true)?;
    wire::send(stream, request).await
}
