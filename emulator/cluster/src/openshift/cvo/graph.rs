//! An update graph in the format of Cincinnati, OpenShift's update service.
//!
//! The nodes of a graph are releases, and its edges are the updates between them. A conditional
//! edge also carries risks. [`Graph::offer`] lists the edges that leave one release.
//!
//! Upstream: `openshift/cluster-version-operator/pkg/cincinnati/cincinnati.go`.
//!
//! Differences: without `spec.upstream` the graph is made from the release table, and offers the
//! next minor release without a change of channel.

use kubestage_openshift::config::ReleaseRef;
use semver::Version;
use serde::Deserialize;

use super::risks::{ConditionalUpdate, Risk};
use crate::{BoxError, Release};

/// Why a graph could not be fetched or used.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("The update channel has not been configured.")]
    NoChannel,
    #[error("failed to parse upstream URL: {0}")]
    InvalidUri(http::Error),
    #[error("Get {service:?}: {cause}")]
    Unreachable { service: String, cause: String },
    #[error("unexpected HTTP status: {0}")]
    Status(http::StatusCode),
    #[error("{0}")]
    Body(BoxError),
    #[error("{0}")]
    Json(serde_json::Error),
    #[error("an edge leads to the missing node {0}")]
    MissingNode(usize),
    #[error("no node for conditional update {0}")]
    MissingConditionalNode(String),
    #[error("currently reconciling cluster version {version} not found in the {channel:?} channel")]
    VersionNotFound { version: String, channel: String },
}

impl Error {
    /// The reason of the condition `RetrievedUpdates`.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NoChannel => "NoChannel",
            Self::InvalidUri(_) => "InvalidURI",
            Self::Unreachable { .. } => "RemoteFailed",
            Self::Status(_) | Self::Body(_) => "ResponseFailed",
            Self::Json(_) | Self::MissingNode(_) | Self::MissingConditionalNode(_) => {
                "ResponseInvalid"
            }
            Self::VersionNotFound { .. } => "VersionNotFound",
        }
    }

    /// Whether the service is at fault, and not the cluster's settings.
    pub fn is_outage(&self) -> bool {
        !matches!(
            self,
            Self::NoChannel | Self::InvalidUri(_) | Self::VersionNotFound { .. }
        )
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Graph {
    nodes: Vec<Node>,
    /// Positions in `nodes`: from, to.
    edges: Vec<(usize, usize)>,
    conditional_edges: Vec<ConditionalEdges>,
}

#[derive(Deserialize)]
struct Node {
    version: Version,
    payload: String,
    #[serde(default)]
    metadata: kubestage_openshift::Labels,
}

/// Edges that share their risks.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ConditionalEdges {
    edges: Vec<VersionEdge>,
    risks: Vec<Risk>,
}

#[derive(Deserialize)]
struct VersionEdge {
    from: String,
    to: String,
}

/// The updates that a graph offers to a cluster on one release.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Offer {
    /// The graph's own entry for the cluster's release.
    pub current: ReleaseRef,
    pub plain: Vec<ReleaseRef>,
    pub conditional: Vec<ConditionalUpdate>,
}

impl Node {
    fn reference(&self) -> ReleaseRef {
        let channels = self
            .metadata
            .get("io.openshift.upgrades.graph.release.channels");
        let mut channels: Vec<_> = channels
            .iter()
            .flat_map(|list| list.split(','))
            .map(str::to_owned)
            .collect();
        channels.sort();
        let url = self.metadata.get("url").cloned().unwrap_or_default();
        ReleaseRef {
            version: self.version.to_string(),
            image: self.payload.clone(),
            url,
            channels,
        }
    }
}

