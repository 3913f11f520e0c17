//! Finds a condition in the status of a built-in kind.
//!
//! k8s-openapi has a separate condition type for each kind, all with a `type` and a `status`.
//! [`Condition`] reads those two fields of any of them, whether or not the chosen version of
//! k8s-openapi makes them optional.

use k8s_openapi::api::apps::v1::DeploymentCondition;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerCondition;
use k8s_openapi::api::batch::v1::JobCondition;
use k8s_openapi::api::core::v1::{NamespaceCondition, NodeCondition, PodCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as metav1;

use super::Optional;

/// One entry of a `status.conditions`.
pub trait Condition {
    /// Whether its `type` is `kind`.
    fn is(&self, kind: &str) -> bool;

    fn has_status(&self, status: &str) -> bool;
}

macro_rules! impl_condition {
    ($($type:ty),+) => {$(
        impl Condition for $type {
            fn is(&self, kind: &str) -> bool {
                self.type_.given().is_some_and(|its| its == kind)
            }

            fn has_status(&self, status: &str) -> bool {
                self.status.given().is_some_and(|its| its == status)
            }
        }
    )+};
}

impl_condition!(
    DeploymentCondition,
    HorizontalPodAutoscalerCondition,
    JobCondition
);
impl_condition!(
    NamespaceCondition,
    NodeCondition,
    PodCondition,
    metav1::Condition
);

/// The condition whose `type` is `kind`.
pub fn find<'a, C: Condition>(conditions: &'a Option<Vec<C>>, kind: &str) -> Option<&'a C> {
    conditions
        .iter()
        .flatten()
        .find(|condition| condition.is(kind))
}

/// The condition of this `type`, if it has `status`. A writer keeps the `lastTransitionTime` of
/// such a one.
pub fn with_status<'a, C: Condition>(
    conditions: &'a Option<Vec<C>>,
    kind: &str,
    status: &str,
) -> Option<&'a C> {
    conditions
        .iter()
        .flatten()
        .find(|condition| condition.is(kind) && condition.has_status(status))
}
