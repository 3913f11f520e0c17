//! Fakes of the kubelet, scheduler, controllers and OpenShift operators.

mod release;

pub use release::{Quirk, Release, ReleaseError};
