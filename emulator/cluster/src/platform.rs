//! What differs between plain Kubernetes and OpenShift, once the fakes of Kubernetes are running.
//!
//! Those fakes start with every machine off. The cluster's [`Platform`] then decides how the
//! machines boot and what is installed on them.

use std::sync::Arc;

use futures::future::BoxFuture;
use kubestage_kubernetes::host::Machine;

use crate::NodeUpdate;
use crate::{BoxError, ManifestFile};

/// Decides how machines boot, what is installed, and how components are added.
pub(crate) trait Platform: Send + Sync {
    /// Brings up the machines, which are all off, and installs the components and the user's `day0`
    /// files.
    fn install(&self, day0: Vec<ManifestFile>) -> BoxFuture<'static, Result<(), BoxError>>;

    /// Waits for work that goes on after the install, such as a reboot. The error says what that
    /// work is stuck on.
    fn settle(&self) -> BoxFuture<'_, Result<(), BoxError>>;

    /// What its operators have set out to do to nodes so far, in order.
    fn node_updates(&self) -> Vec<NodeUpdate> {
        Vec::new()
    }

    /// Brings up a machine that has been added since the install began. It returns at once.
    fn join(&self, machine: &Arc<Machine>);
}
