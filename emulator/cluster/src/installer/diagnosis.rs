//! Says why an install is stuck.
//!
//! A real installer reports only what it was waiting for, and leaves the cause to be dug out of the cluster. This does
//! that digging, from the bottom up: pools, nodes, the platform's pods, and last the operators, whose trouble is usually
//! only an effect of the others'.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use kubestage_openshift::config::ClusterOperator;
use kubestage_openshift::machineconfig::MachineConfigPool;
use kubestage_openshift::{Condition, Conditions};

use crate::Power;
use crate::context::Context;
use crate::host::Machine;
use crate::machinery::meta::Meta;
use crate::pod::{NodeExt, PodExt};

/// How many nodes, and how many pods, are named. The rest usually have the same trouble.
const NAMED: usize = 3;

/// `summary`, followed by its `causes`.
pub(super) fn explain(summary: &str, causes: &[String]) -> String {
    if causes.is_empty() { summary.to_owned() } else { format!("{summary}: {}", causes.join("; ")) }
}

/// All that is wrong with the cluster, and with those `machines` that should have joined it by now.
pub(super) fn troubles<'a>(context: &Context, machines: impl IntoIterator<Item = &'a Arc<Machine>>) -> Vec<String> {
    // The installer's own view may be behind, and has never held most of these kinds.
    let context = &context.shared_view();
    let pools = context.informer::<MachineConfigPool>().list();
    let mut troubles: Vec<String> = pools.iter().flat_map(|pool| of_pool(pool)).collect();
    troubles.extend(first_few("nodes", machines.into_iter().filter_map(|machine| of_machine(context, machine))));
    troubles.extend(first_few("pods", context.informer::<Pod>().list().iter().filter_map(|pod| of_pod(context, pod))));
    troubles.extend(context.informer::<ClusterOperator>().list().iter().filter_map(|operator| of_operator(operator)));
    troubles
}

fn first_few(what: &str, mut troubles: impl Iterator<Item = String>) -> Vec<String> {
    let mut few: Vec<String> = troubles.by_ref().take(NAMED).collect();
    let more = troubles.count();
    few.extend((more > 0).then(|| format!("and {more} more of the {what}")));
    few
}

fn of_pool(pool: &MachineConfigPool) -> Vec<String> {
    let Some(status) = &pool.status else { return Vec::new() };
    let raised = ["RenderDegraded", "NodeDegraded"].into_iter().filter(|kind| status.conditions.is_true(kind));
    let conditions = raised.filter_map(|kind| status.conditions.find(kind));
    conditions.map(|condition| format!("pool {} is degraded: {}", pool.name_str(), condition.message)).collect()
}

fn of_machine(context: &Context, machine: &Machine) -> Option<String> {
    let node = context.informer::<Node>().named(&machine.name);
    let ready = node.as_ref().and_then(|node| node.condition("Ready"));
    if ready.is_some_and(|ready| ready.status == "True") {
        return None;
    }
    let why = match machine.power() {
        Power::Off if machine.boots() == 0 => {
            machine.last_logged("ignition").unwrap_or_else(|| "it has not been served a config".to_owned())
        }
        Power::Off => "it is switched off".to_owned(),
        Power::Booting => "it is booting".to_owned(),
        _ if !machine.is_connected() => "it is cut off from the network".to_owned(),
        // A kubelet that says nothing to the API says why in the journal.
        _ => match ready.filter(|ready| ready.status == "False") {
            Some(ready) => ready.message.clone().unwrap_or_default(),
            None => machine.last_logged("kubelet").unwrap_or_default(),
        },
    };
    Some(format!("node {} is not ready: {why}", machine.name))
}

fn of_pod(context: &Context, pod: &Pod) -> Option<String> {
    if pod.is_ready() || !pod.is_active() {
        return None;
    }
    if pod.node_name().is_none() {
        let why = pod.condition("PodScheduled")?.message.as_deref()?;
        return Some(format!("pod {} is not scheduled: {why}", pod.key()));
    }
    let status = pod.status.as_ref()?;
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let container = containers.find(|container| !container.ready)?;
    let state = container.state.as_ref()?;
    let mut words = vec![format!("container {} of pod {} is not ready", container.name, pod.key())];
    words.extend(state.waiting.iter().flat_map(|waiting| [&waiting.reason, &waiting.message]).flatten().cloned());
    let log = context.machines.log(pod.namespace_str(), pod.name_str(), &container.name, false).unwrap_or_default();
    words.extend(log.last().map(|line| format!("it last logged {:?}", line.text)));
    Some(words.join(": "))
}

fn of_operator(operator: &ClusterOperator) -> Option<String> {
    let name = operator.name_str();
    let conditions = operator.status.as_ref().map(|status| &status.conditions);
    let Some(conditions) = conditions.filter(|conditions| conditions.find("Available").is_some()) else {
        return Some(format!("operator {name} has not reported whether it is available"));
    };
    let (state, kind) = if conditions.is_true("Degraded") {
        ("degraded", "Degraded")
    } else if !conditions.is_true("Available") {
        ("not available", "Available")
    } else {
        return None;
    };
    let Condition { reason, message, .. } = conditions.find(kind)?;
    let words = [&format!("operator {name} is {state}"), reason, message].map(String::clone);
    Some(words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(": "))
}
