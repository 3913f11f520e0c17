//! The topology manager, which aligns what the CPU, memory and device managers give to a pod.
//!
//! For each container, or once for the pod, [`cpu`], [`memory`] and [`devices`] each offer the sets
//! of NUMA nodes that they could serve it from. [`hint`] merges the offers into one, and the
//! managers then allocate near that. What they give goes into the pod's [`Grant`], and a failure is
//! a [`Refusal`]. Nothing here does I/O.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/topologymanager/scope_container.go`, `scope_pod.go`,
//! `numa_info.go`.
//!
//! Differences: the option `prefer-closest-numa-nodes` counts two NUMA nodes as close if they share
//! a socket. The real manager uses the distances that the kernel reports.

mod cpu;
mod devices;
mod distribute;
mod hint;
mod memory;
mod refusal;
mod take;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Container, PodSpec};
use kubestage_node_types::CpuSet;

pub(super) use self::cpu::{CpuManager, CpuOptions};
pub(super) use self::devices::DeviceManager;
use self::hint::{Hint, Offer};
pub(super) use self::hint::{Mask, Policy};
use self::memory::Block;
pub(super) use self::memory::{Amounts, MemoryManager};
use self::refusal::Refusal;
pub(super) use self::take::Packing;
use crate::pod::resources::{Qos, Resources, pod_level};
use crate::pod::{self, ContainerType};
use crate::version::{Fact, Version};

/// The resources that the memory manager pins, in the order of [`Amounts`] and of the hosts' sizes
/// of hugepages.
pub(super) const MEMORY_KINDS: [&str; 7] = [
    "memory",
    "hugepages-2Mi",
    "hugepages-1Gi",
    "hugepages-64Ki",
    "hugepages-32Mi",
    "hugepages-512Mi",
    "hugepages-16Gi",
];

/// What one container holds.
#[derive(Clone, Debug, Default)]
pub(super) struct Assignment {
    hint: Hint,
    /// Whether it is an init container, whose resources later containers of the pod may reuse.
    lends: bool,
    /// Exclusive CPUs that it is due, and has not taken yet.
    cpus_owed: usize,
    pub cpus: CpuSet,
    pub memory: Option<Block>,
    pub devices: BTreeMap<String, BTreeSet<usize>>,
}

/// What a pod holds. Give it back to [`Managers::release`].
#[derive(Debug, Default)]
pub(super) struct Grant {
    /// In the order of [`pod::containers`].
    pub containers: Vec<Assignment>,
    reusable_cpus: CpuSet,
    reusable_memory: memory::Reusable,
    reusable_devices: BTreeMap<String, BTreeSet<usize>>,
}

impl Grant {
    /// The grant of a pod with this many containers that gets no CPUs, memory or devices of its
    /// own.
    pub fn of_nothing(containers: usize) -> Self {
        Self {
            containers: vec![Assignment::default(); containers],
            ..Self::default()
        }
    }
}

/// The topology manager of one kubelet, with the managers that it asks. One that is switched off is
/// `None`.
pub(super) struct Managers {
    pub nodes: Mask,
    pub policy: Policy,
    /// Whether there is one hint for the whole pod, in place of one for each container.
    pub pod_scope: bool,
    /// The socket of each NUMA node, if nodes that are close to each other are preferred. Otherwise
    /// it is empty.
    pub sockets: BTreeMap<u32, u32>,
    pub cpu: Option<CpuManager>,
    pub memory: Option<MemoryManager>,
    pub devices: DeviceManager,
    /// The grants that have been released but not freed. Until a restarted kubelet has gone through
    /// the pods that it found, the managers cannot tell which pods exist, so what a refused pod had
    /// got stays taken. Each real manager frees that in its `removeStaleState`.
    pub stale: Option<Vec<Grant>>,
    /// Whether admission only decides on NUMA nodes, and CPUs are taken when a container starts.
    pub late_cpus: bool,
    /// The kubelet's version.
    pub version: Version,
}

