//! Turns the answer to a watch or a log request into a WebSocket, for a client that asked for one.
//!
//! The handshake is checked after the request itself, so an ordinary failure is still an ordinary
//! Status.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/handlers/watch.go`,
//! `k8s.io/apimachinery/pkg/util/httpstream/wsstream/stream.go`.
//!
//! Differences: A log speaks only `binary.k8s.io`.

use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use kubestage_sim::Body;
use kubestage_sim::wire::websocket::{self, Messages};

use crate::request::{TOKEN_PROTOCOL, header, offered_protocols};

fn protocols(headers: &HeaderMap) -> Vec<&str> {
    offered_protocols(headers)
        .filter(|protocol| !protocol.starts_with(TOKEN_PROTOCOL))
        .collect()
}

/// A watch has no subprotocol of its own. It takes whichever is offered, but cannot choose among
/// several.
pub(super) fn watch(headers: &HeaderMap, messages: Messages, events: Body) -> Response<Body> {
    let protocol = match protocols(headers)[..] {
        _ if header(headers, header::ORIGIN).is_empty() => Err(StatusCode::FORBIDDEN),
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
    let key = header(headers, header::SEC_WEBSOCKET_KEY);
    if key.is_empty() {
        return refusal(StatusCode::BAD_REQUEST, "mismatch challenge/response");
    }
    if header(headers, header::SEC_WEBSOCKET_VERSION) != "13" {
        let mut response = refusal(StatusCode::BAD_REQUEST, "missing or bad WebSocket Version");
        response
            .headers_mut()
            .insert(header::SEC_WEBSOCKET_VERSION, 13.into());
        return response;
    }
    match protocol {
        Ok(protocol) => {
            let mut response = websocket::accept(key, messages, body);
            if let Some(protocol) =
                protocol.and_then(|protocol| HeaderValue::from_str(protocol).ok())
            {
                response
                    .headers_mut()
                    .insert(header::SEC_WEBSOCKET_PROTOCOL, protocol);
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
