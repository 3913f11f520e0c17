//! Amounts of resources, and what a pod asks for as a whole. Limit ranges and quotas both go by
//! that sum.
//!
//! Upstream: `k8s.io/component-helpers/resource/helpers.go`.

use std::collections::BTreeMap;

use kubestage_sim::Quantity;
use serde_json::Value;

use crate::helpers::quantity;
use crate::json::Json;

/// Amounts by the name of their resource.
#[derive(Clone, Default)]
pub(super) struct Amounts(pub(super) BTreeMap<String, Quantity>);

impl Amounts {
    pub(super) fn read(list: &Value) -> Self {
        Self(
            list.entries("")
                .map(|(name, amount)| (name.clone(), quantity(amount)))
                .collect(),
        )
    }

    pub(super) fn get(&self, name: &str) -> Option<Quantity> {
        self.0.get(name).copied()
    }

    pub(super) fn set(&mut self, name: impl Into<String>, amount: Quantity) {
        self.0.insert(name.into(), amount);
    }

    pub(super) fn add(&mut self, other: &Self) {
        for (name, amount) in &other.0 {
            *self.0.entry(name.clone()).or_default() += *amount;
        }
    }

    /// Takes the larger of each amount.
    pub(super) fn raise_to(&mut self, other: &Self) {
        for (name, amount) in &other.0 {
            if self.get(name).is_none_or(|own| own < *amount) {
                self.set(name, *amount);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Requests,
    Limits,
}

impl Side {
    /// This side of the `resources` of a container, a container's status, a pod's spec or a claim's
    /// spec.
    pub(super) fn of(self, holder: &Value) -> Amounts {
        Amounts::read(holder.at(match self {
            Self::Requests => "resources.requests",
            Self::Limits => "resources.limits",
        }))
    }
}

/// The most that a pod needs at any one time, given what each container needs. Overhead is not
/// included.
///
/// Init containers run one after another, each beside the sidecars that started before it. What the
/// pod's spec says for the whole pod wins over its containers.
pub(super) fn pod_total(pod: &Value, side: Side, needs: impl Fn(&Value) -> Amounts) -> Amounts {
    let mut running = Amounts::default();
    let mut start_up = Amounts::default();
    for container in pod.list("spec.initContainers") {
        if container["restartPolicy"] == "Always" {
            running.add(&needs(container));
        } else {
            let mut moment = side.of(container);
            moment.add(&running);
            start_up.raise_to(&moment);
        }
    }
    let mut total = Amounts::default();
    for container in pod.list("spec.containers") {
        total.add(&needs(container));
    }
    total.add(&running);
    total.raise_to(&start_up);
    total.0.extend(side.of(&pod["spec"]).0);
    total
}
