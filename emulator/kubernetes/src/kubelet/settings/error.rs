//! Why the kubelet refuses to start with a configuration.
//!
//! The words are the real kubelet's, misspellings included. They go into the machine's journal,
//! where scenarios and users look for them.
//!
//! Upstream: `k8s.io/kubernetes/cmd/kubelet/app/server.go`, and the files that the sibling modules
//! name.

use kubestage_node_types::CpuSet;
use kubestage_sim::{Quantity, QuantityFormat};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error("failed to load kubelet config file {path}: {cause}")]
    UnreadableFile { path: &'static str, cause: String },
    #[error("failed to load kubelet config file: {0}")]
    UnreadableField(String),
    /// The findings of the first validation, of which there is at least one.
    #[error("failed to validate kubelet configuration, error: {}", aggregate(.0))]
    Invalid(Vec<String>),

    #[error("unsupported eviction signal {0}")]
    UnknownEvictionSignal(String),
    #[error(transparent)]
    EvictionAmount(#[from] AmountError),
    #[error("eviction threshold {0} must be positive: 0")]
    ZeroEvictionThreshold(String),
    #[error("eviction percentage threshold must be 0% to 100%: {0}")]
    EvictionPercentage(String),
    #[error(
        "failed to create kubelet: grace period must be specified for the soft eviction threshold {0}"
    )]
    NoEvictionGracePeriod(String),

    #[error("--{flag} value failed to parse: {cause}")]
    Reservation {
        flag: &'static str,
        cause: AmountError,
    },
    #[error("unable to parse reserved-cpus list: {0}")]
    UnreadableReservedCpus(String),
    #[error("reserved-cpus: {cpus} is not a subset of online-cpus: {online}")]
    ReservedCpusOffline { cpus: CpuSet, online: CpuSet },
    #[error(
        "invalid Node Allocatable configuration. Resource \"{name}\" has a reservation of {reserved} but capacity of \
         {capacity}. Expected capacity >= reservation."
    )]
    ReservationOverCapacity {
        name: String,
        reserved: i64,
        capacity: i64,
    },

    /// The policy of the topology, CPU or memory manager.
    #[error("unknown policy: \"{0}\"")]
    UnknownPolicy(String),
    #[error(transparent)]
    TopologyOption(#[from] OptionError),
    #[error("unsupported on machines with more than {0} NUMA Nodes")]
    TooManyNumaNodes(u32),
    #[error("new none policy error: None policy: received unsupported options=map[{0}]")]
    OptionsWithoutStaticPolicy(String),
    #[error(
        "[cpumanager] the static policy requires systemreserved.cpu + kubereserved.cpu to be greater than zero"
    )]
    NoReservedCpus,
    #[error("new static policy error: {0}")]
    StaticPolicy(OptionError),

    #[error(
        "the reserved memory configuration references a NUMA node {0} that does not exist on this machine"
    )]
    UnknownNumaNode(i64),
    #[error(
        "the total amount \"{}\" of type \"{kind}\" is not equal to the value \"{}\" determined by Node Allocatable feature",
        bytes(*.total),
        bytes(*.expected)
    )]
    ReservedMemoryDiffers {
        kind: String,
        total: i64,
        expected: i64,
    },
    #[error("[memorymanager] you should specify the system reserved memory")]
    NoReservedMemory,

    #[error("failed to create kubelet: the sysctls {0:?} are not known to be namespaced")]
    SysctlNotNamespaced(String),
}

/// What is wrong with the amount of a reservation or of an eviction threshold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum AmountError {
    #[error("cannot reserve {0:?} resource")]
    NotReservable(String),
    #[error("failed to parse quantity \"{text}\" for \"{name}\" resource")]
    NotAQuantity { name: String, text: String },
}

/// What is wrong with the options of the CPU manager or of the topology manager.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum OptionError {
    #[error("unknown CPU Manager Policy option: {0:?}")]
    UnknownCpuOption(String),
    #[error("unknown Topology Manager Policy option: {0:?}")]
    UnknownTopologyOption(String),
    #[error("CPU Manager Policy Alpha-level Options not enabled, but option {0:?} provided")]
    AlphaNotEnabled(String),
    #[error("bad value for option {name:?}: strconv.ParseBool: parsing {value:?}: invalid syntax")]
    NotABoolean { name: String, value: String },
    #[error(
        "unable to convert policy option to integer {name:?}: strconv.Atoi: parsing {value:?}: invalid syntax"
    )]
    NotAnInteger { name: String, value: String },
    #[error("the minimum value of {name:?} should not be less than {least}")]
    TooSmall { name: String, least: u32 },
    #[error("static policy options {0} and {1} can not be used at the same time")]
    Incompatible(&'static str, &'static str),
    #[error(
        "Topolgy manager single-numa-node policy is incompatible with CPUManager align-by-socket policy option"
    )]
    SocketAlignmentWithSingleNode,
    #[error(
        "Align by socket is not compatible with hardware where number of sockets are more than number of NUMA"
    )]
    SocketAlignmentWithManySockets,
}

/// Joins findings as Kubernetes prints an aggregate error: one by itself, and several in brackets.
fn aggregate(mistakes: &[String]) -> String {
    let lines: Vec<_> = mistakes
        .iter()
        .map(|mistake| format!("invalid configuration: {mistake}"))
        .collect();
    match lines.as_slice() {
        [one] => one.clone(),
        several => format!("[{}]", several.join(", ")),
    }
}

fn bytes(count: i64) -> Quantity {
    Quantity::new(count, QuantityFormat::BinarySi)
}
