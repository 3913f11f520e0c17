//! The state that OpenShift's fakes share.
//!
//! It wraps the context of the Kubernetes fakes, and adds what only OpenShift has: the release that
//! the control plane runs, the components of the payload, the service CA's key, and what was learnt
//! from a dump. Clones share that state.

use std::ops::Deref;
use std::sync::Arc;

use kubestage_kubernetes::context::Context as Kubernetes;
use kubestage_kubernetes::pki::Authority;
use kubestage_sim::Identity;
use parking_lot::Mutex;

use super::Origin;
use super::distribution::Build;
use super::latency::LatencyProfile;
use super::mco::Baseline;
use super::service_ca;
use crate::{Component, NodeUpdate, Release, Site};

/// One fake's handle on the cluster. It dereferences to the context that the fake would have on any
/// platform.
#[derive(Clone)]
pub(crate) struct Context {
    kubernetes: Kubernetes,
    shared: Arc<Shared>,
}

struct Shared {
    release: Mutex<Release>,
    latency_profile: Mutex<LatencyProfile>,
    components: Mutex<Vec<Arc<dyn Component>>>,
    service_authority: Authority,
    site: Site,
    baseline: Option<Baseline>,
    node_updates: Mutex<Vec<NodeUpdate>>,
}

impl Deref for Context {
    type Target = Kubernetes;

    fn deref(&self) -> &Kubernetes {
        &self.kubernetes
    }
}

impl Context {
    pub fn new(
        kubernetes: &Kubernetes,
        release: Release,
        components: Vec<Arc<dyn Component>>,
        site: Site,
        origin: Option<Arc<Origin>>,
    ) -> Self {
        let shared = Shared {
            release: Mutex::new(release),
            latency_profile: Mutex::default(),
            components: Mutex::new(components),
            service_authority: service_ca::authority(kubernetes.seed),
            site,
            baseline: origin.map(Baseline::new),
            node_updates: Mutex::default(),
        };
        Self {
            kubernetes: kubernetes.clone(),
            shared: Arc::new(shared),
        }
    }

    /// See [`Kubernetes::of_fake`].
    pub fn of_fake(&self, fake: &Identity) -> Self {
        Self {
            kubernetes: self.kubernetes.of_fake(fake),
            shared: self.shared.clone(),
        }
    }

    /// The release that the control plane runs now. Each host knows its own.
    pub fn release(&self) -> Release {
        self.shared.release.lock().clone()
    }

    pub fn set_release(&self, release: Release) {
        *self.shared.release.lock() = release;
        self.update_distribution();
    }

    /// The worker latency profile that the control plane uses.
    pub fn latency_profile(&self) -> LatencyProfile {
        *self.shared.latency_profile.lock()
    }

    pub fn set_latency_profile(&self, profile: LatencyProfile) {
        *self.shared.latency_profile.lock() = profile;
        self.update_distribution();
    }

    fn update_distribution(&self) {
        self.set_distribution(Arc::new(Build {
            release: self.release(),
            latency_profile: self.latency_profile(),
        }));
    }

    pub fn components(&self) -> Vec<Arc<dyn Component>> {
        self.shared.components.lock().clone()
    }

    /// Registers a component that could not exist before this context did.
    pub fn add_component(&self, component: Arc<dyn Component>) {
        self.shared.components.lock().push(component);
    }

    /// Drops the components. They hold contexts themselves, so the shared state would otherwise
    /// never be freed.
    pub fn forget_components(&self) {
        let components = std::mem::take(&mut *self.shared.components.lock());
        drop(components);
    }

    pub fn site(&self) -> &Site {
        &self.shared.site
    }

    /// What the MCO has learnt from the dump, if the cluster started from one.
    pub fn baseline(&self) -> Option<&Baseline> {
        self.shared.baseline.as_ref()
    }

    /// Records that a daemon has begun to update its node. A retry of the same update is not
    /// recorded again.
    pub fn note_update(&self, update: NodeUpdate) {
        let mut updates = self.shared.node_updates.lock();
        if updates.iter().rfind(|earlier| earlier.node == update.node) != Some(&update) {
            updates.push(update);
        }
    }

    pub fn node_updates(&self) -> Vec<NodeUpdate> {
        self.shared.node_updates.lock().clone()
    }

    /// Signs the serving certificates of Services.
    pub fn service_authority(&self) -> &Authority {
        &self.shared.service_authority
    }
}
