//! Lets one step apply a whole folder, whose objects need namespaces and kinds that others of its
//! objects bring.
//!
//! With `oc apply`, people run the command until it goes through. A step instead sends first what
//! is still missing, and waits for what the cluster makes of it.

use std::time::Duration;

use super::{Runner, definitions};
use crate::{
    input::Manifest,
    journal::{Entry, GroupResource, Verb},
};

pub(super) const PROJECTS: &str = "project.openshift.io";
const OLM: &str = "operators.coreos.com";
/// Longer than the explorer's faults hold up the fakes that a step waits for.
const PATIENCE: Duration = Duration::from_secs(5 * 60);

fn namespaces() -> GroupResource {
    GroupResource::new("", "namespaces")
}

impl Runner<'_> {
    /// The objects in the order to send them in. That is as they are written, except that the new
    /// namespaces, new CRDs and Subscriptions of files come first.
    pub(super) fn in_order<'m>(&self, objects: &'m [Manifest]) -> Vec<&'m Manifest> {
        let rank = |manifest: &&Manifest| {
            let key = (String::new(), manifest.field("/metadata/name").to_owned());
            let is_new = |resource| self.world.journal.get(&resource, &key).is_none();
            match (manifest.group(), manifest.kind()) {
                ("", "Namespace") | (PROJECTS, _) if is_new(namespaces()) => 0,
                (_, "CustomResourceDefinition") if is_new(definitions()) => 1,
                (OLM, "Subscription") => 2,
                _ => 3,
            }
        };
        let mut ordered: Vec<&Manifest> = objects.iter().collect();
        // An inline object stands where its author wants it, so nothing moves past one.
        ordered
            .split_mut(|manifest| manifest.file.is_none())
            .for_each(|files| files.sort_by_key(rank));
        ordered
    }

    /// Waits for the kind of `manifest`, which a Subscription may have just asked for.
    pub(super) async fn await_operators_kind(&mut self, manifest: &Manifest) {
        let world = self.world;
        if world
            .journal
            .next(Some(&GroupResource::new(OLM, "subscriptions")), 0)
            .is_none()
        {
            return;
        }
        let deadline = world.clock.elapsed() + PATIENCE;
        let resource = loop {
            if let Ok(resource) = self.catalog().of_manifest(manifest) {
                break resource;
            }
            if world
                .journal
                .wait(Some(&definitions()), self.catalogued, deadline)
                .await
                .is_none()
            {
                return;
            }
        };
        if resource.is_custom() {
            let is_established =
                |entry: &Entry| crate::object::conditions::is_true(&entry.value(), "Established");
            let key = (String::new(), resource.id.to_string());
            world
                .journal
                .wait_for_object(&definitions(), &key, is_established, deadline)
                .await;
        }
    }

    /// Waits for the namespace of a Project that has just been written.
    pub(super) async fn await_namespace(&self, name: &str) {
        let journal = &self.world.journal;
        let key = (String::new(), name.to_owned());
        if journal.get(&namespaces(), &key).is_none() {
            let start = journal.end();
            let is_new = |entry: &Entry| entry.verb == Verb::Create && entry.index >= start.index;
            journal
                .wait_for_object(&namespaces(), &key, is_new, start.time + PATIENCE)
                .await;
        }
    }
}
