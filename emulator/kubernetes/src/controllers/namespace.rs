//! Gives each namespace its default service account, and empties the namespaces that are being deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::core::v1::{Namespace, NamespaceCondition, ServiceAccount};
use parking_lot::Mutex;
use serde::Deserialize;

use super::Controller;
use super::catalog::{Catalog, Kind};
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, ErrorExt, Header, Key, Queue, Resource, Sink};

/// Time for every API server to learn that nothing more may be created in the namespace.
const SETTLE_SECONDS: i64 = 5;
const FINALIZER: &str = "kubernetes";

pub(super) fn start(context: &Context, catalog: &Catalog) {
    let accounts = Controller::new(context, "service-account-controller");
    accounts.follow::<Namespace>();
    let queue = accounts.queue.clone();
    accounts.context.informer::<ServiceAccount>().on_change(move |old, new| {
        if let Some(deleted) = old.filter(|old| new.is_none() && old.name_str() == "default") {
            queue.add(Key::cluster(deleted.namespace_str()));
        }
    });
    accounts.run(|controller, key| ensure_account(controller, key).boxed());

    let controller = Controller::new(context, "namespace-controller");
    controller.follow::<Namespace>();
    let sweeper = Arc::new(Sweeper { catalog: catalog.clone(), watched: Mutex::default() });
    controller.run(move |controller, key| {
        let sweeper = sweeper.clone();
        async move { sweeper.sync(controller, key).await }.boxed()
    });
}

async fn ensure_account(controller: &Controller, key: Key) -> ApiResult {
    let active = controller.cache::<Namespace>().await.get(&key).is_some_and(|namespace| !namespace.is_deleting());
    if active && controller.cache::<ServiceAccount>().await.get(&Key::new(key.name(), "default")).is_none() {
        let account = ServiceAccount { metadata: meta::named(key.name(), "default"), ..ServiceAccount::default() };
        controller.api.ensure(&account).await?;
    }
    Ok(())
}

struct Sweeper {
    catalog: Catalog,
    /// The kinds that have held a namespace up, and whose deletions are therefore followed.
    watched: Mutex<BTreeSet<Resource>>,
}

/// Queues the namespace of each deleted object, or every terminating one after a gap in the watch.
struct Departures {
    queue: Queue<Key>,
    context: Context,
}

