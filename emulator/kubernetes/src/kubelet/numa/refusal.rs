//! Why the topology manager, or one of the managers that it asks, refuses a pod.
//!
//! The words are the real kubelet's, since they end up in the pod's status and in its events.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/admission/errors.go`.

use crate::version::{Fact, Version};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// No hint is good enough for the topology policy.
    Affinity,
    Smt(SmtError),
    Unexpected(AllocationError),
}

impl Refusal {
    /// The reason and the message of the refused pod, in the words of a kubelet of this version.
    pub fn explain(&self, version: Version) -> (&'static str, String) {
        match self {
            Self::Affinity if !version.is(Fact::TopologyReasonIsOneWord) => (
                "Topology Affinity Error",
                "Resources cannot be allocated with Topology Locality".to_owned(),
            ),
            Self::Affinity => (
                "TopologyAffinityError",
                "Resources cannot be allocated with Topology locality".to_owned(),
            ),
            Self::Smt(why) => ("SMTAlignmentError", format!("SMT Alignment Error: {why}")),
            Self::Unexpected(why) => (
                "UnexpectedAdmissionError",
                format!("Allocate failed due to {why}, which is unexpected"),
            ),
        }
    }
}

impl From<SmtError> for Refusal {
    fn from(error: SmtError) -> Self {
        Self::Smt(error)
    }
}

impl From<AllocationError> for Refusal {
    fn from(error: AllocationError) -> Self {
        Self::Unexpected(error)
    }
}

/// A request that `full-pcpus-only` cannot serve with whole cores.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SmtError {
    #[error("requested {request} cpus not multiple cpus per core = {threads}")]
    NotWholeCores { request: usize, threads: usize },
    #[error(
        "not enough free physical CPUs: available physical CPUs = {available}, requested CPUs = {request}, \
         CPUs per core = {threads}"
    )]
    TooFewWholeCores {
        available: usize,
        request: usize,
        threads: usize,
    },
}

/// A manager cannot give what it is asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum AllocationError {
    #[error("not enough cpus available to satisfy request")]
    TooFewCpus,
    /// The same, from a kubelet that gives the figures.
    #[error(
        "not enough cpus available to satisfy request: requested={requested}, available={available}"
    )]
    TooFewCpusCounted { requested: usize, available: usize },
    #[error("no healthy devices present; cannot allocate unhealthy devices {resource}")]
    NoHealthyDevices { resource: String },
    #[error(
        "requested number of devices unavailable for {resource}. Requested: {needed}, Available: {available}"
    )]
    TooFewDevices {
        resource: String,
        needed: usize,
        available: usize,
    },
    #[error("[memorymanager] {0}")]
    Memory(MemoryError),
}

/// The memory manager finds no NUMA nodes for a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum MemoryError {
    #[error("failed to find NUMA nodes to extend the current topology hint")]
    CannotExtend,
    #[error("failed to find the extended preferred hint")]
    ExtensionNotPreferred,
    #[error(
        "failed to get the default NUMA affinity, no NUMA nodes with enough memory is available"
    )]
    NoDefault,
    #[error("failed to find the default preferred hint")]
    DefaultNotPreferred,
    #[error("preferred hint violates NUMA node allocation")]
    SplitsGroup,
}
