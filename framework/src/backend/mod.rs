//! Where a run's control plane comes from: the emulator, or real programs.
//!
//! [`BackendOptions`] holds the choice from the command line. [`start`] gives a [`ControlPlane`],
//! whose HTTP service is all that the fakes and the steps see of it. So nothing above this module
//! needs to know which backend it runs on, except to skip a scenario (`needs`).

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
    /// For `kind`, the node image. For `container`, the image of each program, with {program}
    /// standing for its name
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
    /// For `kubeconfig`: let the cluster's own DaemonSets put pods on the emulated nodes, where
    /// they never start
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

    /// Whether all runs share one cluster, and so take turns. Such a cluster may have CRDs that no
    /// scenario mentions.
    pub(crate) fn is_shared(&self) -> bool {
        self.kind == BackendKind::Kubeconfig
    }

    /// The first option that was given, and that means nothing for the chosen backend.
    pub(crate) fn misplaced_option(&self) -> Option<String> {
        let misplaced = self
            .given()
            .into_iter()
            .find(|option| !option.backends.contains(&self.kind))?;
        Some(format!(
            "{} means nothing for --backend {}",
            misplaced.flag, self.kind
        ))
    }

    /// Says what the backend needs and this machine lacks.
    pub(crate) fn check(&self) -> Result<(), BoxError> {
        real::check(self)
    }

    /// The command-line arguments that choose this backend again.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let mut arguments = Vec::new();
        if self.is_real() {
            arguments.extend(["--backend".to_owned(), self.kind.to_string()]);
        }
        for option in self.given() {
            arguments.push(option.flag.to_owned());
            arguments.extend(option.value);
        }
        arguments
    }

    fn given(&self) -> Vec<GivenOption> {
        use BackendKind::{Binaries, Container, Kind, Kubeconfig};
        let kubeconfig = self
            .kubeconfig
            .as_ref()
            .map(|path| path.display().to_string());
        let webhook_address = self.webhook_address.map(|address| address.to_string());
        let with_values: [(_, _, &[_]); 5] = [
            ("--image", self.image.clone(), &[Container, Kind]),
            ("--etcd-image", self.etcd_image.clone(), &[Container]),
            ("--kubeconfig", kubeconfig, &[Kubeconfig]),
            ("--context", self.context.clone(), &[Kubeconfig]),
            (
                "--webhook-address",
                webhook_address,
                &[Binaries, Container, Kind, Kubeconfig],
            ),
        ];
        let switches: [(_, _, &[_]); 3] = [
            ("--fresh-cluster", self.fresh_cluster, &[Kind]),
            ("--disposable", self.disposable, &[Kubeconfig]),
            ("--allow-daemon-sets", self.allow_daemon_sets, &[Kubeconfig]),
        ];
        let mut given = Vec::new();
        for (flag, value, backends) in with_values {
            if value.is_some() {
                given.push(GivenOption {
                    flag,
                    value,
                    backends,
                });
            }
        }
        for (flag, is_on, backends) in switches {
            if is_on {
                given.push(GivenOption {
                    flag,
                    value: None,
                    backends,
                });
            }
        }
        given
    }
}

/// An option that the user has set.
struct GivenOption {
    flag: &'static str,
    /// A switch has none.
    value: Option<String>,
    /// The backends that the option is for.
    backends: &'static [BackendKind],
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
    /// The supervisor of the run's processes, if it has any.
    pub(crate) supervisor: Option<kubestage_process::Supervisor>,
}

/// A running control plane. Dropping it stops it.
pub(crate) struct ControlPlane {
    /// Authenticated as an admin.
    pub(crate) service: HttpService,
    /// The server itself, unless it is a real one.
    pub(crate) emulated: Option<kubestage_apiserver::ApiServer>,
    pub(crate) real: Option<real::Attachment>,
    /// The control plane reads logs from the machines, and they are its clients. It has only a weak
    /// reference to them, to avoid a cycle, and this field keeps that reference alive.
    pub(crate) machines: Arc<OnceLock<Machines>>,
}

impl ControlPlane {
    /// Why the control plane cannot be used any more, if it cannot. Only a real one can fail.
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

pub(crate) async fn start(
    options: &BackendOptions,
    wiring: Wiring,
) -> Result<ControlPlane, BoxError> {
    match options.kind {
        BackendKind::Emulator => Ok(emulator::start(wiring)),
        _ => real::start(options, wiring).await,
    }
}
