//! The kubelet's heartbeat: it renews its node's Lease every ten seconds.
//!
//! The first renewal finds no Lease and creates it, with the Node as its owner. To keep an idle
//! node cheap, each renewal asks the emulated API server to count the following ones as made. While
//! the server agrees, the renewal is said to stand, and the kubelet sends no more.
//! [`kubestage_sim::renewal`] says when the server agrees.
//!
//! Upstream: `k8s.io/component-helpers/apimachinery/lease/controller.go`.
//!
//! Differences: a renewal is a patch, not an update. If it fails, this kubelet waits until the next
//! one is due, where the real one tries again at once.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kubestage_sim::renewal::StandingRenewal;

use serde_json::json;
use tokio::time::Instant;

use super::Kubelet;
use crate::machinery::{Api, ApiResult, ErrorExt, Key, meta};
use crate::well_known::LEASE_NAMESPACE;

const LEASE_SECONDS: i32 = 40;
const RENEW_EVERY: Duration = Duration::from_secs(10);

/// Ends a standing renewal when it is dropped, even if the request is still on its way. So the
/// Lease of a kubelet that loses its power is no longer renewed.
struct Offer<'a> {
    kubelet: &'a Kubelet,
    renewal: StandingRenewal,
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        self.renewal.end();
        if self.renewal.last_renewal().is_some() {
            self.kubelet
                .context
                .standing_renewals
                .report_end(&self.kubelet.machine.name);
        }
    }
}

impl Kubelet {
    pub(super) async fn keep_lease(&self) {
        let api = self.api.unsynced();
        loop {
            let renewed_at = self.renew_and_rest(&api).await;
            tokio::time::sleep_until(renewed_at + RENEW_EVERY).await;
        }
    }

    /// Renews the Lease, and waits for as long as that renewal stands. Returns the time at which
    /// the last renewal was due.
    async fn renew_and_rest(&self, api: &Api) -> Instant {
        let offer = Offer {
            kubelet: self,
            renewal: StandingRenewal::new(&self.context.clock, RENEW_EVERY),
        };
        // A failed renewal is followed by another long before the lease runs out.
        if let Err(error) = self.renew_lease(api, &offer.renewal).await {
            tracing::debug!(node = %self.machine.name, %error, "cannot renew the node's Lease");
        }
        if offer.renewal.is_standing() {
            self.context
                .standing_renewals
                .publish(&self.machine.name, &offer.renewal);
            let node = Key::cluster(&self.machine.name);
            tokio::select! {
                biased;
                () = offer.renewal.ended() => {}
                () = self.nodes.wait_for(&node, |node| node.is_none().then_some(())) => offer.renewal.end(),
            }
        }
        offer
            .renewal
            .last_renewal()
            .map_or_else(Instant::now, |last| last.at)
    }

    async fn renew_lease(&self, api: &Api, offer: &StandingRenewal) -> ApiResult {
        let Some(node) = self.nodes.named(&self.machine.name) else {
            return Ok(());
        };
        let key = Key::new(LEASE_NAMESPACE, &self.machine.name);
        let now = MicroTime(self.context.clock.now());
        match api
            .renew_lease(&key, &json!({"spec": {"renewTime": now}}), offer)
            .await
        {
            Err(error) if error.is_not_found() => {}
            renewed => return renewed.map(drop),
        }
        let mut lease = Lease {
            metadata: meta::named(key.namespace(), key.name()),
            spec: Some(LeaseSpec {
                holder_identity: Some(self.machine.name.clone()),
                lease_duration_seconds: Some(LEASE_SECONDS),
                renew_time: Some(now),
                ..LeaseSpec::default()
            }),
        };
        let mut owner = meta::controller_reference(&*node);
        owner.controller = None;
        owner.block_owner_deletion = None;
        lease.metadata.owner_references = Some(vec![owner]);
        api.create(&lease).await.map(drop)
    }
}
