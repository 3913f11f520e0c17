//! Compiles a scenario's `cluster`, and checks that the rest of the scenario fits it.
//!
//! The cluster is a dump, or else a release and machines. The checks refuse what only OpenShift
//! could do on plain Kubernetes, and follow the machines through each `join` and `leave`.

use std::collections::BTreeSet;
use std::sync::Arc;

use kubestage_cluster::{NodeGroup, Quirk, Release, SpecError};

use super::{Action, ComponentUse, Scenario, spec::ClusterSpec};
use crate::input::{Diagnostic, Node, dump::Dump, is_deferred};

/// Loads the dump of `from`. Its path starts at the scenario's file, as those of manifests do.
pub(super) fn dump(spec: &ClusterSpec, cluster: &Node) -> Result<Option<Arc<Dump>>, Diagnostic> {
    let Some(from) = &spec.from else {
        return Ok(None);
    };
    let own_keys = ["release", "kubernetes", "topology", "nodes", "day0"];
    if let Some(key) = own_keys.into_iter().find(|key| cluster.get(key).is_some()) {
        return Err(cluster.key_error(
            key,
            format!("`{key}` cannot stand beside `from`: the dump is the whole cluster"),
        ));
    }
    let place = &cluster.near("from").place;
    let path = place.source.path.parent().unwrap_or("".as_ref()).join(from);
    Dump::load(&path)
        .map(Some)
        .map_err(|mistake| mistake.at(place))
}

pub(super) fn release(
    spec: &ClusterSpec,
    cluster: &Node,
    dump: Option<&Dump>,
) -> Result<Release, Diagnostic> {
    let mut release = match (&spec.release, &spec.kubernetes) {
        (Some(_), Some(_)) => {
            return Err(cluster.key_error(
                "kubernetes",
                "`kubernetes` stands in place of `release`; give one of the two",
            ));
        }
        (None, Some(version)) => {
            Release::plain(version).map_err(|error| cluster.near("kubernetes").error(error))?
        }
        (Some(version), None) => version.parse().map_err(|error| {
            let error = cluster.near("release").error(error);
            match Release::plain(version) {
                Ok(_) => error.help(format!(
                    "for plain Kubernetes, write `kubernetes: \"{version}\"`"
                )),
                Err(_) => error,
            }
        })?,
        (None, None) => dump
            .map(|dump| dump.snapshot.release().clone())
            .unwrap_or_default(),
    };
    let quirks = cluster.near("quirks");
    for (name, on) in &spec.quirks {
        let known = Quirk::ALL.iter().map(|quirk| quirk.name());
        let quirk: Quirk = name
            .parse()
            .map_err(|error| quirks.key_error(name, error).suggest(name, known))?;
        if *on && quirk.needs_openshift() && !release.is_openshift() {
            return Err(quirks.key_error(
                name,
                format!("`{name}` is a quirk of OpenShift, not of plain Kubernetes"),
            ));
        }
        release = release.with(quirk, *on);
    }
    Ok(release)
}

pub(super) fn nodes(
    spec: ClusterSpec,
    cluster: &Node,
    release: &Release,
    dump: Option<&Dump>,
) -> Result<Vec<NodeGroup>, Diagnostic> {
    if let Some(dump) = dump {
        return Ok(dump.snapshot.nodes().to_vec());
    }
    let Some(groups) = spec.nodes else {
        return Ok(spec.topology.unwrap_or_default().groups());
    };
    if spec.topology.is_some() {
        return Err(cluster.key_error(
            "nodes",
            "`nodes` stands in place of `topology`; give one of the two",
        ));
    }
    let list = cluster.near("nodes");
    for (group, node) in groups.iter().zip(list.items()) {
        check_group(group, node, release)?;
    }
    NodeGroup::validate_all(&groups).map_err(|error| list.error(error))?;
    Ok(groups)
}

fn check_group(group: &NodeGroup, node: &Node, release: &Release) -> Result<(), Diagnostic> {
    let at_its_key = |error: SpecError| {
        node.near("hardware")
            .get(error.field)
            .unwrap_or(node.near(error.field))
            .error(error)
    };
    release
        .can_run(group)
        .and_then(|()| group.validate())
        .map_err(at_its_key)
}

