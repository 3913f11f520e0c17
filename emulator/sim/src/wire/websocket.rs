//! Streams a response's body over a WebSocket (RFC 6455).
//!
//! A service calls [`accept`] with the request's headers and an ordinary streaming body, and returns the `101` that it
//! gets. The body stays as it is on its way out, so faults can act on it as on any other. Only at the socket is it cut
//! into messages. Nothing that the client sends is used, so of reading there is only the answer to a ping or a close.

use std::io;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::{Buf, BytesMut};
use futures::StreamExt;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tower::BoxError;

use super::Stream;
use crate::Body;

/// Hashed with the client's key, to prove that the server understood the handshake.
const HANDSHAKE_SALT: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;
const FINAL: u8 = 0x80;
const MASKED: u8 = 0x80;
const NORMAL_CLOSURE: u16 = 1000;
const MAX_CONTROL_PAYLOAD: u64 = 125;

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
    fn take(self, unsent: &mut BytesMut) -> Option<(u8, BytesMut)> {
        match self {
            Self::Lines => {
                let end = unsent.iter().position(|byte| *byte == b'\n')?;
                Some((TEXT, unsent.split_to(end + 1)))
            }
            Self::LengthPrefixed => {
                let (length, rest) = unsent.split_first_chunk()?;
                let length = rest.get(..u32::from_be_bytes(*length) as usize)?.len();
                unsent.advance(4);
                Some((BINARY, unsent.split_to(length)))
            }
            Self::Chunks => (!unsent.is_empty()).then(|| (BINARY, unsent.split())),
        }
    }
}

/// Whether a request with these headers asks for a WebSocket.
pub fn is_requested(headers: &HeaderMap) -> bool {
    let has = |name, word: &str| {
        let text = headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok()).unwrap_or_default();
        text.split(',').any(|each| each.trim().eq_ignore_ascii_case(word))
    };
    has(header::UPGRADE, "websocket") && has(header::CONNECTION, "upgrade")
}

/// The response that agrees to the handshake with the client's `key`, and then sends `body` as `messages`.
pub fn accept(key: &str, messages: Messages, body: Body) -> Response<Body> {
    let proof =
        ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, [key, HANDSHAKE_SALT].concat().as_bytes());
    let proof = HeaderValue::from_str(&BASE64_STANDARD.encode(proof)).expect("base64 is fit for a header");
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    response.headers_mut().insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    response.headers_mut().insert(header::SEC_WEBSOCKET_ACCEPT, proof);
    response.extensions_mut().insert(messages);
    response
}

/// Sends `body` until it ends or the client leaves.
pub(super) async fn send(socket: impl Stream, messages: Messages, body: Body) -> Result<(), BoxError> {
    let (reader, mut writer) = tokio::io::split(socket);
    // As a stream, a frame that is half read survives the turns in which the body is served.
    let requests = futures::stream::unfold(reader, async |mut reader| Some((next_control(&mut reader).await, reader)));
    let mut requests = std::pin::pin!(requests);
    let mut chunks = body.into_data_stream();
    let mut unsent = BytesMut::new();
    loop {
        tokio::select! {
            biased;
            request = requests.next() => match request.transpose()? {
                Some((PING, payload)) => write_frame(&mut writer, PONG, &payload).await?,
                _ => break,
            },
            chunk = chunks.next() => {
                let Some(chunk) = chunk.transpose()? else { break };
                unsent.extend_from_slice(&chunk);
                while let Some((opcode, message)) = messages.take(&mut unsent) {
                    write_frame(&mut writer, opcode, &message).await?;
                }
            }
        }
    }
    write_frame(&mut writer, CLOSE, &NORMAL_CLOSURE.to_be_bytes()).await?;
    Ok(writer.shutdown().await?)
}

async fn write_frame(writer: &mut (impl AsyncWrite + Unpin), opcode: u8, payload: &[u8]) -> io::Result<()> {
    let mut frame = vec![FINAL | opcode];
    match u16::try_from(payload.len()) {
        Ok(length @ ..126) => frame.push(length as u8),
        Ok(length) => frame.extend([126].into_iter().chain(length.to_be_bytes())),
        Err(_) => frame.extend([127].into_iter().chain((payload.len() as u64).to_be_bytes())),
    }
    frame.extend_from_slice(payload);
    writer.write_all(&frame).await?;
    writer.flush().await
}

/// Reads up to the next ping or close, and returns its opcode and payload.
async fn next_control(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, Vec<u8>)> {
    loop {
        let opcode = reader.read_u8().await? & 0x0f;
        let second = reader.read_u8().await?;
        let length = match second & !MASKED {
            126 => reader.read_u16().await?.into(),
            127 => reader.read_u64().await?,
            length => length.into(),
        };
        let is_control = opcode >= CLOSE;
        if second & MASKED == 0 || (is_control && length > MAX_CONTROL_PAYLOAD) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "malformed WebSocket frame"));
        }
        let mask = reader.read_u32().await?.to_be_bytes();
        if opcode == PING || opcode == CLOSE {
            let mut payload = vec![0; length as usize];
            reader.read_exact(&mut payload).await?;
            payload.iter_mut().zip(mask.iter().cycle()).for_each(|(byte, mask)| *byte ^= mask);
            return Ok((opcode, payload));
        }
        tokio::io::copy(&mut (&mut *reader).take(length), &mut tokio::io::sink()).await?;
    }
}