impl Managers {
    /// Hints and allocates for each container in turn. A refused pod holds nothing.
    pub fn admit(&mut self, spec: &PodSpec) -> Result<Grant, Refusal> {
        let mut grant = Grant::default();
        match self.fill(spec, &mut grant) {
            Ok(()) => Ok(grant),
            Err(refusal) => {
                self.release(grant);
                Err(refusal)
            }
        }
    }

    /// Takes the CPUs that a container is still owed.
    pub fn take_cpus(&mut self, grant: &mut Grant, container: usize) -> Result<(), Refusal> {
        let Some(manager) = &mut self.cpu else {
            return Ok(());
        };
        let Some(assignment) = grant.containers.get_mut(container) else {
            return Ok(());
        };
        if assignment.cpus_owed > 0 {
            assignment.cpus = manager.allocate(
                assignment.cpus_owed,
                assignment.hint.mask,
                &grant.reusable_cpus,
            )?;
            assignment.cpus_owed = 0;
            let reusable = &grant.reusable_cpus;
            grant.reusable_cpus = if assignment.lends {
                reusable.union(&assignment.cpus)
            } else {
                reusable.difference(&assignment.cpus)
            };
        }
        Ok(())
    }

    /// Frees the memory of the init containers before one that is about to start. Their CPUs stay
    /// with the pod.
    pub fn free_init_memory(&mut self, grant: &mut Grant, container: usize) {
        let Some(manager) = &mut self.memory else {
            return;
        };
        let ended = grant
            .containers
            .iter_mut()
            .take(container)
            .filter(|assignment| assignment.lends);
        for assignment in ended {
            if let Some(block) = assignment.memory.take() {
                manager.release(&block);
            }
        }
    }

    /// Frees what the pods that were refused at the start had got, and from now on frees at once.
    pub fn remove_stale_state(&mut self) {
        for grant in self.stale.take().into_iter().flatten() {
            self.release(grant);
        }
    }

    pub fn release(&mut self, grant: Grant) {
        if let Some(stale) = &mut self.stale {
            return stale.push(grant);
        }
        for assignment in grant.containers {
            if let Some(manager) = &mut self.cpu {
                manager.release(&assignment.cpus);
            }
            if let Some(manager) = &mut self.memory
                && let Some(block) = &assignment.memory
            {
                manager.release(block);
            }
            for (resource, held) in assignment.devices {
                self.devices
                    .entry(resource)
                    .or_default()
                    .in_use
                    .retain(|device| !held.contains(device));
            }
        }
    }

    /// Allocates for each container in turn. After a refusal, `grant` has what the earlier
    /// containers got.
    fn fill(&mut self, spec: &PodSpec, grant: &mut Grant) -> Result<(), Refusal> {
        let pinned = Qos::of(spec) == Qos::Guaranteed && pod_level(spec).is_none();
        let needs: Vec<_> = pod::containers(spec)
            .map(|(container_type, container)| (container_type, self.needs(container, pinned)))
            .collect();
        // Some hints are decided before anything is allocated. The others see what the earlier
        // containers have taken.
        let decided = if self.pod_scope {
            vec![self.decide(&self.needs_of_pod(spec, pinned), grant)?; needs.len()]
        } else if self.late_cpus {
            needs
                .iter()
                .map(|(_, needs)| self.decide(needs, grant))
                .collect::<Result<_, _>>()?
        } else {
            Vec::new()
        };
        grant.containers.reserve_exact(needs.len());
        for (index, (container_type, needs)) in needs.iter().enumerate() {
            let hint = match decided.get(index) {
                Some(hint) => *hint,
                None => self.decide(needs, grant)?,
            };
            let lends = *container_type == ContainerType::Init;
            grant.containers.push(Assignment {
                hint,
                lends,
                cpus_owed: whole_cpus(needs),
                ..Assignment::default()
            });
            for (resource, devices) in self
                .devices
                .iter_mut()
                .filter(|(resource, _)| needs.get(resource) > 0)
            {
                let reusable = grant.reusable_devices.entry(resource.clone()).or_default();
                let taken =
                    devices.allocate(resource, count(needs.get(resource)), hint.mask, reusable)?;
                *reusable = if lends {
                    &*reusable | &taken
                } else {
                    &*reusable - &taken
                };
                grant.containers[index]
                    .devices
                    .insert(resource.clone(), taken);
            }
            if !self.late_cpus {
                self.take_cpus(grant, index)?;
            }
            if needs.memory > 0
                && let Some(manager) = &mut self.memory
            {
                let block =
                    manager.allocate(amounts(needs), hint, &mut grant.reusable_memory, lends)?;
                let lenders = grant.containers.iter_mut().filter(|earlier| earlier.lends);
                block.inherit(lenders.filter_map(|earlier| earlier.memory.as_mut()));
                grant.containers[index].memory = Some(block);
            }
        }
        Ok(())
    }

