//! The kubelet's own Node: registration and status.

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

/// Each size of hugepages that the kernel has is listed, even with none.
fn resource_list(resources: &Resources, system: &System) -> ResourceList {
    let sizes: Vec<_> = system.hugepage_sizes().map(|(_, size, _)| format!("hugepages-{size}")).collect();
    let hugepages = sizes.iter().map(|name| (name.as_str(), resources.get(name)));
    let entries = resources.iter().chain(hugepages).map(|(name, amount)| {
        let quantity = match name {
            "cpu" => Quantity::from_milli(amount, QuantityFormat::DecimalSi),
            _ if name == "pods" || name.contains('/') => Quantity::new(amount, QuantityFormat::DecimalSi),
            _ => Quantity::new(amount, QuantityFormat::BinarySi),
        };
        (name.to_owned(), Text(quantity.to_string()))
    });
    entries.collect()
}

impl Kubelet {
    /// Creates the Node, or finds that it exists. Labels and taints count only the first time, as on a real node.
    pub(super) async fn register(&self) {
        let machine = &self.machine;
        let distribution = &*self.system.deployment.distribution;
        let own: Vec<Taint> = machine.group.taints.iter().map(Taint::from).collect();
        let of_role = if machine.role == Role::Master { distribution.master_taints() } else { Vec::new() };
        let of_role =
            of_role.into_iter().map(|key| Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() });
        let is_given = |taint: &Taint| own.iter().any(|its| its.key == taint.key && its.effect == taint.effect);
        let taints = of_role.filter(|taint| !is_given(taint)).chain(own.iter().cloned()).collect();
        let mut node = Node {
            metadata: meta::named("", &machine.name),
            spec: Some(NodeSpec { taints: Some(taints), ..NodeSpec::default() }),
            status: Some(self.node_status(None)),
        };
        node.metadata.labels = Some(machine.labels(distribution));
        let mut failures = 0;
        while let Err(error) = self.api.ensure(&node).await {
            if failures == 0 {
                machine.log("kubelet", &format!("Unable to register node with API server: {}", error.message()));
            }
            self.context.clock.sleep(API_RETRY.after(failures)).await;
            failures += 1;
        }
        self.nodes.synced().await;
        if !machine.is_as_found() {
            self.node_event("Normal", "Starting", "Starting kubelet.".to_owned());
        }
    }

    pub(super) async fn keep_node_status(&self) {
        let mut failures = 0;
        let found = self.nodes.named(&self.machine.name).filter(|_| self.machine.is_as_found());
        let mut cordoned = found.is_some_and(|node| node.is_cordoned());
        loop {
            if let Some(node) = self.nodes.named(&self.machine.name).filter(|_| self.machine.is_connected()) {
                if std::mem::replace(&mut cordoned, node.is_cordoned()) != cordoned {
                    self.status_event(if cordoned { "NodeNotSchedulable" } else { "NodeSchedulable" });
                }
                if self.post_status(&node).await.is_err() {
                    self.context.clock.sleep(API_RETRY.after(failures)).await;
                    failures += 1;
                    continue;
                }
            }
            failures = 0;
            self.node_changed.notified().await;
        }
    }

    async fn post_status(&self, node: &Node) -> ApiResult {
        let old = node.status.clone().unwrap_or_default();
        let mut new = self.node_status(Some(node));
        let differs = |condition: &&NodeCondition| {
            node.condition(&condition.type_)
                .is_none_or(|old| (&old.status, &old.message) != (&condition.status, &condition.message))
        };
        let changed: Vec<_> = new.conditions.iter().flatten().filter(differs).cloned().collect();
        // Extended resources that others have added to capacity become allocatable.
        for (name, amount) in old
            .capacity
            .iter()
            .flatten()
            .filter(|(name, _)| self.settings.capacity.get(name) == 0 && name.contains('/'))
        {
            new.capacity.get_or_insert_default().insert(name.clone(), amount.clone());
            new.allocatable.get_or_insert_default().insert(name.clone(), amount.clone());
        }
        if changed.is_empty()
            && (&old.capacity, &old.allocatable, &old.node_info) == (&new.capacity, &new.allocatable, &new.node_info)
        {
            return Ok(());
        }
        let mut patch = json!({"status": new});
        let withdrawn = old
            .allocatable
            .iter()
            .flatten()
            .filter(|(name, _)| new.allocatable.iter().all(|list| !list.contains_key(*name)));
        withdrawn.for_each(|(name, _)| patch["status"]["allocatable"][name] = json!(null));
        self.api.merge_status::<Node>(&node.key(), &patch).await?;

        let boot_id = &self.system.boot_id;
        if old.node_info.is_some_and(|info| info.boot_id != *boot_id) {
            self.node_event(
                "Warning",
                "Rebooted",
                format!("Node {} has been rebooted, boot id: {boot_id}", self.machine.name),
            );
        }
        for condition in changed {
            match (condition.type_.as_str(), condition.status.as_str()) {
                ("Ready", "True") => self.status_event("NodeReady"),
                ("Ready", _) => self.status_event("NodeNotReady"),
                _ => self.status_event(&condition.reason.unwrap_or_default().replace("Kubelet", "Node")),
            }
        }
        Ok(())
    }

    fn node_status(&self, node: Option<&Node>) -> NodeStatus {
        let now = meta::time(self.context.clock.now());
        let memory = if self.is_under_pressure() {
            ("MemoryPressure", "True", "KubeletHasInsufficientMemory", "kubelet has insufficient memory available")
        } else {
            ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available")
        };
        let no_network = self.network_not_ready();
        let ready = if self.state.lock().network_ready {
            ("Ready", "True", "KubeletReady", "kubelet is posting ready status")
        } else {
            ("Ready", "False", "KubeletNotReady", no_network.as_str())
        };
        let disk = ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure");
        let pids = ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available");
        let conditions = [memory, disk, pids, ready].map(|(kind, status, reason, message)| {
            let unchanged = node.and_then(|node| node.condition(kind)).filter(|old| old.status == status);
            NodeCondition {
                type_: kind.to_owned(),
                status: status.to_owned(),
                reason: Some(reason.to_owned()),
                message: Some(message.to_owned()),
                last_heartbeat_time: Some(now.clone()),
                last_transition_time: unchanged.and_then(|old| old.last_transition_time.clone()).or(Some(now.clone())),
            }
        });
        let machine = &self.machine;
        let machine_id = format!("{:032x}", self.context.seed.rng(&machine.name).u128(..));
        let addresses = [("InternalIP", machine.address.to_string()), ("Hostname", machine.name.clone())];
        let mut status = NodeStatus {
            capacity: Some(resource_list(&self.settings.capacity, &self.system)),
            allocatable: Some(resource_list(&self.settings.allocatable, &self.system)),
            conditions: Some(conditions.into()),
            addresses: Some(addresses.map(|(kind, address)| NodeAddress { type_: kind.to_owned(), address }).into()),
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
        for resource in self.awaited_plugins() {
            for list in [&mut status.capacity, &mut status.allocatable].into_iter().flatten() {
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
        self.node_event("Normal", reason, format!("Node {} status is now: {reason}", self.machine.name));
    }

    /// A kubelet gives its node's name as the UID, and `describe` looks for that.
    fn node_event(&self, kind: &'static str, reason: &str, message: String) {
        let name = Some(self.machine.name.clone());
        let node =
            ObjectReference { kind: Some("Node".to_owned()), uid: name.clone(), name, ..ObjectReference::default() };
        self.recorder.record(node, kind, reason, message, None);
    }
}
