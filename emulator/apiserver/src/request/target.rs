//! What a request asks for, read from its method, path and query.
//!
//! The path is only split here. Whether such a resource exists is found out later, since
//! authorization comes first.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/request/requestinfo.go`.

use http::Method;

use crate::request::Query;
use crate::selector::parse_fields;

/// A request in the terms that authorization uses. Without a resource, only `verb` and `path`
/// count.
#[derive(Clone, Copy, Default)]
pub(crate) struct Target<'a> {
    pub(crate) verb: &'a str,
    pub(crate) path: &'a str,
    pub(crate) group: &'a str,
    pub(crate) version: &'a str,
    pub(crate) resource: &'a str,
    pub(crate) subresource: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
}

impl<'a> Target<'a> {
    /// Also returns how many segments are left over after the subresource.
    pub(crate) fn parse(method: &Method, path: &'a str, query: &Query) -> (Self, usize) {
        let segments: Vec<_> = path.trim_matches('/').split('/').collect();
        let (group, version, rest) = match &segments[..] {
            ["api", version, rest @ ..] if !rest.is_empty() => ("", *version, rest),
            ["apis", group, version, rest @ ..] if !rest.is_empty() => (*group, *version, rest),
            _ => {
                let verbs = ["get", "head", "post", "put", "patch", "delete", "options"];
                let verb = verbs
                    .into_iter()
                    .find(|verb| verb.eq_ignore_ascii_case(method.as_str()))
                    .unwrap_or_default();
                return (
                    Self {
                        verb,
                        path,
                        ..Self::default()
                    },
                    0,
                );
            }
        };
        let (watch_path, rest) = match rest {
            ["watch", rest @ ..] if !rest.is_empty() => (true, rest),
            _ => (false, rest),
        };
        let (namespace, rest) = match rest {
            ["namespaces", name] | ["namespaces", name, "status" | "finalize"] => (*name, rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let [resource, name, subresource] =
            [0, 1, 2].map(|index| rest.get(index).copied().unwrap_or_default());
        let verb = match (method.as_str(), name.is_empty()) {
            ("GET" | "HEAD", collection) if watch_path || (collection && query.flag("watch")) => {
                "watch"
            }
            ("GET" | "HEAD", true) => "list",
            ("GET" | "HEAD", false) => "get",
            ("POST", _) => "create",
            ("PUT", _) => "update",
            ("PATCH", _) => "patch",
            ("DELETE", true) => "deletecollection",
            ("DELETE", false) => "delete",
            _ => "",
        };
        (
            Self {
                verb,
                path,
                group,
                version,
                resource,
                subresource,
                namespace,
                name,
            },
            rest.len().saturating_sub(3),
        )
    }

    /// What follows the subresource in the path of a proxy request.
    pub(crate) fn proxied_path(&self) -> &'a str {
        // The slashes of `/api/v1/nodes/NAME/proxy`, and two more for a namespace.
        let slashes = if self.namespace.is_empty() { 5 } else { 7 };
        self.path
            .match_indices('/')
            .nth(slashes)
            .map_or("", |(at, _)| &self.path[at..])
    }

    /// The one name that a list or watch selects, which is what a rule's `resourceNames` must
    /// allow.
    pub(crate) fn selected_name(&self, query: &Query) -> Option<String> {
        if !matches!(self.verb, "list" | "watch") || !self.name.is_empty() {
            return None;
        }
        let terms = parse_fields(query.find("fieldSelector")?).ok()?;
        let of_name = terms
            .into_iter()
            .find(|term| term.equal && term.field == "metadata.name")?;
        Some(of_name.value)
    }
}
