//! Leader election on a Lease.
//!
//! The holder renews the Lease with one update in each retry period. Any other copy reads it as
//! often, and takes it once it is free or has not changed for its whole duration. Each copy
//! measures that on its own clock, so the clocks need not agree. Every write carries a resource
//! version, so of two copies that try at once only one wins. A holder that cannot renew stops work
//! before its Lease runs out.
//!
//! Upstream: `k8s.io/client-go/tools/leaderelection/leaderelection.go`, with the timings of
//! `openshift/library-go/pkg/config/leaderelection/leaderelection.go`.
//!
//! Differences: the holder's name is its pod's, so a restarted container leads again at once.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use kubestage_openshift::config::{Infrastructure, TopologyMode};
use kubestage_openshift::names::{CLUSTER, NODE_TUNING_NAMESPACE};
use tokio::time::{Instant, sleep, timeout, timeout_at};

const LEASE: &str = "node-tuning-operator-lock";
/// How long to wait for a request that the program can do without.
const PATIENCE: Duration = Duration::from_secs(5);

/// Waits for the Lease, works while it is held, and gives it up on `stop` so that a successor need
/// not wait.
///
/// Losing the Lease is an error, which ends the program.
pub(super) async fn while_leading(
    client: Client,
    identity: Option<String>,
    work: impl Future<Output = ()>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let mut candidate = Candidate {
        timings: Timings::of_cluster(client.clone()).await,
        leases: Api::namespaced(client, NODE_TUNING_NAMESPACE),
        identity: identity
            .unwrap_or_else(|| format!("{:016x}", RandomState::new().hash_one(LEASE))),
        seen: None,
    };
    let term = async {
        tracing::info!("waiting for the Lease {LEASE}");
        let acquired = candidate.acquire().await;
        tracing::info!("leading");
        tokio::select! {
            biased;
            lost = candidate.keep(acquired) => lost.with_context(|| format!("lost the Lease {LEASE}")),
            () = work => Ok(()),
        }
    };
    tokio::select! {
        biased;
        () = stop => {}
        ended = term => ended?,
    }
    if !matches!(timeout(PATIENCE, candidate.release()).await, Ok(Ok(()))) {
        tracing::warn!("could not release the Lease {LEASE}");
    }
    Ok(())
}

/// OpenShift's conventions, under which a leader outlasts a restart of the API server.
struct Timings {
    /// How long the others wait after the last renewal.
    lease_seconds: i32,
    /// How long the holder works on after its last renewal.
    renew_deadline: Duration,
    retry_period: Duration,
}

impl Timings {
    const SEVERAL_NODES: Self = Self {
        lease_seconds: 137,
        renew_deadline: Duration::from_secs(107),
        retry_period: Duration::from_secs(26),
    };
    const SINGLE_NODE: Self = Self {
        lease_seconds: 270,
        renew_deadline: Duration::from_secs(240),
        retry_period: Duration::from_secs(60),
    };

    /// A cluster that does not tell its topology counts as one of several nodes.
    async fn of_cluster(client: Client) -> Self {
        let answer = timeout(PATIENCE, Api::<Infrastructure>::all(client).get(CLUSTER)).await;
        let status = answer
            .ok()
            .and_then(Result::ok)
            .and_then(|infrastructure| infrastructure.status);
        match status.map(|status| status.control_plane_topology) {
            Some(TopologyMode::SingleReplica) => Self::SINGLE_NODE,
            _ => Self::SEVERAL_NODES,
        }
    }
}

struct Candidate {
    leases: Api<Lease>,
    identity: String,
    timings: Timings,
    seen: Option<Observed>,
}

/// The Lease as it was last read or written, and since when its spec has been unchanged.
struct Observed {
    lease: Lease,
    since: Instant,
}

enum Attempt {
    /// The Lease is ours, counting from this moment before the write.
    Held(Instant),
    HeldBy(String),
    Failed,
}

impl Candidate {
    async fn acquire(&mut self) -> Instant {
        loop {
            if let Attempt::Held(since) = self.attempt().await {
                return since;
            }
            sleep(self.timings.retry_period).await;
        }
    }

