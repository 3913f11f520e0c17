//! The options of the CPU manager and the topology manager, and which of them a kubelet accepts.
//!
//! An option of the CPU manager is unknown to old kubelets, then needs the feature gate for alpha
//! options, and is free once it is past alpha. Some options exclude each other. A kubelet that is
//! too old for the topology manager's options ignores them.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/policy_options.go`,
//! `k8s.io/kubernetes/pkg/kubelet/cm/topologymanager/policy_options.go`.

use std::collections::BTreeMap;

use super::error::OptionError;
use crate::kubelet::numa::{CpuOptions, Packing};
use crate::version::{Fact, Version};

const FULL_CORES: &str = "full-pcpus-only";
const ACROSS_NUMA: &str = "distribute-cpus-across-numa";
const ACROSS_CORES: &str = "distribute-cpus-across-cores";
const BY_SOCKET: &str = "align-by-socket";
const BY_CACHE: &str = "prefer-align-cpus-by-uncorecache";
const STRICT: &str = "strict-cpu-reservation";
const INCOMPATIBLE: [(&str, &str); 4] = [
    (FULL_CORES, ACROSS_CORES),
    (ACROSS_NUMA, ACROSS_CORES),
    (BY_CACHE, ACROSS_CORES),
    (BY_CACHE, ACROSS_NUMA),
];
/// The most NUMA nodes that the topology manager takes, unless an option allows more.
const MAX_NUMA_NODES: u32 = 8;

/// Which options of the CPU manager a kubelet accepts.
pub(super) struct Accepted {
    pub version: Version,
    /// Whether the feature gate of the alpha options is on.
    pub alpha: bool,
    /// Whether the distribution has its own switch for alignment by cache, and that is on.
    pub alignment_by_cache: bool,
}

impl Accepted {
    fn check(&self, name: &str) -> Result<(), OptionError> {
        let is = |fact| self.version.is(fact);
        let (is_known, is_past_alpha) = match name {
            FULL_CORES => (true, true),
            BY_CACHE if self.alignment_by_cache => (true, true),
            BY_CACHE => (
                is(Fact::KnowsAlignmentByCache),
                is(Fact::AlignmentByCacheIsBeta),
            ),
            ACROSS_NUMA => (
                is(Fact::KnowsDistributionAcrossNuma),
                is(Fact::DistributionAcrossNumaIsBeta),
            ),
            STRICT => (
                is(Fact::KnowsStrictReservation),
                is(Fact::StrictReservationIsBeta),
            ),
            ACROSS_CORES => (is(Fact::KnowsDistributionAcrossCores), false),
            BY_SOCKET => (is(Fact::KnowsAlignmentBySocket), false),
            _ => (false, false),
        };
        if !is_known {
            return Err(OptionError::UnknownCpuOption(name.to_owned()));
        }
        if !is_past_alpha && !self.alpha {
            return Err(OptionError::AlphaNotEnabled(name.to_owned()));
        }
        Ok(())
    }
}

pub(super) fn of_cpu_manager(
    given: &BTreeMap<String, String>,
    accepted: &Accepted,
) -> Result<CpuOptions, OptionError> {
    let mut switched_on = Vec::new();
    for (name, value) in given {
        accepted.check(name)?;
        if switch(name, value)? {
            switched_on.push(name.as_str());
        }
    }
    let is_on = |name| switched_on.contains(&name);
    if let Some((one, other)) = INCOMPATIBLE
        .into_iter()
        .find(|(one, other)| is_on(one) && is_on(other))
    {
        return Err(OptionError::Incompatible(one, other));
    }
    let packing = match (is_on(ACROSS_CORES), is_on(BY_CACHE)) {
        (true, _) => Packing::AcrossCores,
        (_, true) => Packing::ByCache,
        _ => Packing::ByCore,
    };
    Ok(CpuOptions {
        full_cores_only: is_on(FULL_CORES),
        strict_reservation: is_on(STRICT),
        across_numa_nodes: is_on(ACROSS_NUMA),
        align_by_socket: is_on(BY_SOCKET),
        packing,
    })
}

pub(super) struct TopologyOptions {
    pub prefer_closest: bool,
    pub max_numa_nodes: u32,
}

pub(super) fn of_topology_manager(
    given: &BTreeMap<String, String>,
    version: Version,
) -> Result<TopologyOptions, OptionError> {
    let mut options = TopologyOptions {
        prefer_closest: false,
        max_numa_nodes: MAX_NUMA_NODES,
    };
    if !version.is(Fact::HasTopologyOptions) {
        return Ok(options);
    }
    for (name, value) in given {
        match name.as_str() {
            "prefer-closest-numa-nodes" => options.prefer_closest = switch(name, value)?,
            "max-allowable-numa-nodes" if version.is(Fact::KnowsMaxNumaNodes) => {
                let most: i64 = value.parse().map_err(|_| OptionError::NotAnInteger {
                    name: name.clone(),
                    value: value.clone(),
                })?;
                if most < MAX_NUMA_NODES.into() {
                    return Err(OptionError::TooSmall {
                        name: name.clone(),
                        least: MAX_NUMA_NODES,
                    });
                }
                options.max_numa_nodes = most.try_into().unwrap_or(u32::MAX);
            }
            _ => return Err(OptionError::UnknownTopologyOption(name.clone())),
        }
    }
    Ok(options)
}

/// Reads a truth value as Go does.
fn switch(name: &str, value: &str) -> Result<bool, OptionError> {
    match value {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err(OptionError::NotABoolean {
            name: name.to_owned(),
            value: value.to_owned(),
        }),
    }
}
