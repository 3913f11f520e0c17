//! Says why an install is stuck.
//!
//! A real installer reports only what it was waiting for, and leaves the user to find the cause.
//! This module lists the likely causes from the bottom up: pools, nodes, the platform's pods, and
//! last the operators, whose trouble is usually an effect of the rest.

use std::sync::Arc;

pub(in crate::openshift) use kubestage_kubernetes::diagnosis::explain;
use kubestage_kubernetes::diagnosis::of_nodes_and_pods;
use kubestage_kubernetes::host::Machine;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_openshift::config::ClusterOperator;
use kubestage_openshift::machineconfig::MachineConfigPool;
use kubestage_openshift::{Condition, Conditions};

use crate::openshift::Context;

/// All that is wrong with the cluster, and with those `machines` that should have joined it by now.
pub(in crate::openshift) fn troubles<'a>(
    context: &Context,
    machines: impl IntoIterator<Item = &'a Arc<Machine>>,
) -> Vec<String> {
    // The installer's own view may be behind, and has never held most of these kinds.
    let context = &context.shared_view();
    let pools = context.informer::<MachineConfigPool>().list();
    let mut troubles: Vec<String> = pools.iter().flat_map(|pool| of_pool(pool)).collect();
    troubles.extend(of_nodes_and_pods(context, machines));
    troubles.extend(
        context
            .informer::<ClusterOperator>()
            .list()
            .iter()
            .filter_map(|operator| of_operator(operator)),
    );
    troubles
}

fn of_pool(pool: &MachineConfigPool) -> Vec<String> {
    let Some(status) = &pool.status else {
        return Vec::new();
    };
    let conditions = ["RenderDegraded", "NodeDegraded"]
        .into_iter()
        .filter_map(|kind| status.conditions.find_true(kind));
    conditions
        .map(|condition| {
            format!(
                "pool {} is degraded: {}",
                pool.name_str(),
                condition.message
            )
        })
        .collect()
}

fn of_operator(operator: &ClusterOperator) -> Option<String> {
    let name = operator.name_str();
    let conditions = operator.status.as_ref().map(|status| &status.conditions);
    let Some(conditions) = conditions.filter(|conditions| conditions.find("Available").is_some())
    else {
        return Some(format!(
            "operator {name} has not reported whether it is available"
        ));
    };
    let (state, kind) = if conditions.is_true("Degraded") {
        ("degraded", "Degraded")
    } else if !conditions.is_true("Available") {
        ("not available", "Available")
    } else {
        return None;
    };
    let Condition {
        reason, message, ..
    } = conditions.find(kind)?;
    let words = [&format!("operator {name} is {state}"), reason, message].map(String::clone);
    Some(
        words
            .into_iter()
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(": "),
    )
}
