//! Says why nodes and pods are not up, for the message of an install that is stuck.
//!
//! It looks where an administrator would: at a machine's power and journal, a Node's `Ready`
//! condition, and a pod's container statuses and last log line. It names only the first few nodes
//! and pods, and counts the rest.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};

use crate::Power;
use crate::context::Context;
use crate::host::Machine;
use crate::machinery::meta::Meta;
use crate::pod::{NodeExt, PodExt};

/// The unit that fetches a machine's first config, and logs why it could not.
pub const FIRST_BOOT_UNIT: &str = "ignition";
/// How many nodes, and how many pods, are named. The rest usually have the same trouble.
const NAMED: usize = 3;

/// `summary`, followed by its `causes`.
pub fn explain(summary: &str, causes: &[String]) -> String {
    if causes.is_empty() {
        summary.to_owned()
    } else {
        format!("{summary}: {}", causes.join("; "))
    }
}

/// What is wrong with the pods, and with those `machines` that should have joined the cluster by
/// now.
pub fn of_nodes_and_pods<'a>(
    context: &Context,
    machines: impl IntoIterator<Item = &'a Arc<Machine>>,
) -> Vec<String> {
    // An installer's own view may be behind.
    let context = &context.shared_view();
    let mut troubles = first_few(
        "nodes",
        machines
            .into_iter()
            .filter_map(|machine| of_machine(context, machine)),
    );
    troubles.extend(first_few(
        "pods",
        context
            .informer::<Pod>()
            .list()
            .iter()
            .filter_map(|pod| of_pod(context, pod)),
    ));
    troubles
}

fn first_few(what: &str, mut troubles: impl Iterator<Item = String>) -> Vec<String> {
    let mut few: Vec<String> = troubles.by_ref().take(NAMED).collect();
    let more = troubles.count();
    if more > 0 {
        few.push(format!("and {more} more of the {what}"));
    }
    few
}

fn of_machine(context: &Context, machine: &Machine) -> Option<String> {
    let node = context.informer::<Node>().named(&machine.name);
    let ready = node.as_ref().and_then(|node| node.condition("Ready"));
    if ready.is_some_and(|ready| ready.status == "True") {
        return None;
    }
    let why = match machine.power() {
        Power::Off if machine.boots() == 0 => machine
            .last_logged(FIRST_BOOT_UNIT)
            .unwrap_or_else(|| "it has not been served a config".to_owned()),
        Power::Off => "it is switched off".to_owned(),
        Power::Booting => "it is booting".to_owned(),
        _ if !machine.is_connected() => "it is cut off from the network".to_owned(),
        // A kubelet that does not report to the API has usually logged why.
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
    let mut containers = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten();
    let container = containers.find(|container| !container.ready)?;
    let state = container.state.as_ref()?;
    let mut words = vec![format!(
        "container {} of pod {} is not ready",
        container.name,
        pod.key()
    )];
    words.extend(
        state
            .waiting
            .iter()
            .flat_map(|waiting| [&waiting.reason, &waiting.message])
            .flatten()
            .cloned(),
    );
    let log = context
        .machines
        .log(pod.namespace_str(), pod.name_str(), &container.name, false)
        .unwrap_or_default();
    words.extend(
        log.last()
            .map(|line| format!("it last logged {:?}", line.text)),
    );
    Some(words.join(": "))
}
