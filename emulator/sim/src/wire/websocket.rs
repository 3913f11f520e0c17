//! Streams a response's body over a WebSocket (RFC 6455).
//!
//! A service calls [`accept`] with the request's headers and an ordinary streaming body, and
//! returns the `101` that it gets. The body stays as it is on its way out, so faults can act on it
//! as on any other. Only at the socket is it cut into messages. Nothing that the client sends is
//! used.

use bytes::{Buf, BytesMut};
use futures::{SinkExt, StreamExt};
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use tokio::io::AsyncWriteExt;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tower::BoxError;

use super::Stream;
use crate::Body;

/// Where one message ends in a body, and the next begins.
#[derive(Clone, Copy, Debug)]
pub enum Messages {
    /// Each line is a text message, with its line break.
    Lines,
    /// Each binary message follows its length in four bytes, which are not sent.
    LengthPrefixed,
    /// Each chunk is a binary message.
    Chunks,
}

impl Messages {
    /// Takes the first message out of `unsent`, if all of it is there.
    fn take(self, unsent: &mut BytesMut) -> Option<Message> {
        match self {
            Self::Lines => {
                let end = unsent.iter().position(|byte| *byte == b'\n')?;
                Some(Message::text(
                    String::from_utf8_lossy(&unsent.split_to(end + 1)).into_owned(),
                ))
            }
            Self::LengthPrefixed => {
                let (length, rest) = unsent.split_first_chunk()?;
                let length = rest.get(..u32::from_be_bytes(*length) as usize)?.len();
                unsent.advance(4);
                Some(Message::binary(unsent.split_to(length)))
            }
            Self::Chunks => (!unsent.is_empty()).then(|| Message::binary(unsent.split())),
        }
    }
}

/// Whether a request with these headers asks for a WebSocket.
pub fn is_requested(headers: &HeaderMap) -> bool {
    let has = |name, word: &str| {
        let text = headers
            .get(name)
            .and_then(|value: &HeaderValue| value.to_str().ok())
            .unwrap_or_default();
        text.split(',')
            .any(|each| each.trim().eq_ignore_ascii_case(word))
    };
    has(header::UPGRADE, "websocket") && has(header::CONNECTION, "upgrade")
}

/// The response that agrees to the handshake with the client's `key`, and then sends `body` as
/// `messages`.
pub fn accept(key: &str, messages: Messages, body: Body) -> Response<Body> {
    let proof = HeaderValue::from_str(&derive_accept_key(key.as_bytes()))
        .expect("base64 is fit for a header");
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    response
        .headers_mut()
        .insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    response
        .headers_mut()
        .insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    response
        .headers_mut()
        .insert(header::SEC_WEBSOCKET_ACCEPT, proof);
    response.extensions_mut().insert(messages);
    response
}

/// Sends `body` until it ends or the client leaves.
pub(super) async fn send(
    socket: impl Stream,
    messages: Messages,
    body: Body,
) -> Result<(), BoxError> {
    // Clients send next to nothing, and there may be thousands of them.
    let config = WebSocketConfig::default().read_buffer_size(1024);
    let mut socket = WebSocketStream::from_raw_socket(socket, Role::Server, Some(config)).await;
    let mut chunks = body.into_data_stream();
    let mut unsent = BytesMut::new();
    loop {
        tokio::select! {
            biased;
            // Reading is what answers a ping or a close.
            received = socket.next() => {
                if received.transpose()?.is_none() {
                    return Ok(());
                }
            }
            chunk = chunks.next() => {
                let Some(chunk) = chunk.transpose()? else { break };
                unsent.extend_from_slice(&chunk);
                while let Some(message) = messages.take(&mut unsent) {
                    socket.send(message).await?;
                }
            }
        }
    }
    socket
        .close(Some(CloseFrame {
            code: CloseCode::Normal,
            reason: "".into(),
        }))
        .await?;
    Ok(socket.get_mut().shutdown().await?)
}
