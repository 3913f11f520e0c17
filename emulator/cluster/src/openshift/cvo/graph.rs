//! The available updates, from an update graph in the Cincinnati format.

use std::time::Duration;

use http::{Request, StatusCode, header};
use http_body_util::BodyExt;
use kubestage_openshift::Condition;
use kubestage_openshift::config::{ClusterVersion, ReleaseRef};
use kubestage_sim::Body;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tokio::time::timeout;

use super::Cvo;
use crate::Release;

const PATIENCE: Duration = Duration::from_secs(60);

/// A reason and a message.
type Problem = (&'static str, String);

#[derive(Default, Deserialize)]
struct Graph {
    nodes: Vec<Node>,
    /// Positions in `nodes`: from, to.
    edges: Vec<(usize, usize)>,
}

#[derive(Deserialize)]
struct Node {
    version: String,
    payload: String,
    #[serde(default)]
    metadata: kubestage_openshift::Labels,
}

/// What the answer depends on.
#[derive(PartialEq)]
struct Query {
    upstream: String,
    channel: String,
    cluster: String,
    version: String,
}

impl Cvo {
    pub(super) async fn fetch_updates(&self) {
        let query_of = |version: &ClusterVersion| Query {
            upstream: version.spec.upstream.clone(),
            channel: version.spec.channel.clone(),
            cluster: version.spec.cluster_id.clone(),
            version: self.context.release().version().into(),
        };
        loop {
            let query = query_of(&*self.version().await);
            let updates = if query.channel.is_empty() {
                Err(("NoChannel", "The update channel has not been configured.".to_owned()))
            } else {
                let updates = self.graph(&query).await.and_then(|graph| graph.updates(&query));
                updates.map_err(|(reason, cause)| (reason, format!("Unable to retrieve available updates: {cause}")))
            };
            let updates = updates
                .map_err(|(reason, message)| Condition::new("RetrievedUpdates", false).reason(reason).message(message));
            if self.state.lock().updates.as_ref() != Some(&updates) {
                self.update(|state| state.updates = Some(updates));
            }
            drop(timeout(self.interval, self.when(|version| (query_of(version) != query).then_some(()))).await);
        }
    }

    async fn graph(&self, query: &Query) -> Result<Graph, Problem> {
        let Query { upstream, channel, cluster, version } = query;
        if upstream.is_empty() {
            return Ok(Graph::built_in(channel, &self.context.release()));
        }
        let [channel, cluster, version] =
            [channel, cluster, version].map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
        let separator = if upstream.contains('?') { '&' } else { '?' };
        let url = format!("{upstream}{separator}arch=amd64&channel={channel}&id={cluster}&version={version}");
        let request = Request::get(url).header(header::ACCEPT, "application/json").body(Body::empty());
        let request = request.map_err(|error| ("InvalidURI", format!("failed to parse upstream URL: {error}")))?;

        let failed = |cause: &dyn std::fmt::Display| ("RemoteFailed", format!("Get {upstream:?}: {cause}"));
        let answer = timeout(PATIENCE, self.context.network.call(request)).await;
        let response = answer.map_err(|_| failed(&"context deadline exceeded"))?.map_err(|error| failed(&error))?;
        if response.status() != StatusCode::OK {
            return Err(("ResponseFailed", format!("unexpected HTTP status: {}", response.status())));
        }
        let body = response.into_body().collect().await.map_err(|error| ("ResponseFailed", error.to_string()))?;
        serde_json::from_slice(&body.to_bytes()).map_err(|error| ("ResponseInvalid", error.to_string()))
    }
}

impl Graph {
    /// The release table as a graph. A channel like `stable-4.9` holds that minor and its neighbours, without nightlies.
    fn built_in(channel: &str, current: &Release) -> Self {
        let Some((risk @ ("stable" | "fast" | "eus" | "candidate"), minor)) = channel.split_once("-4.") else {
            return Self::default();
        };
        let in_channel = |release: &Release| {
            let fit = !release.version().contains('-') || (risk == "candidate" && release.version().contains("-rc."));
            fit && minor.parse::<u32>().is_ok_and(|minor| minor.abs_diff(release.minor()) <= 1)
        };
        let others = Release::all().filter(|release| release.version() != current.version());
        let mut releases: Vec<_> = others.chain([current.clone()]).filter(in_channel).collect();
        releases.sort_by_key(|release| precedence(release.version()));

        let pairs = (0..releases.len()).flat_map(|from| (from + 1..releases.len()).map(move |to| (from, to)));
        let edges = pairs.filter(|(from, to)| releases[*to].minor() - releases[*from].minor() <= 1).collect();
        let node =
            |it: &Release| Node { version: it.version().into(), payload: it.image(), metadata: Default::default() };
        Self { nodes: releases.iter().map(node).collect(), edges }
    }

    /// Newest first.
    fn updates(&self, Query { version, channel, .. }: &Query) -> Result<Vec<ReleaseRef>, Problem> {
        let here = self.nodes.iter().position(|node| node.version == *version).ok_or_else(|| {
            (
                "VersionNotFound",
                format!("currently reconciling cluster version {version} not found in the {channel:?} channel"),
            )
        })?;
        let mut updates = Vec::new();
        for (_, to) in self.edges.iter().filter(|(from, _)| *from == here) {
            let node = self
                .nodes
                .get(*to)
                .ok_or_else(|| ("ResponseInvalid", format!("an edge leads to the missing node {to}")))?;
            let channels = node.metadata.get("io.openshift.upgrades.graph.release.channels");
            updates.push(ReleaseRef {
                version: node.version.clone(),
                image: node.payload.clone(),
                url: node.metadata.get("url").cloned().unwrap_or_default(),
                channels: channels.iter().flat_map(|list| list.split(',')).map(str::to_owned).collect(),
            });
        }
        updates.sort_by_key(|update| std::cmp::Reverse(precedence(&update.version)));
        Ok(updates)
    }
}

/// Orders versions by their numbers, with a pre-release before its release.
fn precedence(version: &str) -> (Vec<u32>, bool) {
    let (numbers, is_final) = version.split_once('-').map_or((version, true), |(numbers, _)| (numbers, false));
    (numbers.split('.').map(|number| number.parse().unwrap_or(0)).collect(), is_final)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offered(version: &str, channel: &str) -> Result<String, &'static str> {
        let query =
            Query { upstream: String::new(), channel: channel.into(), cluster: String::new(), version: version.into() };
        let updates =
            Graph::built_in(channel, &version.parse().unwrap()).updates(&query).map_err(|(reason, _)| reason)?;
        Ok(updates.into_iter().map(|update| update.version).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn the_table_leads_to_later_patches_and_the_next_minor() {
        assert_eq!(offered("4.9.5", "stable-4.9"), Ok("4.10.0 4.9.19".into()));
        assert_eq!(offered("4.9.19", "stable-4.10"), Ok("4.10.0".into()));
        assert_eq!(offered("4.14.0", "candidate-4.15"), Ok("4.15.2 4.15.0 4.15.0-rc.0".into()));
        assert_eq!(offered("4.9.0-0.nightly-2022-01-27-035211", "stable-4.9"), Err("VersionNotFound"));
        assert_eq!(offered("4.9.19", "stable-4.15"), Err("VersionNotFound"));
    }
}
