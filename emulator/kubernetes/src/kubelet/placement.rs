//! Puts containers in their control groups, and publishes where they run.
//!
//! A container runs on its exclusive CPUs, or else on the shared pool. If the machine's cpusets
//! refuse those CPUs, the container cannot be created, with runc's message. For the containers that
//! run, the kubelet publishes their CPUs, NUMA nodes, devices and limits as the pod's
//! [`PodResources`].
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/internal_container_lifecycle_linux.go`,
//! `pod_container_manager_linux.go`.

use k8s_openapi::api::core::v1::Pod;
use kubestage_node_types::CpuSet;

use super::Kubelet;
use super::containers::{PodContainer, containers_of};
use super::environment::Obstacle;
use super::limits;
use super::numa::{Assignment, Managers, Mask};
use super::process::{Process, StartFailure};
use super::worker::Worker;
use crate::distribution::Flaw;
use crate::host::{Layout, PlacementError};
use crate::machinery::Key;
use crate::machinery::meta::Meta;
use crate::pod::resources::Qos;
use crate::pod::{ContainerType, PodExt};
use crate::{AssignedDevice, ContainerResources, PodResources};

/// The container's group beneath the root, as the systemd driver names it.
fn scope(pod: &Pod, id: &str) -> String {
    let uid = pod.uid_str().replace('-', "_");
    let slice = match Qos::of(pod.pod_spec()) {
        Qos::Guaranteed => format!("kubepods-pod{uid}"),
        Qos::Burstable => format!("kubepods-burstable.slice/kubepods-burstable-pod{uid}"),
        Qos::BestEffort => format!("kubepods-besteffort.slice/kubepods-besteffort-pod{uid}"),
    };
    format!("kubepods.slice/{slice}.slice/crio-{id}.scope")
}

impl Kubelet {
    /// The CPUs of the shared pool, or `None` if the CPU manager is off.
    pub(super) fn shared_cpus(&self) -> Option<CpuSet> {
        self.state
            .lock()
            .managers
            .cpu
            .as_ref()
            .map(|manager| manager.shared())
    }

    /// Gives a container what it is still owed, and checks that the runtime can make its group.
    pub(super) fn create_cgroup(
        &self,
        worker: &mut Worker,
        container: PodContainer<'_>,
        id: &str,
    ) -> Result<(), StartFailure> {
        let managers = &mut self.state.lock().managers;
        let Some(admitted) = &mut worker.admitted else {
            return Ok(());
        };
        let grant = &mut admitted.grant;
        managers.free_init_memory(grant, container.index);
        if managers.cpu.is_none() {
            return Ok(());
        }
        if let Err(refusal) = managers.take_cpus(grant, container.index) {
            let (_, message) = refusal.explain(self.version());
            return Err(StartFailure {
                reason: "PreStartHookError",
                cause: Obstacle::Failure(message),
            });
        }
        if let Err(error) = self.cgroup(
            managers,
            &grant.containers[container.index],
            container.pod,
            id,
        ) {
            let message = format!(
                "container create failed: time=\"{}\" level=error msg=\"runc create failed: unable to start container \
                 process: unable to apply cgroup configuration: {}\"",
                self.context.clock.now().strftime("%Y-%m-%dT%H:%M:%SZ"),
                error.to_string().replace('"', "\\\""),
            );
            return Err(StartFailure {
                reason: "CreateContainerError",
                cause: Obstacle::Failure(message),
            });
        }
        Ok(())
    }

    /// The path of a container's group and its CPUs, or why the runtime cannot make it.
    fn cgroup(
        &self,
        managers: &Managers,
        assignment: &Assignment,
        pod: &Pod,
        id: &str,
    ) -> Result<(String, CpuSet), PlacementError> {
        let cpus = managers.cpu.as_ref().map(|manager| {
            if assignment.cpus.is_empty() {
                manager.shared()
            } else {
                assignment.cpus.clone()
            }
        });
        let nests = self
            .system
            .deployment
            .distribution
            .has(Flaw::RuntimeNestsCgroups);
        self.system
            .cpusets
            .place(&scope(pod, id), cpus.as_ref(), nests)
    }

    /// Tells the machines what the pod runs with now.
    pub(super) fn publish(&self, key: &Key, worker: &Worker) {
        self.context.machines.set_pod_resources(
            key,
            worker.pod.uid_str(),
            self.pod_resources(key, worker),
        );
    }

    /// `None` unless one of the pod's app containers or sidecars runs.
    fn pod_resources(&self, key: &Key, worker: &Worker) -> Option<PodResources> {
        let grant = &worker.admitted.as_ref()?.grant;
        let managers = &self.state.lock().managers;
        let layout = self.system.layout(&self.machine.hardware);
        let mut containers = Vec::new();
        for (container, assignment) in containers_of(&worker.pod).zip(&grant.containers) {
            if container.type_ != ContainerType::Init
                && let Some(process) = worker
                    .slots
                    .get(container.index)
                    .and_then(|slot| slot.process())
            {
                containers.extend(self.describe(managers, &layout, container, process, assignment));
            }
        }
        if containers.is_empty() {
            return None;
        }
        containers.shrink_to_fit();
        let nodes = Mask::of(
            containers
                .iter()
                .flat_map(|resources| resources.numa_nodes.iter().copied()),
        );
        Some(PodResources {
            namespace: key.namespace().to_owned(),
            name: key.name().to_owned(),
            labels: worker.pod.label_map().clone(),
            node: self.machine.name.clone(),
            qos_class: Qos::of(worker.pod.pod_spec()).name().to_owned(),
            numa_nodes: nodes.nodes().collect(),
            containers,
        })
    }

    fn describe(
        &self,
        managers: &Managers,
        layout: &Layout,
        container: PodContainer<'_>,
        process: &Process,
        assignment: &Assignment,
    ) -> Option<ContainerResources> {
        let PodContainer {
            pod, type_, spec, ..
        } = container;
        let (cgroup, cpus) = self.cgroup(managers, assignment, pod, &process.id).ok()?;
        let pinning = self
            .system
            .deployment
            .distribution
            .pinning(&self.machine, pod, &spec.name);
        let cpus = pinning.cpus.unwrap_or(cpus);
        let devices = assignment.devices.iter().flat_map(|(resource, held)| {
            held.iter().map(move |number| AssignedDevice {
                resource: resource.clone(),
                id: format!(
                    "{}-{number}",
                    resource.rsplit('/').next().unwrap_or_default()
                ),
                numa_node: managers.devices[resource].places[*number].nodes().next(),
            })
        });
        let devices: Vec<_> = devices.collect();
        let memory = assignment
            .memory
            .as_ref()
            .map(|block| block.mask)
            .unwrap_or_default();
        let cpu_nodes = Mask::of(layout.units(&cpus, |cpu| cpu.numa).iter());
        let device_nodes = Mask::of(devices.iter().filter_map(|device| device.numa_node));
        let exclusive = !assignment.cpus.is_empty();
        let has_quota = if exclusive {
            self.settings.limits_exclusive_cpus
        } else {
            self.settings.limits_shared_cpus
        };
        let own_quota = if has_quota {
            limits::quota(limits::cpu_limit(pod.pod_spec(), spec))
        } else {
            None
        };
        Some(ContainerResources {
            name: spec.name.clone(),
            exclusive,
            numa_nodes: cpu_nodes.or(device_nodes).or(memory).nodes().collect(),
            memory_numa_nodes: memory.nodes().collect(),
            cpu_shares: pinning
                .cpu_shares
                .unwrap_or_else(|| limits::shares(pod.pod_spec(), spec)),
            cpu_quota: pinning.cpu_limit.map_or(own_quota, limits::quota),
            oom_score_adj: limits::oom_score(
                pod.pod_spec(),
                type_,
                spec,
                self.settings.capacity.memory,
                self.version(),
            ),
            cpus,
            devices,
            cgroup,
        })
    }
}