impl Sink for Departures {
    fn replace(&self, _: &[Header<'_>]) {
        self.context.informer::<Namespace>().list().iter().for_each(|namespace| self.queue.add(namespace.key()));
    }

    fn apply(&self, _: &Header<'_>) {}

    fn delete(&self, object: &Header<'_>) {
        self.queue.add_after(Key::cluster(object.metadata.namespace), Duration::from_secs(2));
    }
}

impl Sweeper {
    async fn sync(&self, controller: &Controller, key: Key) -> ApiResult {
        let Some(namespace) = controller.cache::<Namespace>().await.get(&key) else { return Ok(()) };
        let finalizers = namespace.spec.as_ref().and_then(|spec| spec.finalizers.as_deref()).unwrap_or_default();
        let Some(since) =
            namespace.metadata.deletion_timestamp.as_ref().filter(|_| finalizers.iter().any(|held| held == FINALIZER))
        else {
            return Ok(());
        };
        let mut kinds = self.catalog.kinds();
        let early = meta::remaining(controller.now(), since.0, SETTLE_SECONDS);
        if let Some(wait) = early.or(kinds.is_empty().then_some(Duration::from_secs(1))) {
            controller.queue.add_after(key, wait);
            return Ok(());
        }
        kinds.retain(|kind| kind.namespaced);
        let left = futures::future::try_join_all(kinds.iter().map(|kind| empty(controller, kind, key.name()))).await?;

        let mut content = Vec::new();
        let mut held = BTreeMap::<_, usize>::new();
        for (kind, objects) in kinds.iter().zip(left).filter(|(_, objects)| !objects.is_empty()) {
            content.push(format!(
                "{}.{} has {} resource instances",
                kind.resource.plural,
                kind.resource.group,
                objects.len()
            ));
            objects.into_iter().flatten().for_each(|finalizer| *held.entry(finalizer).or_default() += 1);
            if self.watched.lock().insert(kind.resource.clone()) {
                let departures = Departures { queue: controller.queue.clone(), context: controller.context.clone() };
                controller.context.informers().feed(kind.resource.clone()).attach(Arc::new(departures));
            }
        }
        content.sort();
        let held: Vec<_> =
            held.iter().map(|(finalizer, count)| format!("{finalizer} in {count} resource instances")).collect();
        let mut updated = Namespace::clone(&namespace);
        updated.status.get_or_insert_default().conditions = Some(conditions(controller, &namespace, &content, &held));
        if updated != *namespace {
            updated = controller.api.update_status(&updated).await?.parse()?;
        }
        if content.is_empty() {
            updated
                .spec
                .iter_mut()
                .flat_map(|spec| &mut spec.finalizers)
                .for_each(|all| all.retain(|held| held != FINALIZER));
            controller.api.unsynced().update_subresource(&updated, "finalize").await?;
        }
        Ok(())
    }
}

/// Deletes what `namespace` has of one kind, and gives the finalizers of each object that remains.
async fn empty(controller: &Controller, kind: &Kind, namespace: &str) -> ApiResult<Vec<Vec<String>>> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<kube::core::PartialObjectMeta>>,
    }
    let list = async || match controller.api.read(kind.resource.collection(namespace)).await {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        answer => answer?.parse::<List>().map(|list| list.items.unwrap_or_default()),
    };
    let mut objects = list().await?;
    if objects.iter().any(|object| object.metadata.deletion_timestamp.is_none()) {
        controller.api.delete_collection(&kind.resource, namespace).await?;
        objects = list().await?;
    }
    Ok(objects.into_iter().map(|object| object.metadata.finalizers.unwrap_or_default()).collect())
}

fn conditions(
    controller: &Controller,
    namespace: &Namespace,
    content: &[String],
    held: &[String],
) -> Vec<NamespaceCondition> {
    let content = (!content.is_empty())
        .then(|| ("SomeResourcesRemain", format!("Some resources are remaining: {}", content.join(", "))));
    let held = (!held.is_empty()).then(|| {
        ("SomeFinalizersRemain", format!("Some content in the namespace has finalizers remaining: {}", held.join(", ")))
    });
    let all = [
        ("NamespaceDeletionDiscoveryFailure", None, "ResourcesDiscovered", "All resources successfully discovered"),
        (
            "NamespaceDeletionGroupVersionParsingFailure",
            None,
            "ParsedGroupVersions",
            "All legacy kube types successfully parsed",
        ),
        (
            "NamespaceDeletionContentFailure",
            None,
            "ContentDeleted",
            "All content successfully deleted, may be waiting on finalization",
        ),
        ("NamespaceContentRemaining", content, "ContentRemoved", "All content successfully removed"),
        ("NamespaceFinalizersRemaining", held, "ContentHasNoFinalizers", "All content-preserving finalizers finished"),
    ];
    let earlier = namespace.status.as_ref().and_then(|status| status.conditions.as_deref()).unwrap_or_default();
    let conditions = all.map(|(kind, trouble, reason, message)| {
        let status = if trouble.is_some() { "True" } else { "False" };
        let (reason, message) = trouble.unwrap_or_else(|| (reason, message.to_owned()));
        let unchanged = earlier.iter().find(|old| old.type_ == kind && old.status == status);
        NamespaceCondition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: Some(reason.to_owned()),
            message: Some(message),
            last_transition_time: unchanged
                .map_or(Some(meta::time(controller.now())), |old| old.last_transition_time.clone()),
        }
    });
    conditions.into()
}
