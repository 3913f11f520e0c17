//! The kubelet's own Node: registration and status.
//!
//! The kubelet creates the Node with its labels and taints, unless it exists. From then on it works
//! out the status whenever something may have changed, and patches the Node if it differs. Each
//! changed condition, and each reboot, also gives an event.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/kubelet_node_status.go`,
//! `k8s.io/kubernetes/pkg/kubelet/nodestatus/setters.go`.
//!
//! Differences: the status is posted only when it changes, where the real kubelet also posts it
//! every five minutes. It lists no images or volumes, and never reports disk or PID pressure.

use k8s_openapi::api::core::v1::{
    Node, NodeAddress, NodeCondition, NodeSpec, NodeStatus, NodeSystemInfo, ObjectReference, Taint,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;
use kubestage_sim::{Quantity, QuantityFormat};
use serde_json::json;

use super::{API_RETRY, Kubelet};
use crate::Role;
use crate::host::System;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, ErrorExt};
use crate::pod::NodeExt;
use crate::pod::resources::{ResourceList, Resources};

/// `resources` as a Node's status shows them. Each size of hugepages that the kernel has is listed,
/// even with none.
fn resource_list(resources: &Resources, system: &System) -> ResourceList {
    let sizes: Vec<_> = system
        .hugepage_sizes()
        .map(|(_, size, _)| format!("hugepages-{size}"))
        .collect();
    let hugepages = sizes
        .iter()
        .map(|name| (name.as_str(), resources.get(name)));
    let entries = resources.iter().chain(hugepages).map(|(name, amount)| {
        let quantity = match name {
            "cpu" => Quantity::from_milli(amount, QuantityFormat::DecimalSi),
            _ if name == "pods" || name.contains('/') => {
                Quantity::new(amount, QuantityFormat::DecimalSi)
            }
            _ => Quantity::new(amount, QuantityFormat::BinarySi),
        };
        (name.to_owned(), Text(quantity.to_string()))
    });
    entries.collect()
}

impl Kubelet {
    /// Creates the Node, or finds that it exists. Labels and taints count only the first time, as
    /// on a real node.
    pub(super) async fn register(&self) {
        let machine = &self.machine;
        let distribution = &*self.system.deployment.distribution;
        let mut node = Node {
            metadata: meta::named("", &machine.name),
            spec: Some(NodeSpec {
                taints: Some(self.initial_taints()),
                ..NodeSpec::default()
            }),
            status: Some(self.node_status(None)),
        };
        node.metadata.labels = Some(machine.labels(distribution));
        let mut failures = 0;
        while let Err(error) = self.api.ensure(&node).await {
            tracing::debug!(
                node = %machine.name,
                %error,
                "cannot register the node, and will try again"
            );
            if failures == 0 {
                machine.log(
                    "kubelet",
                    &format!(
                        "Unable to register node with API server: {}",
                        error.message()
                    ),
                );
            }
            self.context.clock.sleep(API_RETRY.after(failures)).await;
            failures += 1;
        }
        self.nodes.synced().await;
        if !machine.is_as_found() {
            self.node_event("Normal", "Starting", "Starting kubelet.".to_owned());
        }
    }

    /// The taints of the machine's role, and then those of its group, which replace any with the
    /// same key and effect.
    fn initial_taints(&self) -> Vec<Taint> {
        let of_group: Vec<Taint> = self.machine.group.taints.iter().map(Taint::from).collect();
        let mut taints = Vec::new();
        if self.machine.role == Role::Master {
            let keys = self.system.deployment.distribution.master_taints();
            taints.extend(keys.into_iter().map(|key| Taint {
                key: key.into(),
                effect: "NoSchedule".into(),
                ..Taint::default()
            }));
        }
        taints.retain(|taint| {
            !of_group
                .iter()
                .any(|its| its.key == taint.key && its.effect == taint.effect)
        });
        taints.extend(of_group);
        taints
    }

