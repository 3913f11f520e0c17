//! Puts containers in their control groups, and publishes where they run.

use k8s_openapi::api::core::v1::Pod;
use kubestage_node_types::CpuSet;

use super::Kubelet;
use super::containers::{Member, members};
use super::environment::Unmet;
use super::limits;
use super::numa::{Holding, Managers, Mask};
use super::process::Process;
use super::worker::Worker;
use crate::distribution::Flaw;
use crate::host::Layout;
use crate::machinery::Key;
use crate::machinery::meta::Meta;
use crate::pod::resources::Qos;
use crate::pod::{Part, PodExt};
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
    /// Nothing unless the CPU manager is on.
    pub(super) fn shared_cpus(&self) -> Option<CpuSet> {
        self.state.lock().managers.cpu.as_ref().map(|manager| manager.shared())
    }

    pub(super) fn create_cgroup(
        &self,
        worker: &mut Worker,
        member: Member<'_>,
        id: &str,
    ) -> Result<(), (&'static str, Unmet)> {
        let managers = &mut self.state.lock().managers;
        let Some((_, grant)) = worker.holds.as_mut() else { return Ok(()) };
        managers.free_init_memory(grant, member.index);
        if managers.cpu.is_none() {
            return Ok(());
        }
        let taken = managers.take_cpus(grant, member.index);
        taken.map_err(|refusal| ("PreStartHookError", Unmet::Because(refusal.explain(self.version()).1)))?;
        self.cgroup(managers, &grant.containers[member.index], member.pod, id).map(drop).map_err(|why| {
            let message = format!(
                "container create failed: time=\"{}\" level=error msg=\"runc create failed: unable to start container \
                 process: unable to apply cgroup configuration: {}\"",
                self.context.clock.now().strftime("%Y-%m-%dT%H:%M:%SZ"),
                why.replace('"', "\\\""),
            );
            ("CreateContainerError", Unmet::Because(message))
        })
    }

    /// The path of a container's group and its CPUs, or why the runtime cannot make it.
    fn cgroup(&self, managers: &Managers, holding: &Holding, pod: &Pod, id: &str) -> Result<(String, CpuSet), String> {
        let cpus = managers
            .cpu
            .as_ref()
            .map(|manager| if holding.cpus.is_empty() { manager.shared() } else { holding.cpus.clone() });
        let nests = self.system.deployment.distribution.has(Flaw::RuntimeNestsCgroups);
        self.system.cpusets.place(&scope(pod, id), cpus.as_ref(), nests)
    }

    pub(super) fn publish(&self, key: &Key, worker: &Worker) {
        let resources = worker.holds.as_ref().and_then(|(_, grant)| {
            let managers = &self.state.lock().managers;
            let layout = self.system.layout(&self.machine.hardware);
            let all = members(&worker.pod).zip(&worker.slots).zip(&grant.containers);
            let lasting = all.filter(|((member, _), _)| member.part != Part::Init);
            let mut containers: Vec<_> = lasting
                .filter_map(|((member, slot), holding)| {
                    self.describe(managers, &layout, member, slot.process()?, holding)
                })
                .collect();
            containers.shrink_to_fit();
            (!containers.is_empty()).then(|| PodResources {
                namespace: key.namespace().to_owned(),
                name: key.name().to_owned(),
                labels: worker.pod.label_map().clone(),
                node: self.machine.name.clone(),
                qos_class: Qos::of(worker.pod.pod_spec()).name().to_owned(),
                numa_nodes: Mask::of(containers.iter().flat_map(|container| container.numa_nodes.iter().copied()))
                    .nodes()
                    .collect(),
                containers,
            })
        });
        self.context.machines.set_pod_resources(key, worker.pod.uid_str(), resources);
    }

    fn describe(
        &self,
        managers: &Managers,
        layout: &Layout,
        member: Member<'_>,
        process: &Process,
        holding: &Holding,
    ) -> Option<ContainerResources> {
        let Member { pod, part, spec, .. } = member;
        let (cgroup, cpus) = self.cgroup(managers, holding, pod, &process.id).ok()?;
        let pinning = self.system.deployment.distribution.pinning(&self.machine, pod, &spec.name);
        let cpus = pinning.cpus.unwrap_or(cpus);
        let devices = holding.devices.iter().flat_map(|(resource, held)| {
            held.iter().map(move |number| AssignedDevice {
                resource: resource.clone(),
                id: format!("{}-{number}", resource.rsplit('/').next().unwrap_or_default()),
                numa_node: managers.devices[resource].places[*number].nodes().next(),
            })
        });
        let devices: Vec<_> = devices.collect();
        let memory = holding.memory.as_ref().map(|block| block.mask).unwrap_or_default();
        let nodes = Mask::of(
            layout.units(&cpus, |cpu| cpu.numa).iter().chain(devices.iter().filter_map(|device| device.numa_node)),
        );
        let exclusive = !holding.cpus.is_empty();
        let has_quota = if exclusive { self.settings.limits_exclusive_cpus } else { self.settings.limits_shared_cpus };
        let own_quota = limits::quota(limits::cpu_limit(pod.pod_spec(), spec)).filter(|_| has_quota);
        Some(ContainerResources {
            name: spec.name.clone(),
            exclusive,
            numa_nodes: nodes.or(memory).nodes().collect(),
            memory_numa_nodes: memory.nodes().collect(),
            cpu_shares: pinning.cpu_shares.unwrap_or_else(|| limits::shares(pod.pod_spec(), spec)),
            cpu_quota: pinning.cpu_limit.map_or(own_quota, limits::quota),
            oom_score_adj: limits::oom_score(pod.pod_spec(), part, spec, self.settings.capacity.memory, self.version()),
            cpus,
            devices,
            cgroup,
        })
    }
}
