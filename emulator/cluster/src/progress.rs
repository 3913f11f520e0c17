//! The state of the install, and its log.
//!
//! The platform's installer writes both through [`Progress`]. The cluster waits on the state to
//! know when it is ready, and observers pass each change on, so that scenarios can check it.

use std::sync::Arc;

use kubestage_openshift::machineconfig::MachineConfigSpec;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::watch;

/// A stage of the install.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub enum InstallPhase {
    /// Nothing has been powered on.
    #[default]
    Pending,
    /// The offline renders run.
    Rendering,
    /// The temporary control plane runs, and manifests are being created.
    Bootstrapping,
    /// Bootstrap is over, and the operators are awaited. Plain Kubernetes starts here.
    Installing,
    /// Every operator is available.
    Complete,
    /// The installer has given up. The cluster runs on as it is.
    Failed,
}

/// The state of the install.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InstallState {
    /// How far it is.
    pub phase: InstallPhase,
    /// Whether every manifest was created.
    pub bootstrap_complete: bool,
    /// Why it failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The configs that were rendered offline, one for each pool. The cluster never gets them, and
    /// must render the same.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bootstrap_configs: Vec<BootstrapConfig>,
}

/// A rendered MachineConfig that exists only on the bootstrap machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BootstrapConfig {
    /// Such as `rendered-master-<hash>`.
    pub name: String,
    /// The pool that it is for.
    pub pool: String,
    /// The MachineConfig's `spec`.
    #[schemars(with = "MachineConfigSpec")]
    pub spec: serde_json::Value,
}

type Observer = Box<dyn Fn(&InstallState) + Send + Sync>;

/// A shared handle on the install's state and log.
#[derive(Clone, Default)]
pub(crate) struct Progress(Arc<Inner>);

#[derive(Default)]
struct Inner {
    state: watch::Sender<InstallState>,
    log: Mutex<String>,
    observers: Mutex<Vec<Observer>>,
}

impl Progress {
    pub fn update(&self, change: impl FnOnce(&mut InstallState)) {
        self.0.state.send_modify(change);
        let state = self.0.state.borrow().clone();
        self.0
            .observers
            .lock()
            .iter()
            .for_each(|observer| observer(&state));
    }

    /// Notes how the install has ended.
    pub fn end(&self, outcome: Result<(), crate::BoxError>) {
        match outcome {
            Ok(()) => {
                self.log("Install complete!");
                self.enter(InstallPhase::Complete);
            }
            Err(error) => {
                tracing::debug!(%error, "the install failed");
                self.log(format!("Error: {error}"));
                self.update(|state| {
                    state.phase = InstallPhase::Failed;
                    state.message = error.to_string();
                });
            }
        }
    }

    pub fn enter(&self, phase: InstallPhase) {
        tracing::debug!(?phase, "the install enters a phase");
        self.update(|state| state.phase = phase);
    }

    /// Calls `observer` now, and at each change.
    pub fn observe(&self, observer: Observer) {
        observer(&self.0.state.borrow());
        self.0.observers.lock().push(observer);
    }

    pub async fn ended(&self) -> InstallState {
        let mut changes = self.0.state.subscribe();
        let ended = changes
            .wait_for(|state| matches!(state.phase, InstallPhase::Complete | InstallPhase::Failed))
            .await;
        ended.expect("`self` holds the sender").clone()
    }

    pub fn log(&self, line: impl AsRef<str>) {
        self.0.log.lock().extend([line.as_ref(), "\n"]);
    }

    pub fn text(&self) -> String {
        self.0.log.lock().clone()
    }
}