    pub(super) async fn keep_node_status(&self) {
        let mut failures = 0;
        // A node that the dump found cordoned has had its event already.
        let mut was_cordoned = self.machine.is_as_found()
            && self
                .nodes
                .named(&self.machine.name)
                .is_some_and(|node| node.is_cordoned());
        loop {
            if let Some(node) = self.nodes.named(&self.machine.name)
                && self.machine.is_connected()
            {
                if node.is_cordoned() != was_cordoned {
                    was_cordoned = node.is_cordoned();
                    self.status_event(if was_cordoned {
                        "NodeNotSchedulable"
                    } else {
                        "NodeSchedulable"
                    });
                }
                if let Err(error) = self.post_status(&node).await {
                    tracing::debug!(
                        node = %self.machine.name,
                        %error,
                        "cannot post the node's status, and will try again"
                    );
                    self.context.clock.sleep(API_RETRY.after(failures)).await;
                    failures += 1;
                    continue;
                }
            }
            failures = 0;
            self.node_changed.notified().await;
        }
    }

    /// Patches the status of `node`, if that differs from what the kubelet has to say.
    async fn post_status(&self, node: &Node) -> ApiResult {
        let old = node.status.clone().unwrap_or_default();
        let mut new = self.node_status(Some(node));
        self.keep_extended_resources(&old, &mut new);
        let differs = |condition: &&NodeCondition| {
            node.condition(&condition.type_).is_none_or(|old| {
                old.status != condition.status || old.message != condition.message
            })
        };
        let changed: Vec<_> = new
            .conditions
            .iter()
            .flatten()
            .filter(differs)
            .cloned()
            .collect();
        let has_same_resources = old.capacity == new.capacity && old.allocatable == new.allocatable;
        if changed.is_empty() && has_same_resources && old.node_info == new.node_info {
            return Ok(());
        }

        let mut patch = json!({"status": new});
        for name in old.allocatable.iter().flat_map(ResourceList::keys) {
            if new
                .allocatable
                .as_ref()
                .is_none_or(|list| !list.contains_key(name))
            {
                // A null in the patch removes the resource.
                patch["status"]["allocatable"][name] = json!(null);
            }
        }
        self.api.merge_status::<Node>(&node.key(), &patch).await?;
        self.announce_changes(&old, changed);
        Ok(())
    }

    /// Keeps the extended resources that others have added to the Node's capacity, and makes them
    /// allocatable.
    fn keep_extended_resources(&self, old: &NodeStatus, new: &mut NodeStatus) {
        for (name, amount) in old.capacity.iter().flatten() {
            if name.contains('/') && self.settings.capacity.get(name) == 0 {
                new.capacity
                    .get_or_insert_default()
                    .insert(name.clone(), amount.clone());
                new.allocatable
                    .get_or_insert_default()
                    .insert(name.clone(), amount.clone());
            }
        }
    }

    /// Records an event for a reboot since the `old` status, and one for each `changed` condition.
    fn announce_changes(&self, old: &NodeStatus, changed: Vec<NodeCondition>) {
        let name = &self.machine.name;
        let boot_id = &self.system.boot_id;
        if old
            .node_info
            .as_ref()
            .is_some_and(|info| info.boot_id != *boot_id)
        {
            self.node_event(
                "Warning",
                "Rebooted",
                format!("Node {name} has been rebooted, boot id: {boot_id}"),
            );
        }
        for condition in changed {
            let reason = condition.reason.unwrap_or_default();
            tracing::debug!(
                node = %name,
                condition = %condition.type_,
                status = %condition.status,
                %reason,
                "posted a changed condition"
            );
            match (condition.type_.as_str(), condition.status.as_str()) {
                ("Ready", "True") => self.status_event("NodeReady"),
                ("Ready", _) => self.status_event("NodeNotReady"),
                _ => self.status_event(&reason.replace("Kubelet", "Node")),
            }
        }
    }

