//! Facts of the Cluster Version Operator, and of the operators' gates on an update.

use super::{Fact, between, since, until};

impl Fact {
    /// A refused update shows in the condition `ReleaseAccepted`, and not as a failing one.
    /// Source: openshift/cluster-version-operator, `pkg/cvo/status.go`.
    pub const REPORTS_RELEASE_ACCEPTED: Self = since(11);
    /// The Cluster Version Operator draws the interval of its syncs when it starts.
    /// Source: the same repository, `pkg/start/start.go`.
    pub const DRAWS_SYNC_INTERVAL: Self = until(12);
    /// A scheduler policy blocks the update to the next minor, which has none.
    /// Source: openshift/cluster-kube-scheduler-operator, `pkg/operator/targetconfigcontroller/targetconfigcontroller.go`.
    pub const GATES_ON_SCHEDULER_POLICY: Self = between(9, 9);
}
