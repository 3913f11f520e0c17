//! Fields that are optional in some versions of k8s-openapi and required in others.
//!
//! The user chooses the version, so this crate must compile with each. Code reads such a field with
//! [`Optional::given`] and fills it with [`Optional::of`], which work on both `T` and `Option<T>`.

use k8s_openapi::api::apps::v1::{DaemonSetSpec, DeploymentSpec, ReplicaSetSpec, StatefulSetSpec};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerSpec;
use k8s_openapi::api::batch::v1::CronJobSpec;
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;

/// A field of type `Value` or `Option<Value>`.
pub trait Optional {
    type Value;

    fn of(value: Self::Value) -> Self;
    fn given(&self) -> Option<&Self::Value>;
}

impl<T> Optional for Option<T> {
    type Value = T;

    fn of(value: T) -> Self {
        Some(value)
    }

    fn given(&self) -> Option<&T> {
        self.as_ref()
    }
}

macro_rules! required {
    ($($type:ty),+) => {$(
        impl Optional for $type {
            type Value = Self;

            fn of(value: Self) -> Self {
                value
            }

            fn given(&self) -> Option<&Self> {
                Some(self)
            }
        }
    )+};
}

required!(CronJobSpec, HorizontalPodAutoscalerSpec);
required!(
    DaemonSetSpec,
    DeploymentSpec,
    ReplicaSetSpec,
    StatefulSetSpec,
    RawExtension,
    String,
    i64
);
