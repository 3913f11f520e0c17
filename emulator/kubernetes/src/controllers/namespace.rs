//! Gives each namespace its default service account, and empties the namespaces that are being
//! deleted.
//!
//! Five seconds after a namespace's deletion, its objects of every kind are deleted. While any
//! remain, the namespace's conditions say which kinds and which finalizers hold it up. Once none
//! remains, the finalizer `kubernetes` comes off.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/serviceaccount/serviceaccounts_controller.go`,
//! `k8s.io/kubernetes/pkg/controller/namespace/namespace_controller.go`,
//! `k8s.io/kubernetes/pkg/controller/namespace/deletion/namespaced_resources_deleter.go`,
//! `status_condition_utils.go`.
//!
//! Differences: all kinds are deleted concurrently. The real controller deletes one kind after
//! another, and from 1.33 waits for the pods to go before it deletes anything else. This controller
//! also watches for the remaining objects to go, where the real one polls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, NamespaceCondition, ServiceAccount};
use parking_lot::Mutex;
use serde::Deserialize;

use super::Controller;
use super::discovery::{Discovery, Kind};
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, ErrorExt, Header, Key, Queue, Resource, Sink, conditions};

/// The wait before a namespace is emptied. It lets every API server learn that nothing more may be
/// created there.
const SETTLE_SECONDS: i64 = 5;
const FINALIZER: &str = "kubernetes";
const CONTENT_REMAINING: &str = "NamespaceContentRemaining";
const FINALIZERS_REMAINING: &str = "NamespaceFinalizersRemaining";

pub(super) fn start(context: &Context, discovery: &Discovery) {
    let accounts = Controller::new(context, "service-account-controller");
    accounts.follow::<Namespace>();
    let queue = accounts.queue.clone();
    accounts
        .context
        .informer::<ServiceAccount>()
        .on_delete(move |deleted| {
            if deleted.name_str() == "default" {
                queue.add(Key::cluster(deleted.namespace_str()));
            }
        });
    accounts.run(|controller, key| ensure_account(controller, key).boxed());

    let controller = Controller::new(context, "namespace-controller");
    controller.follow::<Namespace>();
    let deleter = Arc::new(NamespaceDeleter {
        discovery: discovery.clone(),
        watched: Mutex::default(),
    });
    controller.run(move |controller, key| {
        let deleter = deleter.clone();
        async move { deleter.sync(controller, key).await }.boxed()
    });
}

async fn ensure_account(controller: &Controller, key: Key) -> ApiResult {
    let active = controller
        .cache::<Namespace>()
        .await
        .get(&key)
        .is_some_and(|namespace| !namespace.is_deleting());
    if active
        && controller
            .cache::<ServiceAccount>()
            .await
            .get(&Key::new(key.name(), "default"))
            .is_none()
    {
        let account = ServiceAccount {
            metadata: meta::named(key.name(), "default"),
            ..ServiceAccount::default()
        };
        tracing::debug!(namespace = %key, "creating the default service account, which is missing");
        controller.api.ensure(&account).await?;
    }
    Ok(())
}

struct NamespaceDeleter {
    discovery: Discovery,
    /// The kinds that have held a namespace up, and whose deletions are therefore followed.
    watched: Mutex<BTreeSet<Resource>>,
}

/// Queues the namespace of each deleted object, or every namespace after a gap in the watch.
struct Deletions {
    queue: Queue<Key>,
    context: Context,
}