    /// What the managers have to give to a container. CPUs and memory are `pinned` for a Guaranteed
    /// pod.
    fn needs(&self, container: &Container, pinned: bool) -> Resources {
        let mut needs = Resources::default();
        for (name, amount) in Resources::requested(container).iter() {
            let managed = match name {
                "cpu" => pinned && self.cpu.is_some() && amount % 1000 == 0,
                _ if MEMORY_KINDS.contains(&name) => pinned && self.memory.is_some(),
                _ => self.devices.contains_key(name),
            };
            needs.set(name, if managed { amount } else { 0 });
        }
        needs
    }

    fn needs_of_pod(&self, spec: &PodSpec, pinned: bool) -> Resources {
        let mut needs = Resources::peak(spec, |container| self.needs(container, pinned));
        // The memory manager overlooks a size of hugepages that only init containers and sidecars
        // ask for.
        for kind in MEMORY_KINDS {
            if spec
                .containers
                .iter()
                .all(|app| Resources::requested(app).get(kind) == 0)
            {
                needs.set(kind, 0);
            }
        }
        needs
    }

    /// How many pairs of these nodes are in different sockets, which is all that makes nodes
    /// distant here.
    fn distance(&self, mask: Mask) -> usize {
        let sockets = || mask.nodes().filter_map(|node| self.sockets.get(&node));
        sockets()
            .map(|one| sockets().filter(|other| *other != one).count())
            .sum()
    }

    /// Asks each manager for its hints, and merges them by the policy.
    fn decide(&self, needs: &Resources, grant: &Grant) -> Result<Hint, Refusal> {
        let mut offers: Vec<Offer> = Vec::new();
        if self.policy != Policy::None {
            for (resource, devices) in self
                .devices
                .iter()
                .filter(|(resource, _)| needs.get(resource) > 0)
            {
                let reusable = grant
                    .reusable_devices
                    .get(resource)
                    .cloned()
                    .unwrap_or_default();
                offers.push(devices.hints(self.nodes, count(needs.get(resource)), &reusable));
            }
            if needs.cpu > 0
                && let Some(manager) = &self.cpu
            {
                offers.push(Some(manager.hints(whole_cpus(needs), &grant.reusable_cpus)));
            }
            if needs.memory > 0
                && let Some(manager) = &self.memory
            {
                // If no NUMA nodes have room, the memory manager states no preference. The pod then
                // fails only when its memory is allocated.
                let offer = Some(manager.hints(amounts(needs), &grant.reusable_memory))
                    .filter(|hints| !hints.is_empty());
                offers.extend(
                    MEMORY_KINDS
                        .iter()
                        .filter(|kind| needs.get(kind) > 0)
                        .map(|_| offer.clone()),
                );
            }
        }
        let modern = self.version.is(Fact::PreferredMasksMustBeEqual);
        match self
            .policy
            .merge(self.nodes, offers, modern, |mask| self.distance(mask))
        {
            (hint, true) => Ok(hint),
            (_, false) => Err(Refusal::Affinity),
        }
    }
}

/// A number of CPUs or devices. A negative request asks for none.
fn count(amount: i64) -> usize {
    amount.try_into().unwrap_or(0)
}

fn whole_cpus(needs: &Resources) -> usize {
    count(needs.cpu / 1000)
}

fn amounts(needs: &Resources) -> Amounts {
    MEMORY_KINDS.map(|kind| needs.get(kind))
}
