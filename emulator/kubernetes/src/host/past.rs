//! A machine that comes from a dump, and so has run before the cluster starts.
//!
//! Such a machine does not boot at the start. It resumes in the state of its [`Origin`], with the
//! boot ID and the pods that the dump shows. Its kubelet reports what the real one reported until
//! the machine reboots or changes.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use k8s_openapi::api::core::v1::{NodeStatus, Pod};

use super::{Machine, Power, System};

/// A machine as the dump found it.
#[derive(Clone, Debug)]
pub struct Origin {
    pub status: NodeStatus,
    pub power: Power,
    /// Its static pods, which are made from their mirror pods.
    pub static_pods: Vec<Arc<Pod>>,
    /// The pods that its kubelet takes over without starting them anew, by UID.
    pub pods: BTreeMap<String, Found>,
}

/// How the dump found a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Ready,
    /// Its containers have only just started, and get ready.
    Starting,
    /// It is failing, and the dump does not show why. It stays as it is until it is replaced, or
    /// its node reboots.
    Stuck,
}

pub(super) struct Past {
    origin: Arc<Origin>,
    /// What the model made of the disk that the dump found running.
    first_system: OnceLock<System>,
}

impl Past {
    /// Takes out of `system` the units that fail just as they did on the disk that the dump found.
    /// The real machine ran with that disk, so the model must have misjudged them.
    pub fn excuse_failures(&self, system: &mut System) {
        let first = self.first_system.get_or_init(|| system.clone());
        system
            .failed_units
            .retain(|unit, cause| first.failed_units.get(unit) != Some(cause));
    }
}

impl Machine {
    /// Puts the machine in the state in which the dump found it, with the disk that it has now.
    /// This counts as its first boot.
    pub fn resume(self: &Arc<Self>, origin: Arc<Origin>) {
        let boot_id = origin
            .status
            .node_info
            .as_ref()
            .map(|info| info.boot_id.clone())
            .unwrap_or_default();
        let power = origin.power;
        self.past.get_or_init(|| Past {
            origin,
            first_system: OnceLock::new(),
        });
        self.finish_boot(boot_id);
        if power == Power::Off {
            self.power_off();
        }
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.past.get().map(|past| &*past.origin)
    }

    /// Whether it comes from a dump, and has not booted since.
    pub fn is_as_found(&self) -> bool {
        self.past.get().is_some() && self.boots() == 1
    }

    /// Whether it comes from a dump, and still has the operating system and the kernel that it had
    /// then.
    pub fn runs_its_first_system(&self) -> bool {
        let now = &self.system().deployment;
        let first = self
            .past
            .get()
            .and_then(|past| past.first_system.get())
            .map(|system| &system.deployment);
        first.is_some_and(|first| {
            first.os_image == now.os_image && first.kernel_type == now.kernel_type
        })
    }

    /// The address that the machine's pods report as their host's. For a machine from a dump that
    /// is the real one, which the emulated network does not route.
    pub fn reported_address(&self) -> String {
        let mut real = self
            .origin()
            .into_iter()
            .flat_map(|origin| origin.status.addresses.iter().flatten());
        let internal = real.find(|address| address.type_ == "InternalIP");
        internal.map_or_else(
            || self.address.to_string(),
            |internal| internal.address.clone(),
        )
    }
}
