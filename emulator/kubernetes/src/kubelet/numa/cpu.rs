//! The CPU manager's static policy: it gives whole CPUs to the containers of Guaranteed pods, out of a shared pool.
//!
//! It follows `pkg/kubelet/cm/cpumanager/policy_static.go` of kubernetes/kubernetes.

use kubestage_node_types::CpuSet;

use super::Refusal;
use super::distribute::distribute;
use super::hint::{self, Hint, Mask};
use super::take::{Packing, Taker};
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
    /// The kubelet's.
    version: Version,
}

impl CpuManager {
    /// One with no CPU reserved yet.
    pub fn new(layout: Layout, options: CpuOptions, version: Version) -> Self {
        Self { pool: layout.all(), layout, reserved: CpuSet::new(), options, version }
    }

    /// Which CPUs a reservation of `count` comes to.
    pub fn reservation(&self, count: usize) -> Option<CpuSet> {
        self.take(&self.layout.all(), count).ok()
    }

    /// Where containers without CPUs of their own run.
    pub fn shared(&self) -> CpuSet {
        if self.options.strict_reservation { self.free() } else { self.pool.clone() }
    }

    pub fn hints(&self, request: usize, reusable: &CpuSet) -> Vec<Hint> {
        let places = |cpus: &CpuSet| cpus.iter().map(|cpu| Mask::of([self.layout.0[&cpu].numa])).collect::<Vec<_>>();
        let nodes = Mask::of(self.layout.0.values().map(|cpu| cpu.numa));
        let all = places(&self.layout.all());
        let mut hints = hint::generate(nodes, request, &all, &places(&self.free()), &places(reusable));
        if self.options.align_by_socket {
            let nodes_in_a_socket = (nodes.width() as usize / self.sockets(nodes).len()).max(1);
            let fewest_sockets = (hint::narrowest(nodes, request, &all) as usize).div_ceil(nodes_in_a_socket);
            for hint in &mut hints {
                hint.preferred |= hint.mask.is_some_and(|mask| self.sockets(mask).len() == fewest_sockets);
            }
        }
        hints
    }

    /// Takes as many CPUs as it can inside `mask`, and the rest from anywhere. It never enforces a topology policy.
    pub fn allocate(&mut self, request: usize, mask: Option<Mask>, reusable: &CpuSet) -> Result<CpuSet, Refusal> {
        if self.options.full_cores_only {
            self.check_whole_cores(request)?;
        }
        let candidates = self.free().union(reusable);
        let hinted = self.cpus_near(mask.unwrap_or_default()).intersection(&candidates);
        let aligned = self.take(&hinted, request.min(hinted.len()))?;
        let cpus = self.take(&candidates.difference(&aligned), request - aligned.len())?.union(&aligned);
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
        self.layout.units(&self.layout.cpus_where(|cpu| nodes.contains(cpu.numa)), |cpu| cpu.socket)
    }

    fn cpus_near(&self, nodes: Mask) -> CpuSet {
        if self.options.align_by_socket {
            let sockets = self.sockets(nodes);
            return self.layout.cpus_where(|cpu| sockets.contains(cpu.socket));
        }
        self.layout.cpus_where(|cpu| nodes.contains(cpu.numa))
    }

    fn take(&self, from: &CpuSet, count: usize) -> Result<CpuSet, Refusal> {
        let taker = Taker::new(&self.layout, self.options.packing, self.version.is(Fact::TakesCpusByNumaNode));
        let group = if self.options.full_cores_only { self.layout.threads_per_core() } else { 1 };
        let distributed = if self.options.across_numa_nodes { distribute(&taker, from, count, group) } else { None };
        distributed.or_else(|| taker.take(from, count)).ok_or_else(|| {
            let figures = format!(": requested={count}, available={}", from.len());
            Refusal::Unexpected(format!(
                "not enough cpus available to satisfy request{}",
                if self.version.is(Fact::LackOfCpusHasFigures) { &figures } else { "" }
            ))
        })
    }

    fn check_whole_cores(&self, request: usize) -> Result<(), Refusal> {
        let threads = self.layout.threads_per_core();
        if !request.is_multiple_of(threads) {
            return Err(Refusal::Smt(format!("requested {request} cpus not multiple cpus per core = {threads}")));
        }
        let reserved_cores = self.layout.units(&self.reserved, |cpu| cpu.core);
        let available = self.pool.difference(&self.layout.cpus_where(|cpu| reserved_cores.contains(cpu.core))).len();
        if request > available {
            return Err(Refusal::Smt(format!(
                "not enough free physical CPUs: available physical CPUs = {available}, requested CPUs = {request}, \
                 CPUs per core = {threads}"
            )));
        }
        Ok(())
    }
}