    /// The node's four conditions. One whose status is the same as in `node` keeps its transition
    /// time.
    fn node_conditions(&self, node: Option<&Node>) -> Vec<NodeCondition> {
        let now = meta::time(self.context.clock.now());
        let memory = if self.is_under_pressure() {
            (
                "MemoryPressure",
                "True",
                "KubeletHasInsufficientMemory",
                "kubelet has insufficient memory available",
            )
        } else {
            (
                "MemoryPressure",
                "False",
                "KubeletHasSufficientMemory",
                "kubelet has sufficient memory available",
            )
        };
        let no_network = self.network_not_ready();
        let ready = if self.state.lock().network_ready {
            (
                "Ready",
                "True",
                "KubeletReady",
                "kubelet is posting ready status",
            )
        } else {
            ("Ready", "False", "KubeletNotReady", no_network.as_str())
        };
        let disk = (
            "DiskPressure",
            "False",
            "KubeletHasNoDiskPressure",
            "kubelet has no disk pressure",
        );
        let pids = (
            "PIDPressure",
            "False",
            "KubeletHasSufficientPID",
            "kubelet has sufficient PID available",
        );
        let conditions = [memory, disk, pids, ready].map(|(kind, status, reason, message)| {
            let unchanged = node
                .and_then(|node| node.condition(kind))
                .filter(|old| old.status == status);
            NodeCondition {
                type_: kind.to_owned(),
                status: status.to_owned(),
                reason: Some(reason.to_owned()),
                message: Some(message.to_owned()),
                last_heartbeat_time: Some(now.clone()),
                last_transition_time: unchanged
                    .and_then(|old| old.last_transition_time.clone())
                    .or(Some(now.clone())),
            }
        });
        conditions.into()
    }

    fn node_status(&self, node: Option<&Node>) -> NodeStatus {
        let machine = &self.machine;
        let machine_id = format!("{:032x}", self.context.seed.rng(&machine.name).u128(..));
        let addresses = [
            ("InternalIP", machine.address.to_string()),
            ("Hostname", machine.name.clone()),
        ];
        let mut status = NodeStatus {
            capacity: Some(resource_list(&self.settings.capacity, &self.system)),
            allocatable: Some(resource_list(&self.settings.allocatable, &self.system)),
            conditions: Some(self.node_conditions(node)),
            addresses: Some(
                addresses
                    .map(|(kind, address)| NodeAddress {
                        type_: kind.to_owned(),
                        address,
                    })
                    .into(),
            ),
            node_info: Some(NodeSystemInfo {
                architecture: self.system.architecture.name().to_owned(),
                operating_system: "linux".to_owned(),
                boot_id: self.system.boot_id.clone(),
                system_uuid: machine_id.clone(),
                machine_id,
                kernel_version: self.system.kernel_release(),
                os_image: self.system.os.name.clone(),
                container_runtime_version: format!("cri-o://{}", self.version().first_of_minor()),
                kubelet_version: self.version().to_string(),
                ..NodeSystemInfo::default()
            }),
            ..NodeStatus::default()
        };
        // A resource whose plugin is not back stays listed, with no devices.
        for resource in self.awaited_plugins() {
            for list in [&mut status.capacity, &mut status.allocatable]
                .into_iter()
                .flatten()
            {
                list.insert(resource.clone(), Text("0".to_owned()));
            }
        }
        self.keep_reported(&mut status);
        status
    }

    /// What the runtime says until the network has its configuration.
    pub(super) fn network_not_ready(&self) -> String {
        let directory = self.system.os.cni_directory.unwrap_or("/etc/cni/net.d");
        format!(
            "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:Network \
             plugin returns error: No CNI configuration file in {directory}/. Has your network provider started?"
        )
    }

    fn status_event(&self, reason: &str) {
        self.node_event(
            "Normal",
            reason,
            format!("Node {} status is now: {reason}", self.machine.name),
        );
    }

    /// Records an event about the Node. A real kubelet gives the node's name as its UID, and
    /// `kubectl describe` looks for that.
    fn node_event(&self, kind: &'static str, reason: &str, message: String) {
        let name = Some(self.machine.name.clone());
        let node = ObjectReference {
            kind: Some("Node".to_owned()),
            uid: name.clone(),
            name,
            ..ObjectReference::default()
        };
        self.recorder.record(node, kind, reason, message, None);
    }
}
