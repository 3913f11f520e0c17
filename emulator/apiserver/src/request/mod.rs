//! What a request says, apart from its body: who makes it, what it is for, and its query.
//!
//! These are plain values, so that every stage can use them. `web` reads the [`Target`] and the
//! [`Query`] from the URL, and `auth` finds the [`User`].

mod query;
mod target;
pub(crate) mod user;

use http::{HeaderMap, header};

pub(crate) use self::query::Query;
pub(crate) use self::target::Target;
pub(crate) use self::user::User;

/// A browser cannot set headers on a WebSocket, so it offers its token as a subprotocol that starts
/// like this.
pub(crate) const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

/// The value of a header. It is empty if the header is missing or is not text.
pub(crate) fn header(headers: &HeaderMap, name: impl header::AsHeaderName) -> &str {
    headers
        .get(name)
        .and_then(|value| str::from_utf8(value.as_bytes()).ok())
        .unwrap_or_default()
}

/// The WebSocket subprotocols that the client offers, including the one that only carries its
/// token.
pub(crate) fn offered_protocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers
        .get_all(header::SEC_WEBSOCKET_PROTOCOL)
        .into_iter()
        .filter_map(|list| list.to_str().ok());
    lists
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|protocol| !protocol.is_empty())
}
