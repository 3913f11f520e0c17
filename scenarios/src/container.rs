//! An emulated container as the system that the linked `node-tuning` program runs on.
//!
//! The program asks its `System` for everything outside itself: a client, a listener, the host and
//! the signal to stop. The executable answers with the operating system's. This module answers with
//! the container's, so the same flags and the same code run in a scenario.

use std::{net::SocketAddr, path::Path, sync::Arc};

use axum::Router;
use kubestage::{BoxError, Container};
use node_tuning::{Host, agent, program};

use crate::host::EmulatedHost;

/// Runs the program with its container's command line and environment.
pub(crate) async fn run(container: Container) -> Result<(), BoxError> {
    // The first word of a pod's command names the executable, so it is not an argument.
    let args: Vec<_> = container
        .command()
        .iter()
        .skip(1)
        .chain(container.args())
        .cloned()
        .collect();
    program::run(Emulated(container.clone()), &args, container.env()).await
}

struct Emulated(Container);

impl program::System for Emulated {
    /// A linked program has one client, which it also uses in place of the kubelet's kubeconfig.
    /// See [`crate::NODE_RIGHTS`].
    async fn client(&self, kubeconfig: Option<&Path>) -> Result<kube::Client, BoxError> {
        match kubeconfig {
            Some(path) if path != agent::KUBELET_KUBECONFIG => Err(format!(
                "reading {}: a linked program has no kubeconfig files",
                path.display()
            )
            .into()),
            _ => Ok(self.0.client()),
        }
    }

    fn listen(
        &self,
        address: SocketAddr,
        router: Router,
        _: Option<&Path>,
    ) -> Result<(), BoxError> {
        // Nothing outside a pod reaches its loopback.
        if !address.ip().is_loopback() {
            self.0.listen(address.port(), router);
        }
        Ok(())
    }

    /// Calls reach a linked program without TLS, so there is no certificate to check.
    fn check_certificate(&self, _: &Path) -> Result<(), BoxError> {
        Ok(())
    }

    fn host(&self, _: &Path) -> Result<Arc<dyn Host>, BoxError> {
        Ok(Arc::new(EmulatedHost(self.0.host())))
    }

    async fn stopped(&self) {
        self.0.terminated().await;
    }
}
