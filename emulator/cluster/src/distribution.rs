//! Picks the [`Distribution`] of a release.
//!
//! A distribution is all that the fakes of Kubernetes know of their platform: the version of
//! Kubernetes, its bugs, and the nodes' operating system.

use std::sync::Arc;

use kubestage_kubernetes::Distribution;

use crate::Release;
use crate::openshift::Build;

pub(crate) fn of(release: &Release) -> Arc<dyn Distribution> {
    if release.is_openshift() {
        Build::of(release)
    } else {
        Arc::new(release.plain_build())
    }
}
