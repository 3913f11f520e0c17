//! Deletes what the steps created, newest first. An object that will not go fails the run.
//!
//! That finds a finalizer which its operator never removes. But a scenario may rightly end with a
//! node that is down, where the operator cannot run and pods cannot end. An object that stays then
//! only gets a note.

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode};
use serde_json::json;

use super::{Result, Runner, explain, requests::Write};
use crate::{
    check::ServedKind,
    journal::{Entry, GroupResource, Position, Verb},
    object::brief,
    outcome::{Cause, Failure, Sighting},
    scenario::DEFAULT_WITHIN,
};

/// An object that a step brought into being.
pub(super) struct Created {
    pub(super) resource: Arc<ServedKind>,
    pub(super) entry: Arc<Entry>,
}

impl Runner<'_> {
    pub(crate) async fn clean_up(&mut self) -> Result {
        if !self.scenario.cleans_up {
            return Ok(());
        }
        let created = std::mem::take(&mut self.created);
        let had_nodes_down = !self.nodes_down().is_empty();
        let mut deleted = self.delete_all(&created).await;
        if had_nodes_down
            && deleted
                .as_ref()
                .is_err_and(|failure| failure.cause == Cause::CleanUp)
        {
            // A node that a fault had taken away is on its way back, and its operators need time to
            // take over.
            self.world
                .clock
                .sleep(self.timing.scale(DEFAULT_WITHIN.into()))
                .await;
            deleted = self.delete_all(&created).await;
        }
        match (deleted, self.nodes_down().first()) {
            (Err(failure), Some(node))
                if failure.cause == Cause::CleanUp
                    && (had_nodes_down || !self.is_booting(node)) =>
            {
                self.notes.push(format!(
                    "{node} is down at the end, so it is no failure that {}",
                    failure.summary
                ));
                Ok(())
            }
            (deleted, _) => deleted,
        }
    }

    fn nodes_down(&self) -> Vec<String> {
        let nodes = self.world.journal.current(&GroupResource::new("", "nodes"));
        let down = nodes.filter(|node| {
            !crate::object::conditions::is_true(&node.value(), "Ready")
                || self.is_booting(&node.name)
        });
        down.map(|node| node.name.clone()).collect()
    }

    async fn delete_all(&self, created: &[Created]) -> Result {
        // Delete each batch concurrently, as it was created.
        for batch in created
            .chunk_by(|a, b| a.resource.id == b.resource.id)
            .rev()
        {
            let deletions = batch.iter().map(|created| self.request_deletion(created));
            futures::future::try_join_all(deletions).await?;
            let deadline = self.world.clock.elapsed() + DEFAULT_WITHIN.duration();
            for Created { entry, .. } in batch {
                self.await_deletion(entry, deadline)
                    .await
                    .map_err(|stuck| {
                        let mut failure = Failure::new(
                            Cause::CleanUp,
                            format!("the clean-up is stuck on {}", stuck.text),
                        );
                        failure.expected = Some(format!("gone within {DEFAULT_WITHIN}"));
                        failure.last_seen = vec![stuck];
                        failure
                    })?;
            }
        }
        Ok(())
    }

    async fn request_deletion(&self, Created { resource, entry }: &Created) -> Result {
        // There is no grace period, as a pod's node may be down for good. The UID spares a later
        // object of the same name.
        let body = json!({
            "apiVersion": "v1", "kind": "DeleteOptions", "gracePeriodSeconds": 0, "propagationPolicy": "Background",
            "preconditions": {"uid": entry.value()["metadata"]["uid"]},
        });
        let title = entry.title();
        let path = resource.path(&resource.versions[0], &entry.namespace, &entry.name);
        let write = Write {
            resource: resource.clone(),
            title,
            method: Method::DELETE,
            path,
            content_type: "application/json",
            body,
        };
        let answer = self.send(&write).await?;
        if answer.status.is_success()
            || [StatusCode::NOT_FOUND, StatusCode::CONFLICT].contains(&answer.status)
        {
            return Ok(());
        }
        Err(Failure::new(
            Cause::CleanUp,
            format!(
                "the clean-up could not delete {}: {}",
                write.title,
                answer.refusal()
            ),
        ))
    }

    /// Waits for the deletion that follows `seen`. The error says what holds the object.
    pub(super) async fn await_deletion(
        &self,
        seen: &Arc<Entry>,
        deadline: Duration,
    ) -> std::result::Result<Position, Sighting> {
        let journal = &self.world.journal;
        let key = seen.key();
        let deletion = |entry: &Entry| entry.verb == Verb::Delete && entry.index >= seen.index;
        let gone = journal
            .wait_for_object(&seen.resource, &key, deletion, deadline)
            .await;
        gone.map(|gone| Position::after(&gone)).ok_or_else(|| {
            let last = journal
                .get(&seen.resource, &key)
                .unwrap_or_else(|| seen.clone());
            explain::sighting(&last, &obstacle(&last))
        })
    }
}

fn obstacle(entry: &Entry) -> String {
    let object = entry.value();
    // A namespace says in its conditions whose finalizers it waits for.
    let remaining = crate::object::conditions::holding(&object, "NamespaceFinalizersRemaining");
    match (object["metadata"].get("finalizers"), remaining) {
        (Some(finalizers), _) => format!("it waits for the finalizers {}", brief(finalizers)),
        (_, Some(condition)) => condition["message"].as_str().unwrap_or_default().to_owned(),
        _ => "it is still being deleted".to_owned(),
    }
}