    /// Returns only with the reason why the Lease is lost.
    async fn keep(&mut self, mut renewed: Instant) -> Result<()> {
        let Timings {
            renew_deadline,
            retry_period,
            ..
        } = self.timings;
        loop {
            let next = async {
                sleep(retry_period).await;
                self.attempt().await
            };
            match timeout_at(renewed + renew_deadline, next).await {
                Ok(Attempt::Held(since)) => renewed = since,
                Ok(Attempt::HeldBy(other)) => bail!("{other} holds it"),
                Ok(Attempt::Failed) => {}
                Err(_) => bail!("it could not be renewed for {renew_deadline:?}"),
            }
        }
    }

    /// One try to take or renew the Lease. It has a timeout, so that a request which hangs leaves
    /// time for another.
    async fn attempt(&mut self) -> Attempt {
        let answer = timeout(self.timings.retry_period, self.take_or_renew()).await;
        answer
            .context("no answer")
            .flatten()
            .unwrap_or_else(|error| {
                tracing::warn!("Lease {LEASE}: {error}");
                Attempt::Failed
            })
    }

    async fn take_or_renew(&mut self) -> Result<Attempt> {
        // The holder's own copy is nearly always current, which saves a read.
        let own = self
            .seen
            .as_ref()
            .filter(|seen| holder(&seen.lease) == Some(&self.identity));
        if let Some(lease) = own.map(|seen| seen.lease.clone())
            && let Ok(held) = self.claim(lease).await
        {
            return Ok(held);
        }

        let Some(lease) = self.leases.get_opt(LEASE).await? else {
            let metadata = ObjectMeta {
                name: Some(LEASE.into()),
                ..ObjectMeta::default()
            };
            return self
                .claim(Lease {
                    metadata,
                    spec: None,
                })
                .await;
        };
        let unchanged = self
            .seen
            .take()
            .filter(|seen| seen.lease.spec == lease.spec);
        let since = unchanged.map_or_else(Instant::now, |seen| seen.since);
        self.seen = Some(Observed {
            lease: lease.clone(),
            since,
        });
        match holder(&lease) {
            Some(other) if *other != self.identity && since.elapsed() < duration(&lease) => {
                Ok(Attempt::HeldBy(other.clone()))
            }
            _ => self.claim(lease).await,
        }
    }

    /// Writes the Lease as ours. One that has no resource version is created.
    async fn claim(&mut self, mut lease: Lease) -> Result<Attempt> {
        let since = Instant::now();
        let now = MicroTime(jiff::Timestamp::now());
        let exists = lease.metadata.resource_version.is_some();
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(
                spec.lease_transitions
                    .unwrap_or_default()
                    .saturating_add(exists.into()),
            );
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(self.timings.lease_seconds);
        lease.metadata.managed_fields = None;

        let params = PostParams::default();
        let lease = if exists {
            self.leases.replace(LEASE, &params, &lease).await?
        } else {
            self.leases.create(&params, &lease).await?
        };
        self.seen = Some(Observed { lease, since });
        Ok(Attempt::Held(since))
    }

    /// Frees the Lease. It retries on a conflict, because a renewal that was cancelled may still
    /// reach the server between the read and the write.
    async fn release(&self) -> kube::Result<()> {
        loop {
            match self.try_release().await {
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                ended => return ended,
            }
        }
    }

    /// Reads the Lease afresh, because the stop may have cut off the answer to a write.
    async fn try_release(&self) -> kube::Result<()> {
        let found = self.leases.get_opt(LEASE).await?;
        let Some(mut lease) = found.filter(|lease| holder(lease) == Some(&self.identity)) else {
            return Ok(());
        };
        let lease_transitions = lease.spec.and_then(|spec| spec.lease_transitions);
        lease.spec = Some(LeaseSpec {
            lease_transitions,
            ..LeaseSpec::default()
        });
        self.leases
            .replace(LEASE, &PostParams::default(), &lease)
            .await?;
        tracing::info!("released the Lease {LEASE}");
        Ok(())
    }
}

/// client-go frees a Lease by leaving an empty name in it.
fn holder(lease: &Lease) -> Option<&String> {
    lease
        .spec
        .as_ref()?
        .holder_identity
        .as_ref()
        .filter(|name| !name.is_empty())
}

fn duration(lease: &Lease) -> Duration {
    let seconds = lease
        .spec
        .as_ref()
        .and_then(|spec| spec.lease_duration_seconds)
        .unwrap_or_default();
    Duration::from_secs(seconds.try_into().unwrap_or_default())
}
