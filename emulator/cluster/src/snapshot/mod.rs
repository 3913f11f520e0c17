//! A real cluster's objects as the state that an emulated one starts from.
//!
//! [`Snapshot::new`] finds the platform and the release, and lets Kubernetes' and then OpenShift's
//! `restore` module fill in what the dump lacks. The result is a whole set of objects for the API
//! server's store, and all that the fakes need to go on from there. Nothing in it changes
//! afterwards, so many clusters can start from one.

mod kinds;
mod release;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kubestage_kubernetes::restore::{self, Objects, Processors, Remarks, Restored};
use serde_json::Value;

use crate::{NodeGroup, Release, ReleaseError, Role, distribution, openshift};

/// The starting state of a cluster.
#[derive(Debug)]
pub struct Snapshot {
    release: Release,
    taken_at: Option<Timestamp>,
    objects: Objects,
    remarks: Remarks,
    pub(crate) kubernetes: Arc<Restored>,
    /// Absent on plain Kubernetes.
    pub(crate) openshift: Option<Arc<openshift::Origin>>,
}

impl Snapshot {
    /// Completes a dump's `objects`. `processors` has each machine's CPU layout, by the name of its
    /// node. `built_in` has the group and the name of each of the API server's own kinds.
    pub fn new(
        objects: Vec<Value>,
        processors: &BTreeMap<String, Processors>,
        built_in: &[(&str, &str)],
    ) -> Result<Self, ReleaseError> {
        let mut remarks = Remarks::default();
        let mut objects = Objects::new(objects, &mut remarks);
        let taken_at = objects.newest_time();
        restore::tidy(&mut objects, &mut remarks);
        let is_openshift = release::is_openshift(&objects);
        if is_openshift {
            openshift::restore::tidy(&mut objects, &mut remarks);
        }
        let release = release::find(&objects, is_openshift, &mut remarks)?;
        add_nodes(&mut objects, &release, &mut remarks);

        let now = taken_at.unwrap_or_default();
        let origin = is_openshift
            .then(|| openshift::restore::complete(&mut objects, &release, now, &mut remarks));
        let origin = origin.transpose()?;
        kinds::define_all(&mut objects, built_in, &mut remarks);
        let mut kubernetes = restore::complete(&mut objects, processors, now, &mut remarks);
        if is_openshift {
            openshift::restore::adjust(&mut objects, &mut kubernetes, &release, &mut remarks);
        }
        Ok(Self {
            release,
            taken_at,
            objects,
            remarks,
            kubernetes: Arc::new(kubernetes),
            openshift: origin.map(Arc::new),
        })
    }

    /// The release that it runs. In the middle of an update, that is the one of its Machine Config
    /// Operator.
    pub fn release(&self) -> &Release {
        &self.release
    }

    /// A group for each machine.
    pub fn nodes(&self) -> &[NodeGroup] {
        &self.kubernetes.groups
    }

    /// About when the dump was made, if its objects have times.
    pub fn taken_at(&self) -> Option<Timestamp> {
        self.taken_at
    }

    /// The CRDs.
    pub fn definitions(&self) -> impl Iterator<Item = &Value> {
        self.objects
            .by_kind()
            .filter(|(kind, _)| kinds::is_definition(kind))
            .flat_map(|(_, all)| all.values())
    }

    /// All that goes into the store, with the CRDs first.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        let others = self
            .objects
            .by_kind()
            .filter(|(kind, _)| !kinds::is_definition(kind));
        self.definitions()
            .chain(others.flat_map(|(_, all)| all.values()))
    }

    /// What had to be chosen, as the dump does not say.
    pub fn assumptions(&self) -> &[String] {
        &self.remarks.assumptions
    }

    /// Where the dump's contents were not taken over, or disagree with the fakes.
    pub fn warnings(&self) -> &[String] {
        &self.remarks.warnings
    }
}

/// Adds the nodes that pods name. OpenShift's operators also need masters, and any cluster a
/// worker.
fn add_nodes(objects: &mut Objects, release: &Release, remarks: &mut Remarks) {
    let distribution = distribution::of(release);
    restore::add_missing_nodes(objects, &*distribution, remarks);
    let roles: Vec<Role> = objects
        .list::<Node>()
        .iter()
        .map(restore::role_of)
        .collect();
    let lacks_masters =
        !roles.contains(&Role::Master) && (release.is_openshift() || roles.is_empty());
    let mut added = Vec::new();
    for (role, is_lacking) in [
        (Role::Master, lacks_masters),
        (Role::Worker, roles.is_empty()),
    ] {
        if !is_lacking {
            continue;
        }
        for number in 0..3 {
            let name = format!("assumed-{}-{number}", role.name());
            objects.add(restore::assumed_node(&name, role, &*distribution));
            added.push(name);
        }
    }
    remarks.assume(
        "the dump has no nodes of their role, so these are made up",
        added,
    );
}
