//! OpenShift's service CA: a certificate authority for the Services inside the cluster.
//!
//! [`serving`] issues a certificate to each Service that asks for one, and [`bundles`] gives the
//! authority's own certificate to the objects that must trust those. Every namespace also gets it
//! in a ConfigMap.
//!
//! Upstream: `openshift/service-ca-operator/pkg/controller/starter.go`.
//!
//! Differences: it is not a pod, so it works from the moment that the API server is up, even
//! without machines. It never rotates its authority.

mod bundles;
mod serving;
#[cfg(test)]
mod tests;

use kubestage_kubernetes::Publication;
use kubestage_kubernetes::machinery::Api;
use kubestage_kubernetes::pki::Authority;
use kubestage_sim::{Identity, Seed};

use crate::openshift::Context;

const NAME: &str = "service-ca";
const WORKERS: usize = 5;

/// Starts its controllers.
///
/// With `relayed_webhooks` it leaves webhooks alone. A real API server calls them through a relay
/// that has an authority of its own, and would no longer trust that relay if its bundle were
/// replaced.
pub(crate) fn start(context: &Context, relayed_webhooks: bool) {
    let own = context.of_fake(&identity());
    serving::start(&own);
    bundles::start(&own, relayed_webhooks);
    // OpenShift publishes this ConfigMap empty, and then injects the bundle. Filling it at once
    // saves a write for each namespace.
    let in_every_namespace = Publication {
        publisher: "service-ca-cert-publisher",
        name: "openshift-service-ca.crt",
        namespace: None,
        annotations: [(bundles::INJECT.to_owned(), "true".to_owned())].into(),
        data: [(
            bundles::SERVICE_KEY.to_owned(),
            context.service_authority().pem().to_owned(),
        )]
        .into(),
    };
    in_every_namespace.start(context);
}

/// The authority that signs the certificates. A seed always gives the same one.
pub(super) fn authority(seed: Seed) -> Authority {
    Authority::new(seed, "openshift-service-serving-signer")
}

fn identity() -> Identity {
    Identity::admin("system:serviceaccount:openshift-service-ca:service-ca")
}

fn api(context: &Context) -> Api {
    context.api(identity(), NAME)
}