impl Scenario {
    /// Refuses on plain Kubernetes what only OpenShift would act on.
    pub(super) fn check_platform(&self) -> Result<(), Diagnostic> {
        if self.release.is_openshift() {
            return Ok(());
        }
        if let Some(step) = self
            .steps
            .iter()
            .find(|step| matches!(step.action, Action::Upgrade { .. }))
        {
            return Err(step.node.error("only OpenShift can be upgraded"));
        }
        if let Some(used) = self
            .components
            .iter()
            .find(|used| used.version_releases().next().is_some())
        {
            return Err(used.node().key_error(
                "versions",
                "only an upgrade of OpenShift brings another version",
            ));
        }
        match self
            .components
            .iter()
            .find(|used| used.node().get("render").is_some())
        {
            Some(used) => Err(used
                .node()
                .key_error("render", "only OpenShift's installer runs a `render`")),
            None => Ok(()),
        }
    }

    /// The release that it starts on, and each that a step asks for by name.
    pub(crate) fn releases(&self) -> impl Iterator<Item = Release> {
        let later = self.steps.iter().filter_map(|step| match &step.action {
            Action::Upgrade { to, .. } => to.parse().ok(),
            _ => None,
        });
        std::iter::once(self.release.clone()).chain(later)
    }

    /// Follows the machines through the steps, so that none joins twice, and none leaves that is
    /// not there.
    pub(super) fn check_machines(&self) -> Result<(), Diagnostic> {
        let mut groups = self.nodes.clone();
        let mut total: u64 = groups.iter().map(|group| u64::from(group.size())).sum();
        for step in &self.steps {
            if let Action::Join(group) = &step.action {
                total += u64::from(group.size());
                NodeGroup::validate_total(total)
                    .map_err(|error| step.node.near("join").error(error))?;
            }
        }
        let mut present: BTreeSet<String> = NodeGroup::names(&groups).into_iter().collect();
        for step in &self.steps {
            // A name that a saved object gives is known only to the run.
            if matches!(step.action, Action::Join(_) | Action::Leave(_))
                && is_deferred(&step.node.to_text())
            {
                return Ok(());
            }
            match &step.action {
                Action::Join(group) => {
                    let node = step.node.near("join");
                    if self.release.is_openshift() && self.nodes.is_empty() {
                        return Err(node.error(
                            "an OpenShift cluster without machines has no config to give a new one",
                        ));
                    }
                    check_group(group, node, &self.release)?;
                    groups.push(NodeGroup::clone(group));
                    for name in NodeGroup::names(&groups)
                        .into_iter()
                        .rev()
                        .take(group.size() as usize)
                    {
                        if present.contains(&name) {
                            return Err(
                                node.error(format!("there is already a node called `{name}`"))
                            );
                        }
                        present.insert(name);
                    }
                }
                Action::Leave(name) => {
                    if !present.contains(name) {
                        let error = step
                            .node
                            .near("leave")
                            .error(format!("the cluster has no node `{name}` by this step"));
                        return Err(error.suggest(name, present.iter().map(String::as_str)));
                    }
                    present.remove(name);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether it has pods that run beside a cluster without nodes.
    pub(crate) fn runs_pods_without_nodes(&self) -> bool {
        let has_programs = self
            .components
            .iter()
            .any(|used| matches!(used, ComponentUse::Installed { .. }))
            || self
                .images
                .values()
                .any(|image| image.behaviour.is_executable());
        has_programs && self.nodes.is_empty() && !self.release.is_openshift()
    }

    /// Every node that the cluster has at some time.
    pub(crate) fn node_names(&self) -> Vec<String> {
        let joining = self.steps.iter().filter_map(|step| match &step.action {
            Action::Join(group) => Some(&**group),
            _ => None,
        });
        NodeGroup::names(
            &self
                .nodes
                .iter()
                .chain(joining)
                .cloned()
                .collect::<Vec<_>>(),
        )
    }

    /// The nodes that it has from start to end.
    pub(crate) fn lasting_node_names(&self) -> Vec<String> {
        let leaves = |name: &String| {
            self.steps
                .iter()
                .any(|step| matches!(&step.action, Action::Leave(its) if its == name))
        };
        NodeGroup::names(&self.nodes)
            .into_iter()
            .filter(|name| !leaves(name))
            .collect()
    }
}
