//! What a request asks for, read from its method, path and query.

use std::borrow::Cow;

use http::Method;

use crate::selector::parse_fields;
use crate::status::{ApiError, Result};

/// The query string. Of a repeated key, `get` gives the first value.
#[derive(Clone, Default)]
pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub(crate) fn parse(text: &str) -> Self {
        Self(form_urlencoded::parse(text.as_bytes()).into_owned().collect())
    }

    pub(crate) fn all<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(each, _)| each == key).map(|(_, value)| value.as_str())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn find(&self, key: &str) -> Option<&str> {
        self.all(key).next()
    }

    pub(crate) fn get(&self, key: &str) -> &str {
        self.find(key).unwrap_or_default()
    }

    /// Anything but `0` and `false` is true.
    pub(crate) fn switch(&self, key: &str) -> Option<bool> {
        self.find(key).map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub(crate) fn flag(&self, key: &str) -> bool {
        self.switch(key) == Some(true)
    }

    pub(crate) fn int(&self, key: &str) -> Result<Option<i64>> {
        let invalid = |text| ApiError::bad_request(format_args!("strconv.ParseInt: parsing {text:?}: invalid syntax"));
        self.find(key).map(|text| text.parse().map_err(|_| invalid(text))).transpose()
    }
}

/// A request in the terms that authorization uses. Without a resource, only `verb` and `path` count.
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

pub(super) fn decode_path(path: &str) -> Cow<'_, str> {
    percent_encoding::percent_decode_str(path).decode_utf8_lossy()
}

impl<'a> Target<'a> {
    /// Also returns how many segments are left over after the subresource.
    pub(super) fn parse(method: &Method, path: &'a str, query: &Query) -> (Self, usize) {
        let segments: Vec<_> = path.trim_matches('/').split('/').collect();
        let (group, version, rest) = match &segments[..] {
            ["api", version, rest @ ..] if !rest.is_empty() => ("", *version, rest),
            ["apis", group, version, rest @ ..] if !rest.is_empty() => (*group, *version, rest),
            _ => {
                let verbs = ["get", "head", "post", "put", "patch", "delete", "options"];
                let verb =
                    verbs.into_iter().find(|verb| verb.eq_ignore_ascii_case(method.as_str())).unwrap_or_default();
                return (Self { verb, path, ..Self::default() }, 0);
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
        let [resource, name, subresource] = [0, 1, 2].map(|index| rest.get(index).copied().unwrap_or_default());
        let verb = match (method.as_str(), name.is_empty()) {
            ("GET" | "HEAD", collection) if watch_path || (collection && query.flag("watch")) => "watch",
            ("GET" | "HEAD", true) => "list",
            ("GET" | "HEAD", false) => "get",
            ("POST", _) => "create",
            ("PUT", _) => "update",
            ("PATCH", _) => "patch",
            ("DELETE", true) => "deletecollection",
            ("DELETE", false) => "delete",
            _ => "",
        };
        (Self { verb, path, group, version, resource, subresource, namespace, name }, rest.len().saturating_sub(3))
    }

    /// What follows the subresource in the path of a proxy request.
    pub(super) fn proxied_path(&self) -> &'a str {
        // The slashes of `/api/v1/nodes/NAME/proxy`, and two more for a namespace.
        let slashes = if self.namespace.is_empty() { 5 } else { 7 };
        self.path.match_indices('/').nth(slashes).map_or("", |(at, _)| &self.path[at..])
    }

    /// The one name that a list or watch selects, which is what a rule's `resourceNames` must allow.
    pub(super) fn selected_name(&self, query: &Query) -> Option<String> {
        let terms =
            parse_fields(query.find("fieldSelector").filter(|_| matches!(self.verb, "list" | "watch"))?).ok()?;
        terms
            .into_iter()
            .find(|term| term.equal && term.field == "metadata.name" && self.name.is_empty())
            .map(|term| term.value)
    }
}
