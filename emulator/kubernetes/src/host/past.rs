//! A machine that comes from a dump, and so has run before the cluster starts.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use k8s_openapi::api::core::v1::{NodeStatus, Pod};

use super::{Machine, Power, System};

/// A machine as the dump found it.
#[derive(Clone, Debug)]
pub struct Origin {
    pub status: NodeStatus,
    pub power: Power,
    /// Made from their mirrors.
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
    /// It has a trouble whose cause is not known. It stays as it is until it is replaced, or its
    /// node reboots.
    Stuck,
}

pub(super) struct Past {
    origin: Arc<Origin>,
    /// What the model made of the disk that the dump found running.
    first_system: OnceLock<System>,
}

impl Past {
    /// A unit that fails on that very disk is misjudged, and does not count as failed while it
    /// fails in the same way.
    pub fn excuse_failures(&self, system: &mut System) {
        let first = self.first_system.get_or_init(|| system.clone());
        system.failed_units.retain(|unit, cause| first.failed_units.get(unit) != Some(cause));
    }
}

impl Machine {
    /// Puts it in the state in which the dump found it, with the disk that it has now. That is its
    /// first boot.
    pub fn resume(self: &Arc<Self>, origin: Arc<Origin>) {
        let boot_id = origin.status.node_info.as_ref().map(|info| info.boot_id.clone()).unwrap_or_default();
        let power = origin.power;
        self.past.get_or_init(|| Past { origin, first_system: OnceLock::new() });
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
        let first = self.past.get().and_then(|past| past.first_system.get()).map(|system| &system.deployment);
        first.is_some_and(|first| first.os_image == now.os_image && first.kernel_type == now.kernel_type)
    }

    /// The address that its pods report. The emulated network does not know a real machine's.
    pub fn reported_address(&self) -> String {
        let mut real = self.origin().into_iter().flat_map(|origin| origin.status.addresses.iter().flatten());
        let internal = real.find(|address| address.type_ == "InternalIP");
        internal.map_or_else(|| self.address.to_string(), |internal| internal.address.clone())
    }
}
