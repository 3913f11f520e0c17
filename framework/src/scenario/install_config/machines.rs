//! The machines of an install config: how many of each role, of which architecture, and under which
//! names.
//!
//! The install config gives the counts and the architectures, and an agent config the names. If the
//! scenario has `nodes` of its own, for their hardware, their counts must agree.

use kubestage_cluster::{NodeGroup, Role};

use super::{
    Given,
    spec::{AgentConfig, InstallConfig, MachinePool},
};
use crate::input::{Diagnostic, Node};

/// The cluster's groups of machines. `own` are the scenario's groups, which count only if its
/// `cluster` has `nodes` or `topology`.
pub(super) fn describe(
    install: &Given<InstallConfig>,
    agent: Option<&Given<AgentConfig>>,
    own: &[NodeGroup],
    cluster: &Node,
) -> Result<Vec<NodeGroup>, Diagnostic> {
    let pools = install.config.pools();
    let mut groups: Vec<NodeGroup> = pools
        .iter()
        .filter(|(_, pool)| pool.replicas > 0)
        .map(group_of)
        .collect();
    let replicas = install.node.near("controlPlane").near("replicas");
    if count(&groups, Role::Master) == 0 {
        return Err(replicas.error("the control plane needs at least one machine"));
    }
    NodeGroup::validate_all(&groups).map_err(|error| replicas.error(error))?;
    if let Some(written) = cluster.get("nodes").or(cluster.get("topology")) {
        groups = reconcile(own, &groups, written)?;
    }
    match agent {
        Some(agent) => name(groups, agent),
        None => Ok(groups),
    }
}

fn group_of((role, pool): &(Role, MachinePool)) -> NodeGroup {
    let mut group = NodeGroup::new(*role, pool.replicas);
    group.hardware.architecture = pool.architecture;
    group
}

fn count(groups: &[NodeGroup], role: Role) -> u64 {
    groups
        .iter()
        .filter(|group| group.role == role)
        .map(|group| u64::from(group.size()))
        .sum()
}

/// The scenario's groups, with the architecture of the `described` ones where they name none.
fn reconcile(
    own: &[NodeGroup],
    described: &[NodeGroup],
    written: &Node,
) -> Result<Vec<NodeGroup>, Diagnostic> {
    for role in [Role::Master, Role::Worker] {
        let here = count(own, role);
        let there = count(described, role);
        let role = role.name();
        if here != there {
            return Err(written.error(format!(
                "the number of {role}s is {here} here, and {there} in the install config"
            )));
        }
    }
    let mut groups = own.to_vec();
    for (index, group) in groups.iter_mut().enumerate() {
        let hardware = written
            .items()
            .get(index)
            .and_then(|group| group.get("hardware"));
        let names_none = hardware.is_none_or(|hardware| hardware.get("architecture").is_none());
        if let Some(pool) = described
            .iter()
            .find(|pool| pool.role == group.role)
            .filter(|_| names_none)
        {
            group.hardware.architecture = pool.hardware.architecture;
        }
    }
    Ok(groups)
}

/// Gives the hosts' names, in order, to the machines that have none.
fn name(groups: Vec<NodeGroup>, agent: &Given<AgentConfig>) -> Result<Vec<NodeGroup>, Diagnostic> {
    let written = agent.node.near("hosts");
    let mut hosts: Vec<_> = agent.config.hosts.iter().zip(written.items()).collect();
    // Hosts that name their role choose first.
    hosts.sort_by_key(|(host, _)| host.role.is_none());
    let mut vacancies = [Role::Master, Role::Worker].map(|role| (role, count(&groups, role)));
    let mut names: Vec<(Role, String)> = Vec::new();
    for (host, node) in hosts {
        let fits =
            |(role, left): &&mut (Role, u64)| *left > 0 && host.role.is_none_or(|its| its == *role);
        let (role, left) = vacancies.iter_mut().find(fits).ok_or_else(|| {
            node.near("role")
                .error("the install config has no replica left for this host")
        })?;
        *left -= 1;
        names.extend(host.hostname.clone().map(|name| (*role, name)));
    }
    names.retain(|(_, name)| !groups.iter().any(|group| group.names.contains(name)));

    let mut named = Vec::new();
    for mut group in groups {
        let room = if group.names.is_empty() {
            group.count as usize
        } else {
            0
        };
        let taken = names
            .extract_if(.., |(role, _)| *role == group.role)
            .take(room);
        let mut with_names = group.clone();
        with_names.names = taken.map(|(_, name)| name).collect();
        if !with_names.names.is_empty() {
            with_names.count = with_names.size();
            group.count -= with_names.count;
            with_names
                .validate()
                .map_err(|error| written.error(error))?;
            named.push(with_names);
        }
        if group.size() > 0 {
            named.push(group);
        }
    }
    NodeGroup::validate_all(&named).map_err(|error| written.error(error))?;
    Ok(named)
}