impl Sink for Deletions {
    fn replace(&self, _: &[Header<'_>]) {
        for namespace in self.context.informer::<Namespace>().list().iter() {
            self.queue.add(namespace.key());
        }
    }

    fn apply(&self, _: &Header<'_>) {}

    fn delete(&self, object: &Header<'_>) {
        self.queue.add_after(
            Key::cluster(object.metadata.namespace),
            Duration::from_secs(2),
        );
    }
}

impl NamespaceDeleter {
    async fn sync(&self, controller: &Controller, key: Key) -> ApiResult {
        let Some(namespace) = controller.cache::<Namespace>().await.get(&key) else {
            return Ok(());
        };
        let finalizers = namespace
            .spec
            .as_ref()
            .and_then(|spec| spec.finalizers.as_deref())
            .unwrap_or_default();
        let Some(since) = &namespace.metadata.deletion_timestamp else {
            return Ok(());
        };
        if !finalizers.iter().any(|held| held == FINALIZER) {
            return Ok(());
        }
        if let Some(wait) = meta::remaining(controller.now(), since.0, SETTLE_SECONDS) {
            controller.queue.add_after(key, wait);
            return Ok(());
        }
        let mut kinds = self.discovery.kinds();
        if kinds.is_empty() {
            // Discovery has not answered yet.
            controller.queue.add_after(key, Duration::from_secs(1));
            return Ok(());
        }
        kinds.retain(|kind| kind.namespaced);
        let left = futures::future::try_join_all(
            kinds.iter().map(|kind| empty(controller, kind, key.name())),
        )
        .await?;

        let mut remains = Remains::default();
        for (kind, objects) in kinds
            .iter()
            .zip(left)
            .filter(|(_, objects)| !objects.is_empty())
        {
            remains.add(&kind.resource, objects);
            self.follow_deletions(controller, &kind.resource);
        }
        remains.kinds.sort();
        let mut updated = Namespace::clone(&namespace);
        updated.status.get_or_insert_default().conditions =
            Some(remains.conditions(&namespace, controller.now()));
        if updated != *namespace {
            updated = controller.api.update_status(&updated).await?.parse()?;
        }
        if !remains.kinds.is_empty() {
            tracing::debug!(
                namespace = %key,
                remaining = ?remains.kinds,
                "the namespace waits for its objects to go"
            );
            return Ok(());
        }
        tracing::debug!(namespace = %key, "finalizing the namespace, as it is empty");
        if let Some(finalizers) = updated
            .spec
            .as_mut()
            .and_then(|spec| spec.finalizers.as_mut())
        {
            finalizers.retain(|held| held != FINALIZER);
        }
        controller
            .api
            .unsynced()
            .update_subresource(&updated, "finalize")
            .await
            .map(drop)
    }

    fn follow_deletions(&self, controller: &Controller, resource: &Resource) {
        let is_new = self.watched.lock().insert(resource.clone());
        if is_new {
            let deletions = Deletions {
                queue: controller.queue.clone(),
                context: controller.context.clone(),
            };
            controller
                .context
                .informers()
                .feed(resource.clone())
                .attach(Arc::new(deletions));
        }
    }
}

/// Deletes what `namespace` has of one kind, and gives the finalizers of each object that remains.
async fn empty(
    controller: &Controller,
    kind: &Kind,
    namespace: &str,
) -> ApiResult<Vec<Vec<String>>> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<kube::core::PartialObjectMeta>>,
    }
    let list = async || match controller
        .api
        .read(kind.resource.collection(namespace))
        .await
    {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        answer => answer?
            .parse::<List>()
            .map(|list| list.items.unwrap_or_default()),
    };
    let mut objects = list().await?;
    if objects
        .iter()
        .any(|object| object.metadata.deletion_timestamp.is_none())
    {
        controller
            .api
            .delete_collection(&kind.resource, namespace)
            .await?;
        objects = list().await?;
    }
    Ok(objects
        .into_iter()
        .map(|object| object.metadata.finalizers.unwrap_or_default())
        .collect())
}

/// What is left in a namespace after its objects have been deleted.
#[derive(Default)]
struct Remains {
    /// A phrase for each kind that still has objects.
    kinds: Vec<String>,
    /// How many objects have each finalizer.
    finalizers: BTreeMap<String, usize>,
}

impl Remains {
    /// Adds the objects of one kind, each given by its finalizers.
    fn add(&mut self, resource: &Resource, objects: Vec<Vec<String>>) {
        self.kinds.push(format!(
            "{}.{} has {} resource instances",
            resource.plural,
            resource.group,
            objects.len()
        ));
        for finalizer in objects.into_iter().flatten() {
            *self.finalizers.entry(finalizer).or_default() += 1;
        }
    }

    /// The five conditions of a namespace that is being deleted. The first three report failures
    /// that cannot happen here.
    fn conditions(&self, namespace: &Namespace, now: Timestamp) -> Vec<NamespaceCondition> {
        let condition = |kind: &str, status: &str, reason: &str, message: &str| {
            let unchanged = namespace
                .status
                .as_ref()
                .and_then(|old| conditions::with_status(&old.conditions, kind, status));
            NamespaceCondition {
                type_: kind.to_owned(),
                status: status.to_owned(),
                reason: Some(reason.to_owned()),
                message: Some(message.to_owned()),
                last_transition_time: unchanged.map_or(Some(meta::time(now)), |old| {
                    old.last_transition_time.clone()
                }),
            }
        };
        let content = if self.kinds.is_empty() {
            condition(
                CONTENT_REMAINING,
                "False",
                "ContentRemoved",
                "All content successfully removed",
            )
        } else {
            let message = format!("Some resources are remaining: {}", self.kinds.join(", "));
            condition(CONTENT_REMAINING, "True", "SomeResourcesRemain", &message)
        };
        let finalizers = if self.finalizers.is_empty() {
            condition(
                FINALIZERS_REMAINING,
                "False",
                "ContentHasNoFinalizers",
                "All content-preserving finalizers finished",
            )
        } else {
            let held: Vec<_> = self
                .finalizers
                .iter()
                .map(|(finalizer, count)| format!("{finalizer} in {count} resource instances"))
                .collect();
            let message = format!(
                "Some content in the namespace has finalizers remaining: {}",
                held.join(", ")
            );
            condition(
                FINALIZERS_REMAINING,
                "True",
                "SomeFinalizersRemain",
                &message,
            )
        };
        vec![
            condition(
                "NamespaceDeletionDiscoveryFailure",
                "False",
                "ResourcesDiscovered",
                "All resources successfully discovered",
            ),
            condition(
                "NamespaceDeletionGroupVersionParsingFailure",
                "False",
                "ParsedGroupVersions",
                "All legacy kube types successfully parsed",
            ),
            condition(
                "NamespaceDeletionContentFailure",
                "False",
                "ContentDeleted",
                "All content successfully deleted, may be waiting on finalization",
            ),
            content,
            finalizers,
        ]
    }
}
