//! How a workload finds its children: by controller reference, adopting and releasing as its selector says.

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

fn orphans<C: Object>(children: &Informer<C>) -> Index<C> {
    children.index("orphans", |child| {
        meta::controller(child.meta()).is_none().then(|| child.namespace_str().to_owned()).into_iter().collect()
    })
}

impl Controller {
    /// Queues each `W` when it changes, when one of its children does, or when there is an orphan for it to adopt.
    pub(super) fn follow_family<W: Workload, C: Object>(&self) {
        let workloads = self.context.informer::<W>();
        let queue = self.queue.clone();
        let children = self.context.informer::<C>();
        let siblings = children.by_controller();
        let kind = W::kind(&());
        let own_queue = queue.clone();
        let family = siblings.clone();
        workloads.on_change(move |old, new| {
            let Some(workload) = new else { return };
            // Its own status write would otherwise start the next sync at once, for as long as its pods keep changing.
            if old.is_some_and(|old| old.meta().generation == workload.meta().generation) {
                own_queue.add_after(workload.key(), gather(family.count(workload.uid_str())));
            } else {
                own_queue.add(workload.key());
            }
        });
        children.on_change(move |old, new| {
            for child in old.into_iter().chain(new) {
                if let Some(owner) = meta::controller(child.meta()).filter(|owner| owner.kind == kind) {
                    queue.add_after(Key::new(child.namespace_str(), &owner.name), gather(siblings.count(&owner.uid)));
                }
            }
            let Some(orphan) = new.filter(|child| meta::controller(child.meta()).is_none()) else { return };
            if old.is_none_or(|old| old.label_map() != orphan.label_map() || meta::controller(old.meta()).is_some()) {
                let takes = |workload: &Arc<W>| workload.selects(orphan.label_map());
                workloads
                    .in_namespace(orphan.namespace_str())
                    .into_iter()
                    .filter(takes)
                    .for_each(|workload| queue.add(workload.key()));
            }
        });
    }

    /// The children of `workload`, after it has adopted the orphans that it selects and released what it does not.
    pub(super) async fn claim<W: Workload, C: Object>(&self, workload: &W) -> ApiResult<Vec<Arc<C>>> {
        let children = self.cache::<C>().await;
        let owned = || children.by_controller().get(workload.uid_str());
        let selected = |child: &C| workload.selects(child.label_map());
        let mut changing = orphans(&children).get(workload.namespace_str());
        changing.retain(|orphan| selected(orphan) && !orphan.is_deleting());
        let mut family = owned();
        changing.extend(family.extract_if(.., |child| !selected(child)));
        // The cache may not know yet that the workload is being deleted, and has just orphaned these.
        if !changing.is_empty() && !workload.is_deleting() {
            let live = self.api.get::<W>(&workload.key()).await?;
            let reference = meta::controller_reference(workload);
            for child in changing
                .iter()
                .filter(|_| live.as_ref().is_some_and(|live| live.uid_str() == reference.uid && !live.is_deleting()))
            {
                let others = child.meta().owner_references.iter().flatten().filter(|owner| owner.uid != reference.uid);
                let owners: Vec<&OwnerReference> = others.chain(selected(child).then_some(&reference)).collect();
                let patch =
                    json!({"metadata": {"resourceVersion": child.meta().resource_version, "ownerReferences": owners}});
                self.api.patch::<C>(&child.key(), &patch).await?;
            }
            family = owned();
            family.retain(|child| selected(child));
        }
        Ok(family)
    }
}
