//! Draws a case from a seed.
//!
//! This file draws the machine and the steps, and leaves the rest to `settings` and `pods`. In a
//! few places the real kubelet decides by the order of a Go map, and so has no one answer to
//! compare with. The cases stay clear of those: no two pods ask for the same memory, a container
//! asks for one kind of device, and a resource has devices on several NUMA nodes only where the
//! topology manager always picks a single node.

mod pods;
mod settings;

use fastrand::Rng;

pub use self::pods::{LASTING, pod_of};
pub use self::settings::base as base_settings;
use super::case::{Case, Devices, Hardware, Hugepages, MINOR, Step};

/// A source of choices.
struct Dice(Rng);

impl Dice {
    fn chance(&mut self, percent: u32) -> bool {
        self.0.u32(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }
}

pub fn case(seed: u64) -> Case {
    // Neighbouring seeds would otherwise start with similar numbers.
    let dice = &mut Dice(Rng::with_seed(Rng::with_seed(seed).u64(..)));
    let policy = dice.pick(&[
        "none",
        "best-effort",
        "best-effort",
        "restricted",
        "single-numa-node",
        "single-numa-node",
    ]);
    // Every tenth seed has a mistake, and the next such seed has the next mistake.
    let has_a_mistake = seed.is_multiple_of(10);
    let on_openshift = has_a_mistake || dice.chance(25);
    let mut hardware = hardware(dice, policy == "single-numa-node");
    if on_openshift {
        let sizes = [
            Hugepages {
                size: "1Gi",
                on_each_node: 4,
            },
            Hugepages {
                size: "2Mi",
                on_each_node: 1024,
            },
        ];
        hardware.hugepages = Some(dice.pick(&sizes));
    }
    let mut settings = settings::draw(dice, &hardware, policy, on_openshift);
    if has_a_mistake {
        settings::spoil(seed / 10, &mut settings);
    }
    let steps = steps(dice, &hardware, on_openshift);
    Case {
        name: format!("seed-{seed}"),
        minor: MINOR,
        on_openshift,
        hardware,
        settings,
        steps,
    }
}

fn hardware(dice: &mut Dice, hints_name_one_node: bool) -> Hardware {
    let (sockets, numa_nodes) = dice.pick(&[
        (1, 1),
        (2, 1),
        (1, 2),
        (2, 2),
        (2, 2),
        (4, 2),
        (2, 4),
        (2, 4),
        (4, 4),
    ]);
    let threads_per_core = dice.pick(&[1, 2, 2]);
    let units: u32 = sockets.max(numa_nodes);
    let cores = units * dice.0.u32(2..=4).max(4 / units);
    let mut devices = Vec::new();
    if dice.chance(40) {
        let node = dice.0.u32(..numa_nodes);
        devices.push(Devices {
            name: "example.com/nic",
            count: dice.0.u32(1..=4),
            numa_node: Some(node),
        });
        if hints_name_one_node && numa_nodes > 1 {
            devices.push(Devices {
                name: "example.com/nic",
                count: dice.0.u32(1..=3),
                numa_node: Some((node + 1) % numa_nodes),
            });
        }
        if dice.chance(40) {
            let numa_node = dice.chance(60).then(|| dice.0.u32(..numa_nodes));
            devices.push(Devices {
                name: "example.com/gpu",
                count: dice.0.u32(1..=2),
                numa_node,
            });
        }
    }
    Hardware {
        cpus: cores * threads_per_core,
        sockets,
        numa_nodes,
        threads_per_core,
        devices,
        hugepages: None,
    }
}

fn steps(dice: &mut Dice, hardware: &Hardware, on_openshift: bool) -> Vec<Step> {
    // A critical pod preempts others, and on OpenShift it might pick the platform's pods, which the
    // real kubelet lacks.
    let has_critical_pods = !on_openshift && dice.chance(35);
    let mut generator = pods::PodGenerator::new(hardware);
    let mut steps = Vec::new();
    let mut present = Vec::new();
    let count = dice.0.usize(5..=8);
    let reboot_after = dice.chance(30).then(|| count - 2);
    for index in 0..count {
        if index > 1 && dice.chance(25) {
            steps.push(Step::Delete(
                present.swap_remove(dice.0.usize(..present.len())),
            ));
        }
        let name = format!("p{index}");
        let is_critical = has_critical_pods && index > 2 && dice.chance(60);
        steps.push(Step::Create(vec![generator.draw(dice, &name, is_critical)]));
        present.push(name);
        if reboot_after == Some(index) {
            steps.push(Step::Reboot);
        }
    }
    steps
}
