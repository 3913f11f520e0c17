//! The shape of a machine: its processors, memory and devices.
//!
//! A scenario gives a [`Hardware`] for each group of nodes. [`Hardware::validate`] refuses a shape
//! that no machine could have, such as CPUs that do not make whole cores, so the kubelet's managers
//! need not expect one.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use kubestage_sim::{Quantity, QuantityFormat, Span};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{CpuVendor, Layout, SpecError, is_qualified_name, require};

pub(crate) const MAX_CPUS: u32 = 8192;
/// The topology manager walks every subset of the NUMA nodes.
pub(crate) const MAX_NUMA_NODES: u32 = 16;
const MAX_DEVICES: u32 = 4096;
/// About as long as the pod of a device plugin takes to start.
const PLUGIN_DELAY: Span = Span::from_secs(4);

/// A machine's processors, memory and devices.
///
/// CPUs are numbered as Linux numbers them on x86: the first thread of every core, then the second.
/// Cores and memory are shared out evenly, in order, among sockets and NUMA nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Hardware {
    /// The kind of its processors. By default, `amd64`.
    pub architecture: Architecture,
    /// Who makes them, on `amd64`. By default, `intel`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_vendor: Option<CpuVendor>,
    /// Logical CPUs, hyperthreads included.
    pub cpus: u32,
    /// Sockets; by default one for each NUMA node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sockets: Option<u32>,
    /// NUMA nodes.
    pub numa_nodes: u32,
    /// Threads in a core.
    pub threads_per_core: u32,
    /// Memory in all.
    pub memory: ByteSize,
    /// Ephemeral storage.
    pub disk: ByteSize,
    /// What device plugins offer.
    pub devices: Vec<Device>,
    /// How long it takes from power-on until the kubelet starts.
    pub boot: Span,
    /// The layout of a real machine from a dump, which need not follow the numbering above.
    #[serde(skip)]
    pub(crate) layout: Option<Arc<Layout>>,
}

impl Default for Hardware {
    fn default() -> Self {
        Self {
            architecture: Architecture::default(),
            cpu_vendor: None,
            cpus: 4,
            sockets: None,
            numa_nodes: 1,
            threads_per_core: 1,
            memory: ByteSize(16 << 30),
            disk: ByteSize(120 << 30),
            devices: Vec::new(),
            boot: Span::from_secs(60),
            layout: None,
        }
    }
}

/// A kind of processor, as Kubernetes names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Architecture {
    /// x86-64.
    #[default]
    Amd64,
    /// 64-bit Arm.
    Arm64,
    /// Little-endian POWER.
    Ppc64le,
    /// IBM Z.
    S390x,
}

impl Architecture {
    /// The value of the label `kubernetes.io/arch`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
            Self::Ppc64le => "ppc64le",
            Self::S390x => "s390x",
        }
    }

    /// What `uname -m` prints.
    pub const fn kernel_name(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
            Self::Ppc64le | Self::S390x => self.name(),
        }
    }
}

/// Some devices of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Device {
    /// The resource that pods ask for, such as `example.com/nic`.
    pub name: String,
    /// How many there are.
    #[serde(default = "super::nodes::one")]
    pub count: u32,
    /// The NUMA node they are attached to; without it they have no locality.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub numa_node: Option<u32>,
    /// After a reboot, how much later than the kubelet their plugin is back. By default, 4s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registers_after: Option<Span>,
}

impl Device {
    /// `count` devices of the resource `name`.
    pub fn new(name: impl Into<String>, count: u32, numa_node: Option<u32>) -> Self {
        Self {
            name: name.into(),
            count,
            numa_node,
            registers_after: None,
        }
    }

    pub(crate) fn plugin_delay(&self) -> std::time::Duration {
        self.registers_after.unwrap_or(PLUGIN_DELAY).duration()
    }
}

