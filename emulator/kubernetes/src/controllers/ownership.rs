//! How a workload finds its children, and hears of their changes.
//!
//! A child belongs to the workload that its controller reference names. A workload adopts an orphan
//! that its selector matches, and releases a child that no longer matches. Changes of children are
//! gathered for a moment, so that one sync takes in many.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/controller_ref_manager.go`.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use super::{Controller, gather};
use crate::machinery::labels::Labels;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Index, Informer, Key, Object};

/// A kind that controls the objects that its selector matches.
pub(super) trait Workload: Object {
    fn selects(&self, labels: &Labels) -> bool;
}

/// Finds the objects that have no controller, by their namespace.
fn orphans<C: Object>(children: &Informer<C>) -> Index<C> {
    children.index("orphans", |child| {
        meta::controller(child.meta())
            .is_none()
            .then(|| child.namespace_str().to_owned())
            .into_iter()
            .collect()
    })
}

impl Controller {
    /// Queues each `W` when it changes, when one of its children does, or when there is an orphan
    /// for it to adopt.
    pub(super) fn follow_with_children<W: Workload, C: Object>(&self) {
        let workloads = self.context.informer::<W>();
        let queue = self.queue.clone();
        let children = self.context.informer::<C>();
        let siblings = children.by_controller();
        let kind = W::kind(&());
        let own_queue = queue.clone();
        let own_children = siblings.clone();
        workloads.on_change(move |old, new| {
            let Some(workload) = new else { return };
            // Its own status write would otherwise start the next sync at once, for as long as its
            // pods keep changing.
            if old.is_some_and(|old| old.meta().generation == workload.meta().generation) {
                own_queue.add_after(
                    workload.key(),
                    gather(own_children.count(workload.uid_str())),
                );
            } else {
                own_queue.add(workload.key());
            }
        });
        children.on_change(move |old, new| {
            for child in old.into_iter().chain(new) {
                if let Some(owner) =
                    meta::controller(child.meta()).filter(|owner| owner.kind == kind)
                {
                    queue.add_after(
                        Key::new(child.namespace_str(), &owner.name),
                        gather(siblings.count(&owner.uid)),
                    );
                }
            }
            let Some(orphan) = new.filter(|child| meta::controller(child.meta()).is_none()) else {
                return;
            };
            let was_such_an_orphan = old.is_some_and(|old| {
                meta::controller(old.meta()).is_none() && old.label_map() == orphan.label_map()
            });
            if was_such_an_orphan {
                return;
            }
            for workload in workloads.in_namespace(orphan.namespace_str()) {
                if workload.selects(orphan.label_map()) {
                    queue.add(workload.key());
                }
            }
        });
    }

    /// The children of `workload`, after it has adopted the orphans that it selects and released
    /// what it does not.
    pub(super) async fn claim<W: Workload, C: Object>(
        &self,
        workload: &W,
    ) -> ApiResult<Vec<Arc<C>>> {
        let children = self.cache::<C>().await;
        let owned = || children.by_controller().get(workload.uid_str());
        let selected = |child: &C| workload.selects(child.label_map());
        let mut changing = orphans(&children).get(workload.namespace_str());
        changing.retain(|orphan| selected(orphan) && !orphan.is_deleting());
        let mut kept = owned();
        changing.extend(kept.extract_if(.., |child| !selected(child)));
        if changing.is_empty() || workload.is_deleting() {
            return Ok(kept);
        }
        // The cache may not know yet that the workload is being deleted, and that the garbage
        // collector has just orphaned these.
        let live = self.api.get::<W>(&workload.key()).await?;
        if live.is_some_and(|live| live.uid_str() == workload.uid_str() && !live.is_deleting()) {
            for child in &changing {
                self.adopt_or_release(workload, &**child).await?;
            }
        }
        kept = owned();
        kept.retain(|child| selected(child));
        Ok(kept)
    }

    /// Makes `workload` the controller of `child` if it selects that, and otherwise takes its
    /// reference off.
    async fn adopt_or_release<W: Workload, C: Object>(&self, workload: &W, child: &C) -> ApiResult {
        let reference = meta::controller_reference(workload);
        let others = child
            .meta()
            .owner_references
            .iter()
            .flatten()
            .filter(|owner| owner.uid != reference.uid);
        let mut owners: Vec<&OwnerReference> = others.collect();
        if workload.selects(child.label_map()) {
            tracing::debug!(
                kind = %reference.kind,
                workload = %workload.key(),
                child = child.name_str(),
                "adopting an orphan that the selector matches"
            );
            owners.push(&reference);
        } else {
            tracing::debug!(
                kind = %reference.kind,
                workload = %workload.key(),
                child = child.name_str(),
                "releasing a child that the selector no longer matches"
            );
        }
        let patch = json!({"metadata": {
            "resourceVersion": child.meta().resource_version,
            "ownerReferences": owners
        }});
        self.api.patch::<C>(&child.key(), &patch).await.map(drop)
    }
}
