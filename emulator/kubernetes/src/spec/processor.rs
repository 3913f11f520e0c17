//! The make of a machine's processors, and how a kernel describes them.
//!
//! Each make is one recent server model: an Ice Lake Xeon, a third-generation EPYC, or a Neoverse
//! N1.

use std::collections::BTreeMap;

use kubestage_node_types::CpuSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Architecture, Hardware};

/// Who makes an `amd64` machine's processors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CpuVendor {
    /// `GenuineIntel`.
    Intel,
    /// `AuthenticAMD`.
    Amd,
}

const INTEL: &str = "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 106\nmodel name\t: Intel(R) Xeon(R) Gold\n\
    flags\t\t: fpu tsc lm sse sse2 pse pdpe1gb constant_tsc vmx\n";
const AMD: &str = "vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 1\nmodel name\t: AMD EPYC\n\
    flags\t\t: fpu tsc lm sse sse2 pse pdpe1gb constant_tsc svm\n";
const ARM: &str =
    "Features\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd0c\n";

impl Hardware {
    /// The files under `/proc` and `/sys` that say what kind of processors the `online` CPUs are,
    /// by path.
    pub fn processor_files(&self, online: &CpuSet) -> BTreeMap<String, String> {
        let description = match (self.architecture, self.cpu_vendor) {
            (Architecture::Amd64, Some(CpuVendor::Amd)) => AMD,
            (Architecture::Amd64, _) => INTEL,
            (Architecture::Arm64, _) => ARM,
            (Architecture::Ppc64le, _) => "cpu\t\t: POWER9\n",
            (Architecture::S390x, _) => "vendor_id\t: IBM/S390\n",
        };
        let cpuinfo = online
            .iter()
            .map(|cpu| format!("processor\t: {cpu}\n{description}"))
            .collect::<Vec<_>>();
        let mut files = BTreeMap::from([("/proc/cpuinfo".to_owned(), cpuinfo.join("\n"))]);
        if description == INTEL {
            files.insert(
                "/sys/devices/cpu/caps/pmu_name".to_owned(),
                "icelake".to_owned(),
            );
            files.insert(
                "/sys/devices/system/cpu/intel_pstate/max_perf_pct".to_owned(),
                "100".to_owned(),
            );
        }
        files
    }
}
