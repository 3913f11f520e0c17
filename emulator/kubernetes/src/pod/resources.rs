//! What a pod asks for, and its QoS class.
//!
//! [`Resources`] turns quantities into whole numbers that can be added and compared. A pod needs
//! the most that its containers need at any one time: init containers run one by one, beside the
//! sidecars that have started before them.
//!
//! Upstream: `k8s.io/component-helpers/resource/helpers.go`,
//! `k8s.io/kubernetes/pkg/apis/core/v1/helper/qos/qos.go`.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;
use kubestage_sim::Quantity;

use super::ContainerType;

pub type ResourceList = BTreeMap<String, Text>;

/// Amounts by resource: thousandths for CPU, and whole units for the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    /// Every other resource, with no zeroes.
    pub others: BTreeMap<String, i64>,
}

/// A resource that a node has too little of.
#[derive(Debug, PartialEq, Eq)]
pub struct Shortage<'a> {
    pub name: &'a str,
    pub requested: i64,
    pub used: i64,
    pub capacity: i64,
}

impl Resources {
    pub fn of(list: Option<&ResourceList>) -> Self {
        let mut resources = Self::default();
        resources.overlay(list);
        resources
    }

    /// A container's requests. A limit stands in for a missing request.
    pub fn requested(container: &Container) -> Self {
        let mut requests = Self::limits(container);
        requests.overlay(
            container
                .resources
                .as_ref()
                .and_then(|resources| resources.requests.as_ref()),
        );
        requests
    }

    pub fn limits(container: &Container) -> Self {
        Self::of(
            container
                .resources
                .as_ref()
                .and_then(|resources| resources.limits.as_ref()),
        )
    }

    /// The most that the containers need at any one time, given what `each` needs.
    pub fn peak(spec: &PodSpec, each: impl Fn(&Container) -> Self) -> Self {
        let mut lasting = Self::default();
        let mut peak = Self::default();
        for (container_type, container) in super::containers(spec) {
            let mut needs = each(container);
            needs.combine(&lasting, i64::saturating_add);
            peak.combine(&needs, i64::max);
            if container_type != ContainerType::Init {
                lasting = needs;
            }
        }
        peak
    }

    /// What a node sets aside for the pod.
    pub fn of_pod(spec: &PodSpec) -> Self {
        let mut total = Self::peak(spec, Self::requested);
        total.overlay(
            spec.resources
                .as_ref()
                .and_then(|resources| resources.requests.as_ref()),
        );
        total.add(&Self::of(spec.overhead.as_ref()));
        total
    }

    pub fn get(&self, name: &str) -> i64 {
        match name {
            "cpu" => self.cpu,
            "memory" => self.memory,
            _ => self.others.get(name).copied().unwrap_or_default(),
        }
    }

    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            "cpu" => self.cpu = amount,
            "memory" => self.memory = amount,
            _ if amount == 0 => drop(self.others.remove(name)),
            _ => drop(self.others.insert(name.to_owned(), amount)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let others = self
            .others
            .iter()
            .map(|(name, amount)| (name.as_str(), *amount));
        [("cpu", self.cpu), ("memory", self.memory)]
            .into_iter()
            .chain(others)
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }

    /// The resources of this request that do not fit beside `used`. One that is not asked for
    /// always fits.
    pub fn shortages<'a>(
        &'a self,
        used: &'a Self,
        allocatable: &'a Self,
    ) -> impl Iterator<Item = Shortage<'a>> {
        let asked = self.iter().filter(|(_, requested)| *requested > 0);
        asked
            .map(|(name, requested)| Shortage {
                name,
                requested,
                used: used.get(name),
                capacity: allocatable.get(name),
            })
            .filter(|shortage| shortage.requested > shortage.capacity.saturating_sub(shortage.used))
    }

    /// Sets each resource that `list` names. A text that is no quantity counts as zero. The API
    /// server refuses those, so only a file on a node or a dump can have one.
    fn overlay(&mut self, list: Option<&ResourceList>) {
        for (name, text) in list.into_iter().flatten() {
            let quantity = text.0.parse::<Quantity>().unwrap_or(Quantity::ZERO);
            self.set(
                name,
                if name == "cpu" {
                    quantity.milli_value()
                } else {
                    quantity.value()
                },
            );
        }
    }

    fn combine(&mut self, other: &Self, operation: fn(i64, i64) -> i64) {
        for (name, amount) in other.iter() {
            self.set(name, operation(self.get(name), amount));
        }
    }
}

/// The resources that are set on the pod itself, unless they name none.
pub fn pod_level(spec: &PodSpec) -> Option<&ResourceRequirements> {
    let names_any =
        |list: &Option<ResourceList>| list.as_ref().is_some_and(|list| !list.is_empty());
    spec.resources
        .as_ref()
        .filter(|resources| names_any(&resources.requests) || names_any(&resources.limits))
}

/// The weight of a control group that asks for this many thousandths of a CPU, within the kernel's
/// bounds.
pub fn cpu_shares(request: i64) -> i64 {
    (request.saturating_mul(1024) / 1000).clamp(2, 262_144)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Qos {
    Guaranteed,
    Burstable,
    BestEffort,
}

impl Qos {
    /// Only CPU and memory count. Resources set on the pod itself take the place of its
    /// containers'.
    pub fn of(spec: &PodSpec) -> Self {
        let all: Vec<Option<&ResourceRequirements>> = match pod_level(spec) {
            Some(resources) => vec![Some(resources)],
            None => super::containers(spec)
                .map(|(_, container)| container.resources.as_ref())
                .collect(),
        };
        let mut asks_for_any = false;
        let mut requests_equal_limits = true;
        for resources in all {
            let limits = Resources::of(resources.and_then(|resources| resources.limits.as_ref()));
            let mut requests = limits.clone();
            requests.overlay(resources.and_then(|resources| resources.requests.as_ref()));
            for (request, limit) in [(requests.cpu, limits.cpu), (requests.memory, limits.memory)] {
                asks_for_any |= request > 0 || limit > 0;
                requests_equal_limits &= limit > 0 && request == limit;
            }
        }
        if !asks_for_any {
            Self::BestEffort
        } else if requests_equal_limits {
            Self::Guaranteed
        } else {
            Self::Burstable
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Guaranteed => "Guaranteed",
            Self::Burstable => "Burstable",
            Self::BestEffort => "BestEffort",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cpu_and_memory_of_every_container_decide_the_class() {
        let exact = "{name: a, resources: {limits: {cpu: '1', memory: 1Gi}}}";
        for (spec, expected) in [
            (format!("containers: [{exact}]"), Qos::Guaranteed),
            (
                format!("{{containers: [{exact}], initContainers: [{{name: i}}]}}"),
                Qos::Burstable,
            ),
            (
                "containers: [{name: a, resources: {limits: {cpu: '1'}}}]".into(),
                Qos::Burstable,
            ),
            (
                "containers: [{name: a, resources: {limits: {a.io/b: '1'}, requests: {cpu: '0'}}}]"
                    .into(),
                Qos::BestEffort,
            ),
        ] {
            assert_eq!(
                Qos::of(&serde_saphyr::from_str(&spec).unwrap()),
                expected,
                "{spec}"
            );
        }
    }
}
