//! Finds out which kinds the API server serves, for the controllers that work on every kind.
//!
//! It reads aggregated discovery at the start, and again shortly after each change of a CRD. The
//! garbage collector, the namespace controller and the quota controller share the result.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/garbagecollector/garbagecollector.go`.
//!
//! Differences: the real garbage collector and quota controller each poll discovery, so they learn
//! of a new kind later. The real namespace controller reads discovery each time it empties a
//! namespace.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;
use tokio::sync::watch;

use super::Controller;
use crate::context::Context;
use crate::machinery::{Api, ApiResult, Key, Resource};

/// How long to wait after a change of a CRD, as they tend to come in bursts.
const GATHER: Duration = Duration::from_millis(500);

/// A kind that can be listed, watched and deleted, in its preferred version.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Kind {
    pub resource: Resource,
    pub name: String,
    pub namespaced: bool,
}

/// The kinds that are served. Clones share them.
#[derive(Clone)]
pub(super) struct Discovery(watch::Receiver<Vec<Arc<Kind>>>);

impl Discovery {
    pub fn start(context: &Context) -> Self {
        let (sender, receiver) = watch::channel(Vec::new());
        let controller = Controller::new(context, "discovery");
        let queue = controller.queue.clone();
        queue.add(Key::cluster(""));
        controller
            .context
            .informers()
            .on_crd_change(move || queue.add_after(Key::cluster(""), GATHER));
        controller.run(move |controller, _| {
            let sender = sender.clone();
            async move {
                sender.send_replace(discover(&controller.api).await?);
                Ok(())
            }
            .boxed()
        });
        Self(receiver)
    }

    /// A receiver that is marked changed each time discovery has answered.
    pub fn changes(&self) -> watch::Receiver<Vec<Arc<Kind>>> {
        self.0.clone()
    }

    /// All kinds. There are none until discovery has first answered.
    pub fn kinds(&self) -> Vec<Arc<Kind>> {
        self.0.borrow().clone()
    }

    pub fn kind_of(&self, owner: &OwnerReference) -> Option<Arc<Kind>> {
        self.kind_named(group_of(&owner.api_version), &owner.kind)
    }

    pub fn kind_named(&self, group: &str, name: &str) -> Option<Arc<Kind>> {
        self.0
            .borrow()
            .iter()
            .find(|kind| kind.resource.group == group && kind.name == name)
            .cloned()
    }

    pub fn kind_with_plural(&self, group: &str, plural: &str) -> Option<Arc<Kind>> {
        self.0
            .borrow()
            .iter()
            .find(|kind| kind.resource.group == group && kind.resource.plural == plural)
            .cloned()
    }
}

pub(super) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The parts of an `APIGroupDiscoveryList` that are needed here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: kube::core::ObjectMeta,
    /// The preferred version comes first.
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    resources: Vec<Served>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Served {
    resource: String,
    response_kind: ResponseKind,
    scope: String,
    verbs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

impl Group {
    /// Each usable resource, in the first version that has it.
    fn into_kinds(self) -> Vec<Kind> {
        let group = self.metadata.name.unwrap_or_default();
        let mut kinds: Vec<Kind> = Vec::new();
        for Version { version, resources } in self.versions {
            for Served {
                resource: plural,
                response_kind,
                scope,
                verbs,
            } in resources
            {
                let is_usable = ["delete", "list", "watch"]
                    .iter()
                    .all(|verb| verbs.iter().any(|has| has == verb));
                if !is_usable || kinds.iter().any(|kind| kind.resource.plural == plural) {
                    continue;
                }
                let resource = Resource {
                    group: group.clone().into(),
                    version: version.clone().into(),
                    plural: plural.into(),
                };
                kinds.push(Kind {
                    resource,
                    name: response_kind.kind,
                    namespaced: scope == "Namespaced",
                });
            }
        }
        kinds
    }
}

async fn discover(api: &Api) -> ApiResult<Vec<Arc<Kind>>> {
    let mut kinds: Vec<Arc<Kind>> = Vec::new();
    for root in ["/api", "/apis"] {
        let aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        let request = http::Request::get(root)
            .header(http::header::ACCEPT, aggregated)
            .body(Vec::new());
        let groups: Groups = api
            .client()
            .request(request.map_err(kube::Error::HttpError)?)
            .await?;
        kinds.extend(
            groups
                .items
                .into_iter()
                .flat_map(Group::into_kinds)
                .map(Arc::new),
        );
    }
    Ok(kinds)
}
