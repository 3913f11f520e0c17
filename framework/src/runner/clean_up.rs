//! Deletes what the steps created, newest first. An object that will not go fails the run.

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode};
use serde_json::json;

use super::{Result, Runner, explain, writes::Write};
use crate::{
    check::{Resource, brief},
    journal::{Entry, Position, Verb},
    outcome::{Cause, Failure, Sighting},
    scenario::DEFAULT_WITHIN,
};

/// An object that a step brought into being.
pub(super) struct Created {
    pub(super) resource: Arc<Resource>,
    pub(super) entry: Arc<Entry>,
}

impl Runner<'_> {
    pub(crate) async fn clean_up(&mut self) -> Result {
        let created = std::mem::take(&mut self.created);
        // Copies go together, as they came.
        for batch in created.chunk_by(|a, b| a.resource.id == b.resource.id).rev() {
            let deletions = batch.iter().map(|created| self.request_deletion(created));
            futures::future::try_join_all(deletions).await?;
            let deadline = self.world.clock.elapsed() + DEFAULT_WITHIN.duration();
            for Created { entry, .. } in batch {
                self.await_deletion(entry, deadline).await.map_err(|stuck| {
                    let mut failure = Failure::new(Cause::CleanUp, format!("the clean-up is stuck on {}", stuck.text));
                    (failure.expected, failure.last_seen) =
                        (Some(format!("gone within {DEFAULT_WITHIN}")), vec![stuck]);
                    failure
                })?;
            }
        }
        Ok(())
    }

    async fn request_deletion(&self, Created { resource, entry }: &Created) -> Result {
        // No grace, as a pod's node may be down for good. The UID spares a later object of the same name.
        let body = json!({
            "apiVersion": "v1", "kind": "DeleteOptions", "gracePeriodSeconds": 0, "propagationPolicy": "Background",
            "preconditions": {"uid": entry.value()["metadata"]["uid"]},
        });
        let (title, path) = (entry.title(), resource.path(&resource.versions[0], &entry.namespace, &entry.name));
        let write = Write {
            resource: resource.clone(),
            title,
            method: Method::DELETE,
            path,
            content_type: "application/json",
            body,
        };
        let answer = self.send(&write).await?;
        if answer.status.is_success() || [StatusCode::NOT_FOUND, StatusCode::CONFLICT].contains(&answer.status) {
            return Ok(());
        }
        Err(Failure::new(
            Cause::CleanUp,
            format!("the clean-up could not delete {}: {}", write.title, answer.refusal()),
        ))
    }

    /// Waits for the deletion that follows `seen`. The error says what holds the object.
    pub(super) async fn await_deletion(
        &self,
        seen: &Arc<Entry>,
        deadline: Duration,
    ) -> std::result::Result<Position, Sighting> {
        let (journal, key) = (&self.world.journal, seen.key());
        let deletion = |entry: &Entry| entry.verb == Verb::Delete && entry.index >= seen.index;
        let gone = journal.wait_for_object(&seen.resource, &key, deletion, deadline).await;
        gone.map(|gone| Position::after(&gone)).ok_or_else(|| {
            let last = journal.get(&seen.resource, &key).unwrap_or_else(|| seen.clone());
            explain::sighting(&last, &obstacle(&last))
        })
    }
}

fn obstacle(entry: &Entry) -> String {
    let object = entry.value();
    // A namespace says in its conditions whose finalizers it waits for.
    let remaining = crate::conditions::holding(&object, "NamespaceFinalizersRemaining");
    match (object["metadata"].get("finalizers"), remaining) {
        (Some(finalizers), _) => format!("it waits for the finalizers {}", brief(finalizers)),
        (_, Some(condition)) => condition["message"].as_str().unwrap_or_default().to_owned(),
        _ => "it is still being deleted".to_owned(),
    }
}
