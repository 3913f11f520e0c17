//! Asks the update service which releases the cluster could move to.
//!
//! The task asks at intervals, and at once when the service, the channel or the cluster's version
//! changes. It evaluates the risks of conditional updates after each answer. Newer releases keep
//! the last answer for a day while the service fails.
//!
//! Upstream: `openshift/cluster-version-operator/pkg/cvo/availableupdates.go`.

use std::time::Duration;

use http::{Request, StatusCode, header};
use http_body_util::BodyExt;
use kubestage_openshift::config::{ClusterVersion, ReleaseRef};
use kubestage_openshift::{Condition, Conditions};
use kubestage_sim::Body;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::Cvo;
use super::graph::{Error, Graph, Offer, newest_first};
use super::risks::{self, ConditionalUpdate, RECOMMENDED};
use crate::release::Fact;

const RETRIEVED: &str = "RetrievedUpdates";
const PATIENCE: Duration = Duration::from_secs(60);
/// How long the last answer is shown while the service fails.
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

/// What the ClusterVersion shows of the graph. The lists have the newest release first.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Updates {
    pub retrieved: Condition,
    pub current: ReleaseRef,
    /// The plain updates, and the conditional ones that are recommended.
    pub available: Vec<ReleaseRef>,
    pub conditional: Vec<ConditionalUpdate>,
}

/// What the answer depends on.
#[derive(Clone, PartialEq)]
struct Query {
    upstream: String,
    channel: String,
    cluster: String,
    version: String,
}

/// The last answer that could be used.
struct Answer {
    query: Query,
    offer: Offer,
    received: Instant,
}

impl Cvo {
    pub(super) async fn fetch_updates(&self) {
        let query_of = |version: &ClusterVersion| Query {
            upstream: version.spec.upstream.clone(),
            channel: version.spec.channel.clone(),
            cluster: version.spec.cluster_id.clone(),
            version: self.context.release().version().into(),
        };
        let mut last: Option<Answer> = None;
        loop {
            let query = query_of(&*self.version().await);
            let retrieved = match self.ask(&query).await {
                Ok(offer) => {
                    last = Some(Answer {
                        query: query.clone(),
                        offer,
                        received: Instant::now(),
                    });
                    Condition::new(RETRIEVED, true)
                }
                Err(error) => {
                    tracing::debug!(
                        upstream = query.upstream,
                        channel = query.channel,
                        %error,
                        "could not retrieve updates"
                    );
                    let is_kept = error.is_outage()
                        && self
                            .context
                            .release()
                            .is(Fact::KEEPS_UPDATES_THROUGH_OUTAGES);
                    last = last.filter(|last| {
                        is_kept && last.query == query && last.received.elapsed() < KEPT_FOR
                    });
                    let message = match error {
                        Error::NoChannel => error.to_string(),
                        _ => format!("Unable to retrieve available updates: {error}"),
                    };
                    Condition::new(RETRIEVED, false)
                        .reason(error.reason())
                        .message(message)
                }
            };
            let offer = last
                .as_ref()
                .map(|last| last.offer.clone())
                .unwrap_or_default();
            let updates = self.weigh_risks(offer, retrieved).await;
            self.set(|state| &mut state.updates, Some(updates));
            tokio::select! {
                biased;
                () = self.when(|version| (query_of(version) != query).then_some(())) => {}
                () = self.next_fetch(&query) => {}
            }
        }
    }

    /// Waits for the next fetch. The built-in graph never changes, so polling it may sleep through
    /// idle time.
    async fn next_fetch(&self, query: &Query) {
        let clock = &self.context.clock;
        if query.upstream.is_empty() {
            clock.next_round(self.interval).await
        } else {
            clock.sleep(self.interval).await
        }
    }

    async fn weigh_risks(&self, offer: Offer, retrieved: Condition) -> Updates {
        let Offer {
            current,
            plain: mut available,
            mut conditional,
        } = offer;
        let shown = self
            .version()
            .await
            .status
            .as_ref()
            .map(risks::shown_in)
            .unwrap_or_default();
        for update in &mut conditional {
            let advice = self.advice_on(update).await;
            // Start from the shown condition, to keep its transition time.
            let before = shown
                .iter()
                .find(|other| other.release.image == update.release.image);
            update.conditions = before
                .map(|before| before.conditions.clone())
                .unwrap_or_default();
            update.conditions.set(advice, self.context.clock.now());
            if update.conditions.is_true(RECOMMENDED) {
                available.push(update.release.clone());
            }
        }
        available.sort_by_key(newest_first);
        conditional.sort_by_key(|update| newest_first(&update.release));
        Updates {
            retrieved,
            current,
            available,
            conditional,
        }
    }

    async fn ask(&self, query: &Query) -> Result<Offer, Error> {
        if query.channel.is_empty() {
            return Err(Error::NoChannel);
        }
        self.graph(query)
            .await?
            .offer(&query.version, &query.channel)
    }

    async fn graph(&self, query: &Query) -> Result<Graph, Error> {
        let Query {
            upstream,
            channel,
            cluster,
            version,
        } = query;
        let release = self.context.release();
        if upstream.is_empty() {
            return Ok(Graph::built_in(channel, &release));
        }
        let [channel, cluster, version] =
            [channel, cluster, version].map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
        let separator = if upstream.contains('?') { '&' } else { '?' };
        let arch = self.state.lock().architecture.name();
        let url = format!(
            "{upstream}{separator}arch={arch}&channel={channel}&id={cluster}&version={version}"
        );
        let graph: Graph = self.get_json(&url, upstream).await?;
        Ok(if release.is(Fact::HAS_CONDITIONAL_UPDATES) {
            graph
        } else {
            graph.without_conditional_edges()
        })
    }

    /// Fetches `url` as JSON. Errors name `service` instead, which has no query and so stays the
    /// same from try to try.
    pub(super) async fn get_json<T: DeserializeOwned>(
        &self,
        url: &str,
        service: &str,
    ) -> Result<T, Error> {
        let request = Request::get(url)
            .header(header::ACCEPT, "application/json")
            .body(Body::empty());
        let request = request.map_err(Error::InvalidUri)?;

        let unreachable = |cause: String| Error::Unreachable {
            service: service.to_owned(),
            cause,
        };
        let answer = timeout(PATIENCE, self.context.network.call(request)).await;
        let answer = answer.map_err(|_| unreachable("context deadline exceeded".into()))?;
        let response = answer.map_err(|error| unreachable(error.to_string()))?;
        if response.status() != StatusCode::OK {
            return Err(Error::Status(response.status()));
        }
        let body = response
            .into_body()
            .collect()
            .await
            .map_err(|error| Error::Body(error.into()))?;
        serde_json::from_slice(&body.to_bytes()).map_err(Error::Json)
    }
}
