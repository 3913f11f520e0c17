//! Projects: every Namespace has one, and a new Project or ProjectRequest makes a Namespace.
//!
//! A Namespace's labels and annotations are copied to its Project a moment after they change.
//! Deleting a Project deletes its Namespace.
//!
//! Upstream: `openshift/openshift-apiserver/pkg/project/apiserver/registry/project/proxy/proxy.go`,
//! `openshift/openshift-apiserver/pkg/project/apiserver/registry/projectrequest/delegated/delegated.go`.
//!
//! Differences: on OpenShift a Project is only a view of the Namespace, and here it is a second
//! object. A ProjectRequest uses no project template, so it makes no role bindings, and it stays
//! stored.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::ObjectMeta;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{Api, ApiResult, Deletion, Informer, Key, Queue, Resource};
use kubestage_sim::Identity;
use serde::Deserialize;
use serde_json::json;

use super::Context;
use super::untyped::Enqueuer;

const NAME: &str = "openshift-apiserver";
const GROUP: &str = "project.openshift.io";
pub(super) const CRD: &str = "projects.project.openshift.io";
const WORKERS: usize = 8;

/// The fields of a Project or a ProjectRequest that this module reads.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    metadata: ObjectMeta,
    display_name: Option<String>,
    description: Option<String>,
}

struct Mirror {
    api: Api,
    namespaces: Informer<Namespace>,
}

fn resource(plural: &'static str) -> Resource {
    Resource {
        group: GROUP.into(),
        version: "v1".into(),
        plural: plural.into(),
    }
}

pub(super) fn start(context: &Context) {
    let identity = Identity::admin(format!("system:serviceaccount:{NAME}:{NAME}"));
    let context = context.of_fake(&identity);
    let mirror = Arc::new(Mirror {
        api: context.api(identity, NAME),
        namespaces: context.informer(),
    });
    let projects = follow(&context, &mirror, "projects");
    follow(&context, &mirror, "projectrequests");

    let changed = Queue::new();
    let queue = changed.clone();
    mirror
        .namespaces
        .on_event(move |namespace| queue.add(namespace.key()));
    context.spawn(NAME, async move {
        changed
            .run(WORKERS, |key| mirror.copy_to_project(key, &projects))
            .await
    });
}

/// Makes and deletes namespaces as the objects of `plural` come and go.
fn follow(context: &Context, mirror: &Arc<Mirror>, plural: &'static str) -> Arc<Enqueuer> {
    let made = Queue::new();
    let deleted = Queue::new();
    let sink = Arc::new(Enqueuer::new(made.clone(), Some(deleted.clone())));
    context
        .informers()
        .feed(resource(plural))
        .attach(sink.clone());
    let mirror = mirror.clone();
    context.spawn(NAME, async move {
        mirror.namespaces.synced().await;
        let making = made.run(1, |key| mirror.make_namespace(plural, key));
        let deleting = deleted.run(1, |key| mirror.delete_namespace(plural, key));
        tokio::join!(biased; making, deleting);
    });
    sink
}

impl Mirror {
    async fn copy_to_project(&self, key: Key, projects: &Enqueuer) -> ApiResult {
        let Some(namespace) = self.namespaces.get(&key) else {
            self.api
                .delete_raw(resource("projectrequests"), &key, Deletion::default())
                .await?;
            return self
                .api
                .delete_raw(resource("projects"), &key, Deletion::default())
                .await;
        };
        let ObjectMeta {
            name,
            labels,
            annotations,
            ..
        } = &namespace.metadata;
        let mut project = json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": "Project",
            "metadata": {"name": name, "labels": labels, "annotations": annotations},
            "status": {"phase": namespace.status.as_ref().and_then(|status| status.phase.as_ref())},
        });
        match self.api.get_raw(&resource("projects"), &key).await? {
            // The Project was deleted, and that started the deletion of the namespace.
            None if namespace.metadata.deletion_timestamp.is_some() => Ok(()),
            None => {
                // Note the Project at once. If it is deleted before a late watch has shown it, the
                // deletion must still be seen.
                self.api
                    .unsynced()
                    .create_raw(resource("projects"), "", project.to_string().into())
                    .await?;
                projects.note(key);
                Ok(())
            }
            Some(found) => {
                // Set each key that the namespace has lost to null, which is how a merge patch
                // removes it.
                let found: Stored = found.parse()?;
                for (field, map) in [
                    ("labels", found.metadata.labels),
                    ("annotations", found.metadata.annotations),
                ] {
                    for key in map.unwrap_or_default().keys() {
                        let wanted = project["metadata"][field][key].clone();
                        project["metadata"][field][key] = wanted;
                    }
                }
                self.api
                    .patch_raw(resource("projects"), &key, "", &project)
                    .await
                    .map(drop)
            }
        }
    }

    async fn make_namespace(&self, plural: &'static str, key: Key) -> ApiResult {
        if self.namespaces.get(&key).is_some() {
            return Ok(());
        }
        let Some(found) = self.api.get_raw(&resource(plural), &key).await? else {
            return Ok(());
        };
        let Stored {
            metadata,
            display_name,
            description,
        } = found.parse()?;
        // Only a copy of a namespace has this label, so this Project is left over from one that has
        // just been deleted.
        if metadata
            .labels
            .as_ref()
            .is_some_and(|labels| labels.contains_key("kubernetes.io/metadata.name"))
        {
            return Ok(());
        }
        let mut annotations = metadata.annotations.unwrap_or_default();
        annotations.extend(display_name.map(|name| ("openshift.io/display-name".to_owned(), name)));
        annotations.extend(description.map(|text| ("openshift.io/description".to_owned(), text)));
        let metadata = ObjectMeta {
            name: metadata.name,
            labels: metadata.labels,
            annotations: Some(annotations),
            ..Default::default()
        };
        tracing::debug!(
            namespace = key.name(),
            from = plural,
            "creating the namespace of a project"
        );
        self.api
            .ensure(&Namespace {
                metadata,
                ..Default::default()
            })
            .await
    }

    async fn delete_namespace(&self, plural: &'static str, key: Key) -> ApiResult {
        let Some(namespace) = self.namespaces.get(&key) else {
            return Ok(());
        };
        // A stale list lacks Projects that are still there.
        if self.api.get_raw(&resource(plural), &key).await?.is_some() {
            return Ok(());
        }
        // All Projects go with their CRD, and that must not empty the cluster.
        let crd = self
            .api
            .get::<CustomResourceDefinition>(&Key::cluster(CRD))
            .await?;
        if crd.is_none_or(|crd| crd.metadata.deletion_timestamp.is_some()) {
            return Ok(());
        }
        tracing::debug!(
            namespace = key.name(),
            from = plural,
            "deleting the namespace of a deleted project"
        );
        self.api
            .delete::<Namespace>(&key, Deletion::of(&*namespace))
            .await
    }
}
