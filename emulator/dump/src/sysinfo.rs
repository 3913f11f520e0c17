//! Reads a machine's CPUs out of `sysinfo.tgz`, the copy of parts of `/sys` and `/proc` that a
//! must-gather has of each node.
//!
//! It takes each CPU's core, socket and NUMA node, and the vendor. A CPU that is offline has no
//! topology there, and is left out.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/cmd/gather-sysinfo/gather-sysinfo.go` writes
//! the archive.

use std::collections::BTreeMap;
use std::io::{self, Read};

use flate2::read::GzDecoder;
use kubestage_node_types::CpuSet;
use serde::{Deserialize, Serialize};

use crate::limits;

const CPUS: &str = "sys/devices/system/cpu/cpu";
const NUMA_NODES: &str = "sys/devices/system/node/node";
/// Enough for a list of CPUs, and for the first processor in `/proc/cpuinfo`.
const BYTES_OF_A_FILE: u64 = 64 << 10;

/// What a machine says of its processors.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SystemInfo {
    /// Those that are online, by number.
    pub cpus: BTreeMap<u32, Cpu>,
    /// Whether they are AMD's.
    pub is_amd: bool,
}

/// Where a CPU is, by the kernel's numbers.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cpu {
    /// Counted within its socket.
    pub core: u32,
    /// Its package.
    pub socket: u32,
    /// Its NUMA node.
    pub numa_node: u32,
}

/// What a file of the archive says about the CPUs.
enum Fact {
    Core { cpu: u32 },
    Socket { cpu: u32 },
    CpusOf { numa_node: u32 },
    Vendor,
}

impl Fact {
    fn in_file(path: &str) -> Option<Self> {
        let numbered = |prefix: &str| {
            let (number, rest) = path.strip_prefix(prefix)?.split_once('/')?;
            Some((number.parse().ok()?, rest))
        };
        match (numbered(CPUS), numbered(NUMA_NODES)) {
            (Some((cpu, "topology/core_id")), _) => Some(Self::Core { cpu }),
            (Some((cpu, "topology/physical_package_id")), _) => Some(Self::Socket { cpu }),
            (_, Some((numa_node, "cpulist"))) => Some(Self::CpusOf { numa_node }),
            _ => (path == "proc/cpuinfo").then_some(Self::Vendor),
        }
    }
}

pub(crate) fn read(bytes: &[u8]) -> io::Result<SystemInfo> {
    let mut info = SystemInfo::default();
    let mut numa_nodes: BTreeMap<u32, CpuSet> = BTreeMap::new();
    let mut archive = tar::Archive::new(GzDecoder::new(bytes).take(limits::ONE_FILE));
    for member in archive.entries()? {
        let member = member?;
        let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        let Some(fact) = Fact::in_file(path.trim_start_matches(['.', '/'])) else {
            continue;
        };
        let text = io::read_to_string(member.take(BYTES_OF_A_FILE))?;
        // Some machines say -1 for a number that they do not know.
        let number = text.trim().parse().unwrap_or_default();
        match fact {
            Fact::Core { cpu } => info.cpus.entry(cpu).or_default().core = number,
            Fact::Socket { cpu } => info.cpus.entry(cpu).or_default().socket = number,
            Fact::CpusOf { numa_node } => {
                numa_nodes.insert(numa_node, text.trim().parse().map_err(io::Error::other)?);
            }
            Fact::Vendor => info.is_amd = text.contains("AuthenticAMD"),
        }
    }
    for (number, cpu) in &mut info.cpus {
        let own = numa_nodes.iter().find(|(_, cpus)| cpus.contains(*number));
        cpu.numa_node = own.map_or(0, |(numa_node, _)| *numa_node);
    }
    if info.cpus.is_empty() {
        return Err(io::Error::other("it has the topology of no CPU"));
    }
    Ok(info)
}
