//! The CPU manager's static policy: it gives whole CPUs to the containers of Guaranteed pods, out
//! of a shared pool.
//!
//! The manager first offers a hint for each set of NUMA nodes that has enough free CPUs. It then
//! takes CPUs near the hint that has won, in the way that [`take`](super::take) or
//! [`distribute`](super::distribute) chooses. Reserved CPUs are never given out.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/policy_static.go`.

use kubestage_node_types::CpuSet;

use super::distribute::distribute;
use super::hint::{self, Hint, Mask};
use super::refusal::{AllocationError, Refusal, SmtError};
use super::take::{CpuAccumulator, Packing};
use crate::host::Layout;
use crate::version::{Fact, Version};

/// What `cpuManagerPolicyOptions` asks for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CpuOptions {
    pub full_cores_only: bool,
    /// Whether reserved CPUs are kept from shared containers too.
    pub strict_reservation: bool,
    pub across_numa_nodes: bool,
    /// Whether all NUMA nodes of a socket count as near each other.
    pub align_by_socket: bool,
    pub packing: Packing,
}

pub(crate) struct CpuManager {
    pub layout: Layout,
    pub reserved: CpuSet,
    /// The CPUs that nobody holds, reserved ones included.
    pub pool: CpuSet,
    options: CpuOptions,
    /// The kubelet's version.
    version: Version,
}

impl CpuManager {
    /// A manager that has no CPU reserved yet.
    pub fn new(layout: Layout, options: CpuOptions, version: Version) -> Self {
        Self {
            pool: layout.all(),
            layout,
            reserved: CpuSet::new(),
            options,
            version,
        }
    }

    /// Which CPUs a reservation of `count` comes to.
    pub fn reservation(&self, count: usize) -> Option<CpuSet> {
        self.take(&self.layout.all(), count).ok()
    }

    /// Where containers without CPUs of their own run.
    pub fn shared(&self) -> CpuSet {
        if self.options.strict_reservation {
            self.free()
        } else {
            self.pool.clone()
        }
    }

    /// The sets of NUMA nodes that could give `request` CPUs. The `reusable` ones are those of the
    /// pod's init containers.
    pub fn hints(&self, request: usize, reusable: &CpuSet) -> Vec<Hint> {
        let places = |cpus: &CpuSet| {
            cpus.iter()
                .map(|cpu| Mask::of([self.layout.0[&cpu].numa]))
                .collect::<Vec<_>>()
        };
        let nodes = Mask::of(self.layout.0.values().map(|cpu| cpu.numa));
        let all = places(&self.layout.all());
        let mut hints = hint::generate(
            nodes,
            request,
            &all,
            &places(&self.free()),
            &places(reusable),
        );
        if self.options.align_by_socket {
            let nodes_in_a_socket = (nodes.width() as usize / self.sockets(nodes).len()).max(1);
            let fewest_sockets =
                (hint::narrowest(nodes, request, &all) as usize).div_ceil(nodes_in_a_socket);
            for hint in &mut hints {
                hint.preferred |= hint
                    .mask
                    .is_some_and(|mask| self.sockets(mask).len() == fewest_sockets);
            }
        }
        hints
    }

    /// Takes as many CPUs as it can inside `mask`, and the rest from anywhere. It never enforces a
    /// topology policy.
    pub fn allocate(
        &mut self,
        request: usize,
        mask: Option<Mask>,
        reusable: &CpuSet,
    ) -> Result<CpuSet, Refusal> {
        if self.options.full_cores_only {
            self.check_whole_cores(request)?;
        }
        let candidates = self.free().union(reusable);
        let hinted = self
            .cpus_near(mask.unwrap_or_default())
            .intersection(&candidates);
        let aligned = self.take(&hinted, request.min(hinted.len()))?;
        let rest = self.take(&candidates.difference(&aligned), request - aligned.len())?;
        let cpus = aligned.union(&rest);
        self.pool = self.pool.difference(&cpus);
        Ok(cpus)
    }

    pub fn release(&mut self, cpus: &CpuSet) {
        self.pool = self.pool.union(cpus);
    }

    fn free(&self) -> CpuSet {
        self.pool.difference(&self.reserved)
    }

    fn sockets(&self, nodes: Mask) -> CpuSet {
        self.layout.units(
            &self.layout.cpus_where(|cpu| nodes.contains(cpu.numa)),
            |cpu| cpu.socket,
        )
    }

    fn cpus_near(&self, nodes: Mask) -> CpuSet {
        if self.options.align_by_socket {
            let sockets = self.sockets(nodes);
            return self.layout.cpus_where(|cpu| sockets.contains(cpu.socket));
        }
        self.layout.cpus_where(|cpu| nodes.contains(cpu.numa))
    }

    fn take(&self, from: &CpuSet, count: usize) -> Result<CpuSet, Refusal> {
        let accumulator = CpuAccumulator::new(
            &self.layout,
            self.options.packing,
            self.version.is(Fact::TakesCpusByNumaNode),
        );
        let group = if self.options.full_cores_only {
            self.layout.threads_per_core()
        } else {
            1
        };
        let distributed = if self.options.across_numa_nodes {
            distribute(&accumulator, from, count, group)
        } else {
            None
        };
        distributed
            .or_else(|| accumulator.take(from, count))
            .ok_or_else(|| {
                let error = if self.version.is(Fact::LackOfCpusHasFigures) {
                    AllocationError::TooFewCpusCounted {
                        requested: count,
                        available: from.len(),
                    }
                } else {
                    AllocationError::TooFewCpus
                };
                error.into()
            })
    }

    fn check_whole_cores(&self, request: usize) -> Result<(), Refusal> {
        let threads = self.layout.threads_per_core();
        if !request.is_multiple_of(threads) {
            return Err(SmtError::NotWholeCores { request, threads }.into());
        }
        let reserved_cores = self.layout.units(&self.reserved, |cpu| cpu.core);
        let available = self
            .pool
            .difference(
                &self
                    .layout
                    .cpus_where(|cpu| reserved_cores.contains(cpu.core)),
            )
            .len();
        if request > available {
            return Err(SmtError::TooFewWholeCores {
                available,
                request,
                threads,
            }
            .into());
        }
        Ok(())
    }
}
