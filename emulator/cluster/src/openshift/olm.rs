//! The one part of the Operator Lifecycle Manager (OLM) that a user's manifests need: a
//! Subscription installs its operator's CRDs.
//!
//! For each Subscription it creates [outlines] of the package's CRDs, so that objects of those
//! kinds can be applied. As with the real OLM, the CRDs stay when the Subscription is deleted.
//!
//! Upstream:
//! `operator-framework/operator-lifecycle-manager/pkg/controller/operators/catalog/operator.go`
//! (`syncResolvingNamespace`), `step.go` (`NewCRDV1Step`).
//!
//! Differences: the real OLM reads a bundle from a catalog, and installs its Deployments too. This
//! one needs no catalog and no machine, and writes no status.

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
    /// The name of the package.
    name: String,
}

fn subscriptions() -> Resource {
    Resource {
        group: "operators.coreos.com".into(),
        version: "v1alpha1".into(),
        plural: "subscriptions".into(),
    }
}

/// Starts the fake. Every Subscription also brings `other_crds`, whose packages are not known.
pub(super) fn start(context: &Context, other_crds: Vec<CustomResourceDefinition>) {
    let identity = Identity::admin(format!(
        "system:serviceaccount:openshift-operator-lifecycle-manager:{NAME}"
    ));
    let context = context.of_fake(&identity);
    let api = context.api(identity, NAME).unsynced();
    let queue = Queue::new();
    context
        .informers()
        .feed(subscriptions())
        .attach(Arc::new(Enqueuer::new(queue.clone(), None)));
    context.spawn(NAME, async move {
        queue.run(1, |key| sync(&api, key, &other_crds)).await
    });
}

async fn sync(api: &Api, key: Key, other_crds: &[CustomResourceDefinition]) -> ApiResult {
    let Some(found) = api.get_raw(&subscriptions(), &key).await? else {
        return Ok(());
    };
    // The outline's schema accepts a package name that is not a string. A retry would not help.
    let Ok(Subscription { spec }) = found.parse() else {
        return Ok(());
    };
    let known = outlines::of_package(&spec.name).unwrap_or_default();
    tracing::debug!(
        subscription = %key,
        package = spec.name,
        known = known.len(),
        other = other_crds.len(),
        "installing the CRDs of a Subscription"
    );
    for crd in known.iter().chain(other_crds) {
        api.ensure(crd).await?;
    }
    Ok(())
}
