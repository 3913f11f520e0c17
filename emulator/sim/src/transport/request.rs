//! What a request asks for, read from its method and URI.
//!
//! Faults are aimed by verb and resource, and requests are counted by them. The transport also
//! serves real API servers, so it reads the path itself instead of asking the server.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/request/requestinfo.go`.
//!
//! Differences: all verbs that write are one class, and a subresource counts as its resource.

use http::{Method, Uri};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The classes of request that a fault tells apart.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Verb {
    /// Reads one object.
    Get,
    /// Reads a collection.
    List,
    /// Opens a watch.
    Watch,
    /// Creates, updates, patches or deletes.
    Write,
}

/// Who asked for what.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RequestKind {
    /// The client's [actor](crate::Identity::acting_for).
    pub actor: String,
    /// The class of the request.
    pub verb: Verb,
    /// The plural name of the resource; empty for discovery.
    pub resource: String,
}

impl RequestKind {
    pub(super) fn of(actor: &str, method: &Method, uri: &Uri) -> Self {
        let segments: Vec<&str> = uri
            .path()
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        let scoped = match segments.as_slice() {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let rest = match scoped {
            // These two are subresources of the Namespace itself, not resources inside it.
            ["namespaces", _, "status" | "finalize"] => scoped,
            ["namespaces", _, rest @ ..] if !rest.is_empty() => rest,
            _ => scoped,
        };
        let asks_to_watch = |pair: &str| matches!(pair, "watch=true" | "watch=True" | "watch=1");
        let watches = uri
            .query()
            .is_some_and(|query| query.split('&').any(asks_to_watch));
        let verb = match rest.len() {
            _ if method != Method::GET => Verb::Write,
            _ if watches => Verb::Watch,
            1 => Verb::List,
            _ => Verb::Get,
        };
        Self {
            actor: actor.to_owned(),
            verb,
            resource: rest.first().copied().unwrap_or_default().to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_give_their_verb_and_resource() {
        let cases = [
            (Method::GET, "/api/v1/namespaces", Verb::List, "namespaces"),
            (Method::GET, "/api/v1/namespaces/a", Verb::Get, "namespaces"),
            (
                Method::PUT,
                "/api/v1/namespaces/a/finalize",
                Verb::Write,
                "namespaces",
            ),
            (
                Method::GET,
                "/api/v1/namespaces/a/pods?&watch=true",
                Verb::Watch,
                "pods",
            ),
            (
                Method::PATCH,
                "/apis/apps/v1/namespaces/a/deployments/b/status",
                Verb::Write,
                "deployments",
            ),
            (Method::GET, "/apis/apps/v1", Verb::Get, ""),
        ];
        for (method, uri, verb, resource) in cases {
            let kind = RequestKind::of("a", &method, &uri.parse().unwrap());
            assert_eq!(
                (kind.verb, kind.resource.as_str()),
                (verb, resource),
                "{uri}"
            );
        }
    }
}
