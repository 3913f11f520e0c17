//! The CPU map of `report.html`: who has each CPU of each node, when the last step ends.
//!
//! A CPU is exclusive to a container, reserved for the system, isolated, or shared. That is read
//! from the journal's `hosts` and `podresources`, and from the kubelet's configuration on each
//! host.

use std::collections::BTreeMap;

use kubestage_openshift::{CpuSet, names};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::journal::{GroupResource, Journal};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CpuMap {
    node: String,
    /// The online CPUs of each NUMA node.
    numa_nodes: Vec<Vec<Cpu>>,
    offline: Vec<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Cpu {
    id: u32,
    state: CpuState,
    /// The container that has it to itself.
    owner: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum CpuState {
    Shared,
    Reserved,
    Isolated,
    Exclusive,
}

/// Reads a list such as `0-3,8`. A field that is absent has no CPUs.
fn cpus(list: &Value) -> CpuSet {
    list.as_str()
        .and_then(|list| list.parse().ok())
        .unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl CpuMap {
    /// The maps of the first `limit` nodes, as they are now.
    pub(super) fn all(journal: &Journal, limit: usize) -> Vec<Self> {
        let mut owners: BTreeMap<(String, u32), String> = BTreeMap::new();
        for pod in journal.current(&GroupResource::own("podresources")) {
            let given = pod.value();
            let node = given["node"].as_str().unwrap_or_default();
            for container in
                items(&given["containers"]).filter(|container| container["exclusive"] == true)
            {
                let owner = format!(
                    "{}/{}",
                    pod.name,
                    container["name"].as_str().unwrap_or_default()
                );
                owners.extend(
                    cpus(&container["cpus"])
                        .iter()
                        .map(|cpu| ((node.to_owned(), cpu), owner.clone())),
                );
            }
        }
        journal
            .current(&GroupResource::own("hosts"))
            .take(limit)
            .map(|host| Self::of(&host.name, &host.value(), &owners))
            .collect()
    }

    fn of(node: &str, host: &Value, owners: &BTreeMap<(String, u32), String>) -> Self {
        let config = host["files"][names::KUBELET_CONF]["contents"].as_str();
        // A kubelet without a readable configuration has reserved nothing.
        let kubelet: Value = config
            .and_then(|text| serde_saphyr::from_str(text).ok())
            .unwrap_or(Value::Null);
        let reserved = cpus(&kubelet["reservedSystemCPUs"]);
        let isolated = cpus(&host["isolatedCpus"]);
        let cpu = |id| {
            let owner = owners.get(&(node.to_owned(), id)).cloned();
            let state = match owner {
                Some(_) => CpuState::Exclusive,
                None if reserved.contains(id) => CpuState::Reserved,
                None if isolated.contains(id) => CpuState::Isolated,
                None => CpuState::Shared,
            };
            Cpu { id, state, owner }
        };
        let numa_nodes = items(&host["numaNodes"])
            .map(|numa| cpus(&numa["cpus"]).iter().map(cpu).collect())
            .collect();
        Self {
            node: node.to_owned(),
            numa_nodes,
            offline: cpus(&host["offlineCpus"]).iter().collect(),
        }
    }
}
