//! The CPU manager's static policy.

use kubestage_node_types::CpuSet;

use super::Refusal;
use super::hint::{self, Hint, Mask};
use super::take::take;
use crate::host::Layout;
use crate::version::{Fact, Version};

pub(crate) struct CpuManager {
    pub layout: Layout,
    pub reserved: CpuSet,
    /// The CPUs that nobody holds, reserved ones included.
    pub pool: CpuSet,
    pub full_cores_only: bool,
    /// Whether reserved CPUs are kept from shared containers too.
    pub strict_reservation: bool,
    /// The kubelet's.
    pub version: Version,
}

impl CpuManager {
    pub fn new(layout: Layout, reserved: CpuSet, version: Version) -> Self {
        Self { pool: layout.all(), layout, reserved, full_cores_only: false, strict_reservation: false, version }
    }

    /// Which CPUs a reservation of `count` comes to.
    pub fn reservation(layout: &Layout, count: usize, version: Version) -> Option<CpuSet> {
        take(layout, &layout.all(), count, version.is(Fact::TakesCpusByNumaNode))
    }

    /// Where containers without CPUs of their own run.
    pub fn shared(&self) -> CpuSet {
        if self.strict_reservation { self.free() } else { self.pool.clone() }
    }

    pub fn hints(&self, request: usize, reusable: &CpuSet) -> Vec<Hint> {
        let places = |cpus: &CpuSet| cpus.iter().map(|cpu| Mask::of([self.layout.0[&cpu].numa])).collect::<Vec<_>>();
        let nodes = Mask::of(self.layout.0.values().map(|cpu| cpu.numa));
        hint::generate(nodes, request, &places(&self.layout.all()), &places(&self.free()), &places(reusable))
    }

    /// Takes as many CPUs as it can inside `mask`, and the rest from anywhere. It never enforces a topology policy.
    pub fn allocate(&mut self, request: usize, mask: Option<Mask>, reusable: &CpuSet) -> Result<CpuSet, Refusal> {
        if self.full_cores_only {
            self.check_whole_cores(request)?;
        }
        let candidates = self.free().union(reusable);
        let hinted =
            self.layout.cpus_where(|cpu| mask.is_some_and(|mask| mask.contains(cpu.numa))).intersection(&candidates);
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

    fn take(&self, from: &CpuSet, count: usize) -> Result<CpuSet, Refusal> {
        take(&self.layout, from, count, self.version.is(Fact::TakesCpusByNumaNode)).ok_or_else(|| {
            let figures = format!(": requested={count}, available={}", from.len());
            Refusal::Unexpected(format!(
                "not enough cpus available to satisfy request{}",
                if self.version.is(Fact::LackOfCpusHasFigures) { &figures } else { "" }
            ))
        })
    }

    fn check_whole_cores(&self, request: usize) -> Result<(), Refusal> {
        let all = self.layout.all();
        let threads = all.len() / self.layout.units(&all, |cpu| cpu.core).len();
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
