//! Where a run's control plane comes from.

mod emulator;
mod stalls;

use std::sync::{Arc, OnceLock, Weak};

use kubestage_cluster::Machines;
use kubestage_sim::{Clock, HttpService, Network, Seed};
use serde::{Deserialize, Serialize};
pub(crate) use stalls::WebhookStalls;
use tower::BoxError;

use crate::{journal::Journal, scenario::Scenario};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BackendKind {
    /// The in-process API server and fakes, on virtual time
    #[default]
    Emulator,
}

impl std::fmt::Display for BackendKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
pub(crate) struct BackendOptions {
    /// Where the control plane comes from
    #[arg(long = "backend", value_name = "BACKEND", default_value_t)]
    pub(crate) kind: BackendKind,
}

impl BackendOptions {
    /// Whether it runs in real time, with a real controller manager and scheduler.
    pub(crate) fn is_real(&self) -> bool {
        self.kind != BackendKind::Emulator
    }

    /// Whether its cluster may have CRDs that no scenario tells of.
    pub(crate) fn has_foreign_kinds(&self) -> bool {
        false
    }

    /// What `scenario` needs that this backend lacks.
    pub(crate) fn skip_reason(&self, _scenario: &Scenario) -> Option<String> {
        None
    }

    /// The arguments that choose it again.
    pub(crate) fn arguments(&self) -> Vec<String> {
        if self.is_real() { vec!["--backend".to_owned(), self.kind.to_string()] } else { Vec::new() }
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
    /// Set once the fakes have started.
    pub(crate) machines: Weak<OnceLock<Machines>>,
    pub(crate) stalls: WebhookStalls,
}

/// A running control plane. Dropping it stops it.
pub(crate) struct ControlPlane {
    /// Authenticated as an admin.
    pub(crate) service: HttpService,
    /// The server itself, unless it is a real one.
    pub(crate) emulated: Option<kubestage_apiserver::ApiServer>,
    /// Held here, as the machines hold the way to the control plane.
    pub(crate) machines: Arc<OnceLock<Machines>>,
}

pub(crate) async fn start(options: &BackendOptions, wiring: Wiring) -> Result<ControlPlane, BoxError> {
    match options.kind {
        BackendKind::Emulator => Ok(emulator::start(wiring)),
    }
}
