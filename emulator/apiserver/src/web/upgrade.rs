//! Turns the answer to a watch or a log request into a WebSocket, for a client that asked for one.
//!
//! The handshake is checked after the request itself, so an ordinary failure is still an ordinary Status.
//! Follows `pkg/endpoints/handlers/watch.go` of k8s.io/apiserver.

use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use kubestage_sim::Body;
use kubestage_sim::wire::websocket::{self, Messages};

use super::header as text;
use crate::auth::TOKEN_PROTOCOL;

/// The subprotocols that the client offers, with the one that only carries its token.
pub(crate) fn offered_protocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).into_iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(str::trim).filter(|protocol| !protocol.is_empty())
}

fn protocols(headers: &HeaderMap) -> Vec<&str> {
    offered_protocols(headers).filter(|protocol| !protocol.starts_with(TOKEN_PROTOCOL)).collect()
}

/// A watch has no subprotocol of its own. It takes whichever is offered, but cannot choose among several.
pub(super) fn watch(headers: &HeaderMap, messages: Messages, events: Body) -> Response<Body> {
    let protocol = match protocols(headers)[..] {
        _ if text(headers, header::ORIGIN).is_empty() => Err(StatusCode::FORBIDDEN),
        [] => Ok(None),
        [only] => Ok(Some(only)),
        _ => Err(StatusCode::BAD_REQUEST),
    };
    shake_hands(headers, protocol, messages, events)
}

pub(super) fn log(headers: &HeaderMap, lines: Body) -> Response<Body> {
    const BINARY: &str = "binary.k8s.io";
    let protocol = match protocols(headers) {
        offered if offered.is_empty() => Ok(None),
        offered if offered.contains(&BINARY) => Ok(Some(BINARY)),
        _ => Err(StatusCode::FORBIDDEN),
    };
    shake_hands(headers, protocol, Messages::Chunks, lines)
}

fn shake_hands(
    headers: &HeaderMap,
    protocol: Result<Option<&str>, StatusCode>,
    messages: Messages,
    body: Body,
) -> Response<Body> {
    let key = text(headers, header::SEC_WEBSOCKET_KEY);
    if key.is_empty() {
        return refusal(StatusCode::BAD_REQUEST, "mismatch challenge/response");
    }
    if text(headers, header::SEC_WEBSOCKET_VERSION) != "13" {
        let mut response = refusal(StatusCode::BAD_REQUEST, "missing or bad WebSocket Version");
        response.headers_mut().insert(header::SEC_WEBSOCKET_VERSION, 13.into());
        return response;
    }
    match protocol {
        Ok(protocol) => {
            let mut response = websocket::accept(key, messages, body);
            if let Some(protocol) = protocol.and_then(|protocol| HeaderValue::from_str(protocol).ok()) {
                response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, protocol);
            }
            response
        }
        Err(code) => refusal(code, ""),
    }
}

fn refusal(code: StatusCode, explanation: &'static str) -> Response<Body> {
    let mut response = Response::new(explanation.into());
    *response.status_mut() = code;
    response
}
