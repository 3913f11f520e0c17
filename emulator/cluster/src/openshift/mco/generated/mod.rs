//! The files that a KubeletConfig or a ContainerRuntimeConfig stands for.
//!
//! [`kubelet`] and [`runtime`] each implement [`Generator`] for their kind. Nothing here talks to a
//! cluster, so that the offline render and the [controller](super::generators) can share it and get
//! the same bytes.
//!
//! Upstream: `openshift/machine-config-operator/pkg/controller/kubelet-config/helpers.go`,
//! `openshift/machine-config-operator/pkg/controller/container-runtime-config/helpers.go`.

mod kubelet;
mod kubelet_fields;
mod runtime;
mod tls;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kubestage_kubernetes::machinery::Object;
use kubestage_openshift::ignition::File;
use kubestage_openshift::machineconfig::GeneratorStatus;

use super::stock::NodeSettings;
use crate::Release;
pub(super) use tls::Tls;

/// An object that the controller turns into one MachineConfig for each pool that it selects.
pub(super) trait Generator: Object + Clone {
    /// The last word in the names of its MachineConfigs.
    const WORD: &str;
    /// The singular and the plural by which the offline render's errors name the kind.
    const NOUNS: (&str, &str);

    /// Why one is refused.
    type Error: std::error::Error + Send + Sync + 'static;

    fn pool_selector(&self) -> Option<&LabelSelector>;

    fn status(&self) -> Option<&GeneratorStatus>;

    fn status_mut(&mut self) -> &mut GeneratorStatus;

    /// Checks what does not depend on a pool.
    fn validate(&self, release: &Release) -> Result<(), Self::Error>;

    /// The files for the nodes of `pool`, if it is valid.
    fn files(
        &self,
        pool: &str,
        settings: &NodeSettings,
        release: &Release,
    ) -> Result<Vec<File>, Self::Error>;

    fn config_name(pool: &str, suffix: &str) -> String {
        let dash = if suffix.is_empty() { "" } else { "-" };
        format!("99-{pool}-generated-{}{dash}{suffix}", Self::WORD)
    }
}
