//! The processes that a run starts beside the cluster, on this machine: `command` components and
//! `script` steps.
//!
//! They are not isolated, as a pod's program is. But they keep the cluster's clock, and they reach
//! the API server through the same gateway, which here listens on loopback. So faults strike them
//! too.

mod log;
mod program;

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::Arc,
};

use kubestage_apiserver::https::{self, Certificate};
use kubestage_cluster::{Caller, Gateway};
use kubestage_process::{Command, Listener, Supervisor};
use kubestage_sim::Identity;
pub(crate) use program::Program;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

/// What processes on this machine need in order to use the cluster.
pub(crate) struct Outside {
    pub(crate) supervisor: Supervisor,
    gateway: Gateway,
    url: String,
    authority: String,
    scratch: PathBuf,
    _serving: AbortOnDropHandle<()>,
}

/// One process's folder, with its kubeconfig.
pub(crate) struct Home {
    folder: PathBuf,
    token: String,
    identity: Identity,
    gateway: Gateway,
}

impl Outside {
    pub(crate) fn open(
        supervisor: Supervisor,
        gateway: Gateway,
        scratch: &Path,
    ) -> Result<Self, BoxError> {
        // The cluster's own authority follows from the seed, so it is no secret from this machine's
        // other users.
        let certificate = Certificate::generate(&["127.0.0.1", "localhost"])?;
        let listener = Listener::on_loopback(&supervisor)?;
        let url = format!("https://{}", listener.address()?);
        let serving =
            gateway
                .clone()
                .serve(listener, &certificate.certificate_pem, &certificate.key_pem)?;
        let _serving = AbortOnDropHandle::new(tokio::spawn(serving));
        Ok(Self {
            supervisor,
            gateway,
            url,
            authority: certificate.ca_pem,
            scratch: scratch.to_owned(),
            _serving,
        })
    }

    /// Makes the folder `name` for a process that acts as `identity`.
    pub(crate) fn home(&self, name: &Path, identity: Identity) -> Result<Home, BoxError> {
        let folder = self.scratch.join(name);
        let token = https::new_secret();
        fs::create_dir_all(&folder)?;
        crate::system::kubeconfig::write(
            &folder.join("kubeconfig"),
            &self.url,
            &self.authority,
            &token,
        )?;
        Ok(Home {
            folder,
            token,
            identity,
            gateway: self.gateway.clone(),
        })
    }
}

impl Home {
    /// Lets one start of the process in, for as long as the value lives.
    pub(crate) fn admit(&self) -> Arc<Caller> {
        let caller = self
            .gateway
            .admit(self.identity.clone(), Ipv4Addr::LOCALHOST);
        caller.accept(self.token.clone());
        caller
    }

    /// The variables that every such process gets.
    fn variables(&self) -> [(&'static str, PathBuf); 3] {
        // kubectl would otherwise leave a cache for each run's port in the user's home.
        let cache = ("KUBECACHEDIR", self.folder.join("cache"));
        [
            ("KUBECONFIG", self.folder.join("kubeconfig")),
            ("TMPDIR", self.folder.clone()),
            cache,
        ]
    }

    /// `program` with `args`, to be run in `directory`.
    pub(crate) fn command(&self, program: &Path, args: Vec<String>, directory: &Path) -> Command {
        let mut command = Command::new(program, args);
        command.directory = Some(directory.to_owned());
        self.variables()
            .into_iter()
            .for_each(|(name, value)| command.set(name, value));
        // Clients prefer the cluster that they run in to a kubeconfig.
        command.unset = vec![
            "KUBERNETES_SERVICE_HOST".to_owned(),
            crate::system::WORKER_VARIABLE.to_owned(),
        ];
        command
    }
}
