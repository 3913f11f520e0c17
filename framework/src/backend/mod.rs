//! Where a run's control plane comes from.

mod emulator;
mod needs;
mod real;
mod stalls;

use std::{
    net::IpAddr,
    path::PathBuf,
    sync::{Arc, OnceLock, Weak},
};

use kubestage_cluster::Machines;
use kubestage_sim::{Clock, HttpService, Network, Seed};
pub(crate) use real::Slot;
use serde::{Deserialize, Serialize};
pub(crate) use stalls::{StepRequest, WebhookStalls};
use tower::BoxError;

use crate::journal::Journal;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BackendKind {
    /// The in-process API server and fakes, on virtual time
    #[default]
    Emulator,
    /// Real etcd, API server, controller manager and scheduler, from $KUBEBUILDER_ASSETS or PATH
    Binaries,
    /// The same four as containers
    Container,
    /// A kind cluster for each job, cleaned between runs
    Kind,
    /// The cluster that --kubeconfig names
    Kubeconfig,
}

impl std::fmt::Display for BackendKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Backend")]
pub(crate) struct BackendOptions {
    /// Where the control plane comes from
    #[arg(long = "backend", value_name = "BACKEND", default_value_t)]
    pub(crate) kind: BackendKind,
    /// For `kind`, the node image. For `container`, the image of each program, with {program} standing for its name
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    /// For `container`: the image of etcd, if it is not --image
    #[arg(long, value_name = "IMAGE")]
    etcd_image: Option<String>,
    /// For `kind`: make a new cluster for each run
    #[arg(long)]
    fresh_cluster: bool,
    /// For `kubeconfig`: the file. $KUBECONFIG and ~/.kube/config are never read
    #[arg(long, value_name = "FILE", required_if_eq("kind", "kubeconfig"))]
    kubeconfig: Option<PathBuf>,
    /// For `kubeconfig`: the context [default: the file's current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// For `kubeconfig`: use a cluster that is not plainly a throwaway one
    #[arg(long)]
    disposable: bool,
    /// For `kubeconfig`: let the cluster's own DaemonSets put pods on the emulated nodes, where they never start
    #[arg(long)]
    allow_daemon_sets: bool,
    /// An address of this machine at which the API server can call webhooks
    #[arg(long, value_name = "IP")]
    webhook_address: Option<IpAddr>,
    /// For `kind`: the cluster, once a [`Slot`] has lent one.
    #[arg(skip)]
    loan: Option<real::Loan>,
}

impl BackendOptions {
    /// Whether it runs in real time, with a real controller manager and scheduler.
    pub(crate) fn is_real(&self) -> bool {
        self.kind != BackendKind::Emulator
    }

    /// Whether all runs use one cluster, which may have CRDs that no scenario tells of. They then take turns.
    pub(crate) fn is_shared(&self) -> bool {
        self.kind == BackendKind::Kubeconfig
    }

    /// An option that means nothing for the chosen backend.
    pub(crate) fn misplaced_option(&self) -> Option<String> {
        let (flag, ..) = self.given().find(|(_, _, backends)| !backends.contains(&self.kind))?;
        Some(format!("{flag} means nothing for --backend {}", self.kind))
    }

    /// Says what the backend needs and this machine lacks.
    pub(crate) fn check(&self) -> Result<(), BoxError> {
        real::check(self)
    }

    /// The arguments that choose it again.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let choice = ["--backend".to_owned(), self.kind.to_string()].into_iter().filter(|_| self.is_real());
        choice.chain(self.given().flat_map(|(flag, value, _)| [flag.to_owned()].into_iter().chain(value))).collect()
    }

    /// Each option that is set, with its value and the backends that it is for.
    fn given(&self) -> impl Iterator<Item = (&'static str, Option<String>, &'static [BackendKind])> {
        use BackendKind::{Binaries, Container, Kind, Kubeconfig};
        let valued: [(_, _, &[_]); 5] = [
            ("--image", self.image.clone(), &[Container, Kind]),
            ("--etcd-image", self.etcd_image.clone(), &[Container]),
            ("--kubeconfig", self.kubeconfig.as_ref().map(|path| path.display().to_string()), &[Kubeconfig]),
            ("--context", self.context.clone(), &[Kubeconfig]),
            (
                "--webhook-address",
                self.webhook_address.map(|it| it.to_string()),
                &[Binaries, Container, Kind, Kubeconfig],
            ),
        ];
        let switches: [(_, _, &[_]); 3] = [
            ("--fresh-cluster", self.fresh_cluster, &[Kind]),
            ("--disposable", self.disposable, &[Kubeconfig]),
            ("--allow-daemon-sets", self.allow_daemon_sets, &[Kubeconfig]),
        ];
        let switches = switches.into_iter().filter(|(_, on, _)| *on).map(|(flag, _, backends)| (flag, None, backends));
        valued.into_iter().filter(|(_, value, _)| value.is_some()).chain(switches)
    }
}

/// What a control plane is connected to.
pub(crate) struct Wiring {
    pub(crate) clock: Clock,
    pub(crate) seed: Seed,
    /// Where webhooks in pods listen.
    pub(crate) network: Network,
    /// Takes every change of every object, if the run keeps a journal.
    pub(crate) journal: Option<Journal>,
    /// Whether kubelets send even the renewals of their Leases that no client or fault could see.
    pub(crate) sends_every_renewal: bool,
    /// Set once the fakes have started.
    pub(crate) machines: Weak<OnceLock<Machines>>,
    pub(crate) stalls: WebhookStalls,
    /// A folder for a real control plane's files, which is removed after the run.
    pub(crate) scratch: PathBuf,
    /// Of a run that has processes.
    pub(crate) supervisor: Option<kubestage_process::Supervisor>,
}

/// A running control plane. Dropping it stops it.
pub(crate) struct ControlPlane {
    /// Authenticated as an admin.
    pub(crate) service: HttpService,
    /// The server itself, unless it is a real one.
    pub(crate) emulated: Option<kubestage_apiserver::ApiServer>,
    pub(crate) real: Option<real::Attachment>,
    /// Held here, as the machines hold the way to the control plane.
    pub(crate) machines: Arc<OnceLock<Machines>>,
}

impl ControlPlane {
    /// Why it cannot be used any more, if that is so.
    pub(crate) async fn fault(&self) -> Option<String> {
        self.real.as_ref()?.fault().await
    }

    /// Ends when it has a [fault](Self::fault).
    pub(crate) async fn broken(&self) -> String {
        match &self.real {
            Some(real) => real.broken().await,
            None => std::future::pending().await,
        }
    }
}

pub(crate) async fn start(options: &BackendOptions, wiring: Wiring) -> Result<ControlPlane, BoxError> {
    match options.kind {
        BackendKind::Emulator => Ok(emulator::start(wiring)),
        _ => real::start(options, wiring).await,
    }
}