impl Hardware {
    /// Checks that such a machine can exist.
    pub fn validate(&self) -> Result<(), SpecError> {
        let Self {
            cpus,
            numa_nodes: numa,
            threads_per_core: threads,
            memory,
            ..
        } = *self;
        let sockets = self.socket_count();
        for (field, value, most) in [
            ("cpus", cpus, MAX_CPUS),
            ("numaNodes", numa, MAX_NUMA_NODES),
            ("sockets", sockets, 64),
            ("threadsPerCore", threads, 8),
        ] {
            require((1..=most).contains(&value), field, || {
                format!("{field} is {value}, but must be 1 to {most}")
            })?;
        }
        require(
            self.cpu_vendor.is_none() || self.architecture == Architecture::Amd64,
            "cpuVendor",
            || {
                format!(
                    "cpuVendor is for amd64, but the architecture is {}",
                    self.architecture.name()
                )
            },
        )?;
        require(cpus % threads == 0, "cpus", || {
            format!("{cpus} CPUs do not make whole cores of {threads} threads")
        })?;
        require(
            sockets.is_multiple_of(numa) || numa.is_multiple_of(sockets),
            "sockets",
            || {
                format!(
                    "{sockets} sockets cannot hold {numa} NUMA nodes: one count must be a multiple of the other"
                )
            },
        )?;
        let cores = cpus / threads;
        for (field, count, what) in [
            ("numaNodes", numa, "NUMA nodes"),
            ("sockets", sockets, "sockets"),
        ] {
            require(cores % count == 0, field, || {
                format!(
                    "{cores} cores ({cpus} CPUs, {threads} a core) cannot be shared evenly among {count} {what}"
                )
            })?;
        }
        require(memory.0 / u64::from(numa) >= 1 << 30, "memory", || {
            format!("memory is {memory}, but each NUMA node needs at least 1Gi")
        })?;
        for Device {
            name,
            count,
            numa_node,
            ..
        } in &self.devices
        {
            let extended =
                name.contains('/') && !name.contains("kubernetes.io/") && is_qualified_name(name);
            require(extended, "devices", || {
                format!("`{name}` is not a resource name like example.com/nic")
            })?;
            require((1..=MAX_DEVICES).contains(count), "devices", || {
                format!("the count of {name} is {count}, but must be 1 to {MAX_DEVICES}")
            })?;
            let node = numa_node.unwrap_or_default();
            require(node < numa, "devices", || {
                format!(
                    "{name} is on NUMA node {node}, but the machine's last NUMA node is {}",
                    numa - 1
                )
            })?;
        }
        Ok(())
    }

    pub(crate) fn socket_count(&self) -> u32 {
        self.sockets.unwrap_or(self.numa_nodes)
    }
}

/// A number of bytes, written as a Kubernetes quantity such as `16Gi`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(u64);

impl ByteSize {
    /// The largest size. It is low enough that sums of sizes cannot overflow.
    const MAX: u64 = 1 << 56;

    /// A size of `bytes`, up to 64Pi.
    pub const fn new(bytes: u64) -> Self {
        Self(if bytes < Self::MAX { bytes } else { Self::MAX })
    }

    /// The number of bytes.
    pub const fn bytes(self) -> u64 {
        self.0
    }

    pub(crate) const fn signed(self) -> i64 {
        self.0.cast_signed()
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Quantity::new(self.signed(), QuantityFormat::BinarySi).fmt(f)
    }
}

impl Serialize for ByteSize {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ByteSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        };
        let bytes = text
            .parse::<Quantity>()
            .ok()
            .and_then(|size| u64::try_from(size.value()).ok());
        let size = bytes.filter(|bytes| *bytes <= Self::MAX).map(Self);
        size.ok_or_else(|| {
            de::Error::custom(format!(
                "`{text}` is not a size; write it like 512Mi or 16Gi"
            ))
        })
    }
}

impl JsonSchema for ByteSize {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"], "description": "A number of bytes.", "examples": ["512Mi", "16Gi"]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(yaml: &str) -> String {
        let parsed = serde_saphyr::from_str::<Hardware>(yaml).map_err(|error| error.to_string());
        parsed
            .and_then(|hardware| hardware.validate().map_err(|error| error.to_string()))
            .err()
            .unwrap_or_default()
    }

    #[test]
    fn impossible_shapes_are_explained() {
        for (yaml, expected) in [
            ("cpus: 0", "cpus is 0, but must be 1 to 8192"),
            (
                "{architecture: arm64, cpuVendor: amd}",
                "cpuVendor is for amd64",
            ),
            ("numaNodes: 0", "numaNodes is 0"),
            (
                "{cpus: 5, threadsPerCore: 2}",
                "5 CPUs do not make whole cores of 2 threads",
            ),
            (
                "{cpus: 6, threadsPerCore: 2, numaNodes: 2}",
                "3 cores (6 CPUs, 2 a core) cannot be shared evenly",
            ),
            (
                "{cpus: 12, sockets: 3, numaNodes: 2}",
                "3 sockets cannot hold 2 NUMA nodes",
            ),
            ("memory: 16", "each NUMA node needs at least 1Gi"),
            ("memory: 16GB", "`16GB` is not a size"),
            ("memory: -1Gi", "`-1Gi` is not a size"),
            ("devices: [{name: nic}]", "`nic` is not a resource name"),
            (
                "devices: [{name: a.io/nic, numaNode: 1}]",
                "the machine's last NUMA node is 0",
            ),
        ] {
            assert!(
                complaint(yaml).contains(expected),
                "{yaml}: {}",
                complaint(yaml)
            );
        }
        assert_eq!(
            complaint("{cpus: 32, sockets: 2, numaNodes: 4, threadsPerCore: 2}"),
            ""
        );
    }
}
