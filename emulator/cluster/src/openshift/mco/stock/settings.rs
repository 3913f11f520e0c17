//! The cluster's settings that reach every kubelet, and the configs that carry them.
//!
//! `97-<pool>-generated-kubelet` carries the cgroup mode and the latency profile of
//! `nodes.config/cluster`. `98-<pool>-generated-kubelet` carries the feature gates. Each has a
//! whole `kubelet.conf`.
//!
//! Upstream:
//! `openshift/machine-config-operator/pkg/controller/kubelet-config/kubelet_config_nodes.go`,
//! `kubelet_config_features.go`.

use std::collections::BTreeMap;

use kubestage_openshift::config::{CgroupMode, FeatureGateSpec, NodeConfigSpec};
use kubestage_openshift::machineconfig::MachineConfig;
use kubestage_openshift::names;

use super::{config, kubelet_conf};
use crate::Release;
use crate::openshift::feature_gates;
use crate::release::Fact;

const DEFAULT_LATENCY: &str = "Default";
const MEDIUM_LATENCY: &str = "MediumUpdateAverageReaction";
const HIGH_LATENCY: &str = "LowUpdateSlowReaction";

/// A setting that the release does not have.
#[derive(Debug, thiserror::Error)]
pub(in crate::openshift::mco) enum Error {
    #[error("unknown cgroup mode found v1, failed to update the machine config resource")]
    CgroupV1,
    #[error(
        "unknown worker latency profile type found {0}, failed to update the original kubelet configuration"
    )]
    Latency(String),
}

/// What `nodes.config/cluster` and `featuregate/cluster` say.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::openshift::mco) struct NodeSettings {
    cgroup_mode: CgroupMode,
    latency_profile: String,
    /// Only those that differ from the default set. A real `kubelet.conf` lists them all.
    pub feature_gates: BTreeMap<String, bool>,
}

impl NodeSettings {
    pub fn new(nodes: &NodeConfigSpec, features: &FeatureGateSpec, release: &Release) -> Self {
        let mut feature_gates = gates(features, release);
        let defaults = gates(&FeatureGateSpec::default(), release);
        feature_gates.retain(|name, is_on| defaults.get(name) != Some(is_on));
        Self {
            cgroup_mode: nodes.cgroup_mode,
            latency_profile: nodes.worker_latency_profile.clone(),
            feature_gates,
        }
    }

    /// How often a worker's kubelet reports, if a profile says so.
    pub(super) fn status_frequency(&self) -> Option<&'static str> {
        match self.latency_profile.as_str() {
            DEFAULT_LATENCY => Some("10s"),
            MEDIUM_LATENCY => Some("20s"),
            HIGH_LATENCY => Some("1m0s"),
            _ => None,
        }
    }

    /// `97-<pool>-generated-kubelet`, with the kernel arguments that pick the cgroup version.
    pub fn node_config(&self, pool: &str, release: &Release) -> Result<MachineConfig, Error> {
        if !self.latency_profile.is_empty() && self.status_frequency().is_none() {
            return Err(Error::Latency(self.latency_profile.clone()));
        }
        let mut config = self.kubelet_config("97", pool, release);
        config.spec.kernel_arguments = self
            .cgroup_arguments(release)?
            .into_iter()
            .map(String::from)
            .collect();
        Ok(config)
    }

    /// Whether there is a [`node_config`](Self::node_config). Older releases make none until
    /// something is set.
    pub fn needs_node_config(&self, release: &Release) -> bool {
        let is_set = self.cgroup_mode != CgroupMode::Unset || !self.latency_profile.is_empty();
        is_set || release.is(Fact::PINS_CGROUP_V1) || release.is(Fact::DEFAULTS_TO_CGROUP_V2)
    }

    /// `98-<pool>-generated-kubelet`. It repeats the file of the config before it.
    pub fn feature_config(&self, pool: &str, release: &Release) -> Option<MachineConfig> {
        release
            .is(Fact::ALWAYS_WRITES_FEATURE_GATES)
            .then(|| self.kubelet_config("98", pool, release))
    }

    fn kubelet_config(&self, number: &str, pool: &str, release: &Release) -> MachineConfig {
        let file = kubelet_conf::file(kubelet_conf::for_pool(pool, self, release), release);
        config(
            &format!("{number}-{pool}-generated-kubelet"),
            pool,
            vec![file],
            release,
        )
    }

    fn cgroup_arguments(&self, release: &Release) -> Result<Vec<&'static str>, Error> {
        match self.cgroup_mode {
            CgroupMode::V1 if release.is(Fact::LACKS_CGROUP_V1) => return Err(Error::CgroupV1),
            CgroupMode::V1 => return Ok(names::CGROUP_V1_ARGS.into()),
            CgroupMode::Unset if release.is(Fact::PINS_CGROUP_V1) => {
                return Ok(names::CGROUP_V1_ARGS.into());
            }
            CgroupMode::Unset if !release.is(Fact::DEFAULTS_TO_CGROUP_V2) => return Ok(Vec::new()),
            CgroupMode::Unset | CgroupMode::V2 => {}
        }
        let mut arguments = vec!["systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\""];
        if release.is(Fact::SWITCHES_PRESSURE_STALLS) {
            arguments.push(if release.is(Fact::TURNS_PRESSURE_STALLS_OFF) {
                "psi=0"
            } else {
                "psi=1"
            });
        }
        Ok(arguments)
    }
}

/// Whether a change of the latency profile leaps over the medium one, which is not allowed.
pub(super) fn skips_medium_profile(old: &NodeConfigSpec, new: &NodeConfigSpec) -> bool {
    let mut ends = [
        old.worker_latency_profile.as_str(),
        new.worker_latency_profile.as_str(),
    ];
    ends.sort_unstable();
    matches!(ends, ["" | DEFAULT_LATENCY, HIGH_LATENCY])
}

fn gates(spec: &FeatureGateSpec, release: &Release) -> BTreeMap<String, bool> {
    let Some(features) = feature_gates::features(release, spec) else {
        return BTreeMap::new();
    };
    let enabled = features.enabled.into_iter().map(|gate| (gate.name, true));
    enabled
        .chain(features.disabled.into_iter().map(|gate| (gate.name, false)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_kernel_arguments_follow_the_release() {
        let last = |release: &str| {
            NodeSettings::default()
                .cgroup_arguments(&release.parse().unwrap())
                .unwrap()
                .pop()
        };
        assert_eq!(
            [last("4.12"), last("4.13")],
            [None, Some(names::CGROUP_V1_ARGS[1])]
        );
        assert_eq!(
            ["4.16", "4.16.20", "4.20", "4.21"].map(last),
            ["psi=1", "psi=0", "psi=0", "cgroup_no_v1=\"all\""].map(Some)
        );
    }
}
