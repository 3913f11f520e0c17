//! Makes a machine of each Node of a dump.
//!
//! A Node tells its architecture, how many CPUs are online, and its memory. Which CPUs share a core
//! or a NUMA node is known only if the dump has more than objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Found, Objects, Origin, Remarks, Restored, is_recent, pods};
use crate::host::{Cpu, Layout, Machine, Power};
use crate::machinery::Key;
use crate::machinery::meta::Meta;
use crate::pod::resources::Resources;
use crate::pod::{NodeExt, PodExt};
use crate::spec::{MAX_CPUS, MAX_NUMA_NODES};
use crate::{Architecture, ByteSize, CpuVendor, Distribution, Hardware, NodeGroup, Role};

const MASTER_LABELS: [&str; 2] = [
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/control-plane",
];

/// What a machine's kernel says of its processors.
#[derive(Clone, Debug)]
pub struct Processors {
    /// Those that are online. Cores may be counted within their sockets, and any numbers may have
    /// gaps.
    pub cpus: BTreeMap<u32, Cpu>,
    pub vendor: CpuVendor,
}

pub fn role_of(node: &Node) -> Role {
    if MASTER_LABELS
        .iter()
        .any(|label| node.label(label).is_some())
    {
        Role::Master
    } else {
        Role::Worker
    }
}

/// A Node of which nothing is known but its name and its role. It has room for whatever ran on the
/// real one.
pub fn assumed_node(name: &str, role: Role, distribution: &dyn Distribution) -> Value {
    let own = [
        ("kubernetes.io/arch", "amd64"),
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/hostname", name),
    ];
    let labels: Value = distribution
        .node_labels(role)
        .into_iter()
        .chain(own)
        .collect();
    let taints = if role == Role::Master {
        distribution.master_taints()
    } else {
        Vec::new()
    };
    let taints: Value = taints
        .into_iter()
        .map(|key| json!({"key": key, "effect": "NoSchedule"}))
        .collect();
    let resources =
        json!({"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "250"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}]
        },
    })
}

/// Adds a Node for each that active pods name and the dump lacks. It gets the labels that those
/// pods select.
pub(super) fn add_missing(
    objects: &mut Objects,
    distribution: &dyn Distribution,
    remarks: &mut Remarks,
) {
    let mut missing: BTreeMap<String, BTreeMap<String, String>> = BTreeMap::new();
    for pod in objects.list::<Pod>().iter().filter(|pod| pod.is_active()) {
        if let Some(name) = pod
            .node_name()
            .filter(|name| !objects.has::<Node>(&Key::cluster(name)))
        {
            let selected = pod.pod_spec().node_selector.clone().unwrap_or_default();
            missing.entry(name.to_owned()).or_default().extend(selected);
        }
    }
    for (name, labels) in &missing {
        let is_master = MASTER_LABELS
            .iter()
            .any(|label| labels.contains_key(*label));
        let mut node = assumed_node(
            name,
            if is_master {
                Role::Master
            } else {
                Role::Worker
            },
            distribution,
        );
        for (key, value) in labels {
            node["metadata"]["labels"][key] = value.as_str().into();
        }
        objects.add(node);
    }
    remarks.assume(
        "nodes that only pods name are ready, and large",
        missing.keys(),
    );
}

