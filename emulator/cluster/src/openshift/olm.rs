//! The one part of the Operator Lifecycle Manager that a site's files need: a Subscription brings its operator's kinds.
//!
//! The real one (`pkg/controller/operators/catalog` of operator-framework/operator-lifecycle-manager) reads a bundle from
//! a catalog, and installs its CRDs and its Deployments. This one installs outlines of the CRDs and nothing else. It needs
//! no catalog and no machine, and writes no status. As there, the CRDs stay when the Subscription goes.

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kubestage_kubernetes::machinery::{Api, ApiResult, Key, Queue, Resource};
use kubestage_openshift::outlines;
use kubestage_sim::Identity;
use serde::Deserialize;

use super::Context;
use super::untyped::Enqueuer;

const NAME: &str = "olm";

#[derive(Deserialize)]
struct Subscription {
    spec: SubscriptionSpec,
}

#[derive(Deserialize)]
struct SubscriptionSpec {
    /// Of the package.
    name: String,
}

fn subscriptions() -> Resource {
    Resource { group: "operators.coreos.com".into(), version: "v1alpha1".into(), plural: "subscriptions".into() }
}

/// Starts it. Any Subscription also brings `other_crds`, of which no outline says whose they are.
pub(super) fn start(context: &Context, other_crds: Vec<CustomResourceDefinition>) {
    let identity = Identity::admin(format!("system:serviceaccount:openshift-operator-lifecycle-manager:{NAME}"));
    let context = context.of_fake(&identity);
    let api = context.api(identity, NAME).unsynced();
    let queue = Queue::new();
    context.informers().feed(subscriptions()).attach(Arc::new(Enqueuer::new(queue.clone(), None)));
    context.spawn(NAME, async move { queue.run(1, |key| sync(&api, key, &other_crds)).await });
}

async fn sync(api: &Api, key: Key, other_crds: &[CustomResourceDefinition]) -> ApiResult {
    let Some(found) = api.get_raw(&subscriptions(), &key).await? else { return Ok(()) };
    // The outline lets through a package name that is no text. Trying again would not help.
    let Ok(Subscription { spec }) = found.parse() else { return Ok(()) };
    let known = outlines::of_package(&spec.name).unwrap_or_default();
    for crd in known.iter().chain(other_crds) {
        api.ensure(crd).await?;
    }
    Ok(())
}