impl Graph {
    /// The release table as a graph. A channel like `stable-4.9` holds that minor and its
    /// neighbours, without nightlies.
    pub fn built_in(channel: &str, current: &Release) -> Self {
        let Some((risk @ ("stable" | "fast" | "eus" | "candidate"), minor)) =
            channel.split_once("-4.")
        else {
            return Self::default();
        };
        let in_channel = |release: &Release| {
            let fit = !release.version().contains('-')
                || (risk == "candidate" && release.version().contains("-rc."));
            fit && minor
                .parse::<u32>()
                .is_ok_and(|minor| minor.abs_diff(release.minor()) <= 1)
        };
        let others = Release::all().filter(|release| release.version() != current.version());
        let mut releases: Vec<_> = others.chain([current.clone()]).filter(in_channel).collect();
        releases.sort_by_key(|release| release.version().parse::<Version>().ok());

        let pairs = (0..releases.len())
            .flat_map(|from| (from + 1..releases.len()).map(move |to| (from, to)));
        let edges = pairs
            .filter(|(from, to)| releases[*to].minor() - releases[*from].minor() <= 1)
            .collect();
        let node = |it: &Release| Node {
            version: Version::parse(it.version())
                .unwrap_or_else(|_| Version::new(4, it.minor().into(), 0)),
            payload: it.image(),
            metadata: Default::default(),
        };
        Self {
            nodes: releases.iter().map(node).collect(),
            edges,
            conditional_edges: Vec::new(),
        }
    }

    /// The graph as it is read by a release from before conditional edges.
    pub fn without_conditional_edges(self) -> Self {
        Self {
            conditional_edges: Vec::new(),
            ..self
        }
    }

    pub fn offer(&self, version: &str, channel: &str) -> Result<Offer, Error> {
        let Some(here) = self.position_of(version) else {
            return Err(Error::VersionNotFound {
                version: version.to_owned(),
                channel: channel.to_owned(),
            });
        };
        let mut plain = Vec::new();
        for (_, to) in self.edges.iter().filter(|(from, _)| *from == here) {
            plain.push(
                self.nodes
                    .get(*to)
                    .ok_or(Error::MissingNode(*to))?
                    .reference(),
            );
        }
        let mut conditional = Vec::new();
        for ConditionalEdges { edges, risks } in &self.conditional_edges {
            for VersionEdge { to, .. } in edges.iter().filter(|edge| edge.from == version) {
                let position = self
                    .position_of(to)
                    .ok_or_else(|| Error::MissingConditionalNode(to.clone()))?;
                let node = &self.nodes[position];
                conditional.push(ConditionalUpdate::new(node.reference(), risks));
            }
        }
        // A conditional edge overrides a plain one, even if it is then dropped for being unusable
        // or a duplicate.
        plain.retain(|update| {
            conditional
                .iter()
                .all(|other| other.release.image != update.image)
        });
        conditional.retain(ConditionalUpdate::is_usable);
        let images: Vec<_> = conditional
            .iter()
            .map(|update| update.release.image.clone())
            .collect();
        conditional.retain(|update| {
            images
                .iter()
                .filter(|image| **image == update.release.image)
                .count()
                == 1
        });
        Ok(Offer {
            current: self.nodes[here].reference(),
            plain,
            conditional,
        })
    }

    fn position_of(&self, version: &str) -> Option<usize> {
        let version: Version = version.parse().ok()?;
        self.nodes.iter().position(|node| node.version == version)
    }
}

/// The key that sorts releases with the newest first.
pub(super) fn newest_first(release: &ReleaseRef) -> std::cmp::Reverse<Option<Version>> {
    std::cmp::Reverse(release.version.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offered(version: &str, channel: &str) -> Result<String, &'static str> {
        let graph = Graph::built_in(channel, &version.parse().unwrap());
        let mut updates = graph
            .offer(version, channel)
            .map_err(|error| error.reason())?
            .plain;
        updates.sort_by_key(newest_first);
        Ok(updates
            .into_iter()
            .map(|update| update.version)
            .collect::<Vec<_>>()
            .join(" "))
    }

    #[test]
    fn the_table_leads_to_later_patches_and_the_next_minor() {
        assert_eq!(offered("4.9.5", "stable-4.9"), Ok("4.10.0 4.9.19".into()));
        assert_eq!(offered("4.9.19", "stable-4.10"), Ok("4.10.0".into()));
        assert_eq!(
            offered("4.14.0", "candidate-4.15"),
            Ok("4.15.2 4.15.0 4.15.0-rc.0".into())
        );
        assert_eq!(
            offered("4.9.0-0.nightly-2022-01-27-035211", "stable-4.9"),
            Err("VersionNotFound")
        );
        assert_eq!(offered("4.9.19", "stable-4.15"), Err("VersionNotFound"));
    }
}