/// Fills in the groups and the origins of `restored`, and labels each Node as emulated.
pub(super) fn describe(
    objects: &mut Objects,
    processors: &BTreeMap<String, Processors>,
    all_pods: &[Pod],
    found: &BTreeMap<String, Found>,
    taken_at: Timestamp,
    restored: &mut Restored,
    remarks: &mut Remarks,
) {
    let mut origins: BTreeMap<String, Origin> = BTreeMap::new();
    let mut without_layout = Vec::new();
    let mut off = Vec::new();
    let mut unready = Vec::new();
    for node in objects.list::<Node>() {
        let name = node.name_str();
        let hardware = hardware_of(&node, processors.get(name));
        if hardware.layout.is_none() {
            without_layout.push(node.key());
        }
        let role = role_of(&node);
        restored.groups.push(NodeGroup {
            hardware,
            is_restored: true,
            ..NodeGroup::named(role, [name])
        });
        let power = if node.status_of("Ready") == "Unknown" {
            Power::Off
        } else {
            Power::Running
        };
        if power == Power::Off {
            off.push(node.key());
        }
        let mut status = node.status.clone().unwrap_or_default();
        if let Some(ready) = node
            .condition("Ready")
            .filter(|ready| ready.status == "False")
        {
            if ready
                .last_transition_time
                .as_ref()
                .is_some_and(|since| is_recent(since, taken_at))
            {
                // The node may only be starting, so its kubelet says for itself whether it is
                // ready.
                if let Some(conditions) = &mut status.conditions {
                    conditions.retain(|condition| condition != ready);
                }
            } else {
                unready.push(node.key());
            }
        }
        origins.insert(
            name.to_owned(),
            Origin {
                status,
                power,
                static_pods: Vec::new(),
                pods: BTreeMap::new(),
            },
        );
    }
    for pod in all_pods {
        let Some(origin) = pod.node_name().and_then(|name| origins.get_mut(name)) else {
            continue;
        };
        origin.static_pods.extend(pods::mirrored_by(pod));
        if let Some(state) = found.get(pod.uid_str()) {
            origin.pods.insert(pod.uid_str().to_owned(), *state);
        }
    }
    restored.origins = origins
        .into_iter()
        .map(|(name, origin)| (name, Arc::new(origin)))
        .collect();
    for node in objects.raw_mut::<Node>().values_mut() {
        node["metadata"]["labels"][Machine::LABEL] = "true".into();
    }
    remarks.assume(
        "machines without a sysinfo.tgz have one NUMA node, and one thread in a core",
        without_layout,
    );
    remarks.assume(
        "nodes that are not ready stay so, until they reboot",
        unready,
    );
    remarks.assume(
        "nodes that do not report stay off, unless an update is rebooting them",
        off,
    );
}

/// The hardware that a Node reports. A figure that is missing or impossible is replaced by the
/// default.
fn hardware_of(node: &Node, processors: Option<&Processors>) -> Hardware {
    let status = node.status.as_ref();
    let capacity = Resources::of(status.and_then(|status| status.capacity.as_ref()));
    let reported = status
        .and_then(|status| status.node_info.as_ref())
        .map(|info| info.architecture.as_str());
    let architecture = node.label("kubernetes.io/arch").or(reported);
    let architecture =
        architecture.and_then(|name| Architecture::deserialize(Value::from(name)).ok());
    let size = |bytes: i64| (bytes >= 1 << 30).then(|| ByteSize::new(bytes.unsigned_abs()));
    let default = Hardware::default();
    let mut hardware = Hardware {
        architecture: architecture.unwrap_or_default(),
        cpus: u32::try_from(capacity.cpu / 1000)
            .ok()
            .filter(|cpus| (1..=MAX_CPUS).contains(cpus))
            .unwrap_or(default.cpus),
        memory: size(capacity.memory).unwrap_or(default.memory),
        disk: size(capacity.get("ephemeral-storage")).unwrap_or(default.disk),
        ..default
    };
    if let Some(processors) = processors {
        lay_out(&mut hardware, processors);
    }
    hardware
}

/// Numbers cores, sockets and NUMA nodes without gaps, as the kubelet's managers expect. The CPUs
/// keep their numbers.
fn lay_out(hardware: &mut Hardware, Processors { cpus, vendor }: &Processors) {
    let sockets: BTreeSet<u32> = cpus.values().map(|cpu| cpu.socket).collect();
    let numa_nodes: BTreeSet<u32> = cpus.values().map(|cpu| cpu.numa).collect();
    let Some(last) = cpus.keys().next_back().filter(|last| **last < MAX_CPUS) else {
        return;
    };
    if numa_nodes.len() > MAX_NUMA_NODES as usize {
        return;
    }
    let rank = |all: &BTreeSet<u32>, one: u32| all.range(..one).count() as u32;
    let mut cores: BTreeMap<(u32, u32), u32> = BTreeMap::new();
    let mut layout = Layout::default();
    for (number, cpu) in cpus {
        let next = cores.len() as u32;
        let core = *cores.entry((cpu.socket, cpu.core)).or_insert(next);
        layout.0.insert(
            *number,
            Cpu {
                core,
                socket: rank(&sockets, cpu.socket),
                numa: rank(&numa_nodes, cpu.numa),
            },
        );
    }
    hardware.cpus = last + 1;
    hardware.threads_per_core = cpus.len().div_ceil(cores.len()) as u32;
    hardware.sockets = Some(sockets.len() as u32);
    hardware.numa_nodes = numa_nodes.len() as u32;
    hardware.cpu_vendor = (hardware.architecture == Architecture::Amd64).then_some(*vendor);
    hardware.layout = Some(Arc::new(layout));
}
