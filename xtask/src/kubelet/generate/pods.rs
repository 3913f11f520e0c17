//! Draws pods that are large for their machine, so that they compete for it.
//!
//! Each pod gets a quality-of-service class, which decides what its containers ask for. Most are
//! Guaranteed, as only those get CPUs and memory of their own. Some have init containers, sidecars,
//! devices or hugepages.

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::Dice;
use crate::kubelet::case::{Hardware, MEMORY_GIB};
use crate::kubelet::runtime::{BRIEF, STUBBORN};

/// The image of containers that run until they are stopped.
pub const LASTING: &str = "example.com/lasting:1";

pub fn pod_of(name: &str, mut spec: Value) -> Pod {
    spec["automountServiceAccountToken"] = false.into();
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec}))
        .expect("the spec is a pod's")
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Guaranteed,
    Burstable,
    BestEffort,
    /// With resources on the pod itself.
    PodLevel,
}

/// Makes the pods of one case.
pub(super) struct PodGenerator<'a> {
    hardware: &'a Hardware,
    /// Each pod adds its number in mebibytes to its containers' memory, so that no two ask for the
    /// same.
    number: u64,
    has_best_effort: bool,
}

impl<'a> PodGenerator<'a> {
    pub fn new(hardware: &'a Hardware) -> Self {
        Self {
            hardware,
            number: 0,
            has_best_effort: false,
        }
    }

    pub fn draw(&mut self, dice: &mut Dice, name: &str, is_critical: bool) -> Pod {
        self.number += 1;
        let class = match dice.0.u32(..100) {
            ..6 if !self.has_best_effort => Class::BestEffort,
            ..28 => Class::Burstable,
            28..38 => Class::PodLevel,
            _ => Class::Guaranteed,
        };
        self.has_best_effort |= class == Class::BestEffort;
        let mut init_containers = Vec::new();
        for index in 0..dice.pick(&[0, 0, 0, 1, 1, 2]) {
            let mut container = self.container(dice, &format!("i{index}"), class);
            if dice.chance(35) {
                container["restartPolicy"] = "Always".into();
            } else {
                container["image"] = BRIEF.into();
            }
            init_containers.push(container);
        }
        let apps: Vec<_> = (0..dice.pick(&[1, 1, 2]))
            .map(|index| self.container(dice, &format!("c{index}"), class))
            .collect();
        let mut spec = json!({"containers": apps, "initContainers": init_containers});
        if class == Class::PodLevel {
            let limits =
                json!({"cpu": dice.pick(&["2", "2500m"]), "memory": self.mebibytes(8 << 10)});
            let requests = json!({"cpu": "1", "memory": self.mebibytes(5 << 10)});
            spec["resources"] = json!({
                "requests": if dice.chance(50) { requests } else { limits.clone() },
                "limits": limits
            });
        }
        if is_critical {
            spec["priorityClassName"] = dice
                .pick(&["system-node-critical", "system-cluster-critical"])
                .into();
        }
        pod_of(name, spec)
    }

    fn container(&self, dice: &mut Dice, name: &str, class: Class) -> Value {
        let resources = match class {
            Class::BestEffort => json!({}),
            Class::PodLevel if dice.chance(50) => json!({}),
            Class::PodLevel => json!({"requests": {"cpu": "200m", "memory": "1Gi"}}),
            Class::Guaranteed => json!({"limits": self.limits(dice)}),
            Class::Burstable => {
                let requests = json!({"cpu": self.cpus(dice), "memory": self.memory(dice)});
                if dice.chance(40) {
                    json!({"requests": requests, "limits": {"cpu": self.hardware.cpus.to_string()}})
                } else {
                    json!({"requests": requests})
                }
            }
        };
        let image = if self.number.is_multiple_of(2) {
            STUBBORN
        } else {
            LASTING
        };
        json!({"name": name, "image": image, "resources": resources})
    }

    fn limits(&self, dice: &mut Dice) -> Value {
        let mut limits = json!({"cpu": self.cpus(dice), "memory": self.memory(dice)});
        if !self.hardware.devices.is_empty() && dice.chance(35) {
            limits[dice.pick(&self.hardware.devices).name] = dice.pick(&["1", "1", "2"]).into();
        }
        if let Some(pages) = self.hardware.hugepages
            && dice.chance(35)
        {
            limits[format!("hugepages-{}", pages.size)] = dice.pick(&["1Gi", "2Gi", "3Gi"]).into();
        }
        limits
    }

    fn cpus(&self, dice: &mut Dice) -> String {
        let in_a_node = self.hardware.cpus / self.hardware.numa_nodes;
        match dice.0.u32(..100) {
            ..20 => dice.pick(&["250m", "1500m"]).to_owned(),
            20..32 => (in_a_node + dice.0.u32(..4))
                .min(self.hardware.cpus - 2)
                .to_string(),
            _ => dice.pick(&[1, 1, 2, 2, 2, 3, 4]).to_string(),
        }
    }

    fn memory(&self, dice: &mut Dice) -> String {
        let in_a_node = MEMORY_GIB / u64::from(self.hardware.numa_nodes.max(2));
        let gibibytes = dice.pick(&[
            1,
            1,
            2,
            4,
            in_a_node / 4,
            in_a_node / 4,
            in_a_node / 2,
            in_a_node * 3 / 4,
            in_a_node + 4,
        ]);
        self.mebibytes(gibibytes << 10)
    }

    fn mebibytes(&self, amount: u64) -> String {
        format!("{}Mi", amount + self.number)
    }
}
