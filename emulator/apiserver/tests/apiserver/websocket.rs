//! Tests of watches and logs over a WebSocket, byte for byte.
//!
//! The client is written out here, over a pipe in memory, so that the tests see each frame. The
//! recorded cases cover the handshake's refusals.

use kubestage_apiserver::ApiServer;
use kubestage_sim::wire;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

use crate::support::{Client, MAPS, PODS, config_map, pod};

// The first byte of a final frame of each kind.
const TEXT: u8 = 0x81;
const BINARY: u8 = 0x82;
const CLOSE: u8 = 0x88;
const PING: u8 = 0x89;
const PONG: u8 = 0x8a;

struct Socket {
    stream: BufReader<DuplexStream>,
    /// The status line and the headers of the answer.
    head: String,
}

impl Socket {
    async fn open(server: &ApiServer, path: &str, headers: &str) -> Self {
        let (near, far) = tokio::io::duplex(4096);
        tokio::spawn(wire::serve(far, server.guarded_service("secret")));
        let mut stream = BufReader::new(near);
        // The key is the example of RFC 6455.
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: localhost\r\nOrigin: http://localhost\r\nConnection: Upgrade\r\n\
             Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
             {headers}\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(stream.read_line(&mut head).await.unwrap(), 0, "{head}");
        }
        assert!(
            head.starts_with("HTTP/1.1 101") && head.contains("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="),
            "{head}"
        );
        Self { stream, head }
    }

    async fn send(&mut self, first_byte: u8, payload: &[u8]) {
        let mask = [1, 2, 3, 4];
        let masked = payload
            .iter()
            .zip(mask.iter().cycle())
            .map(|(byte, mask)| byte ^ mask);
        let frame: Vec<u8> = [first_byte, 0x80 | payload.len() as u8]
            .into_iter()
            .chain(mask)
            .chain(masked)
            .collect();
        self.stream.write_all(&frame).await.unwrap();
    }

    async fn receive(&mut self) -> (u8, Vec<u8>) {
        let first_byte = self.stream.read_u8().await.unwrap();
        let length = match self.stream.read_u8().await.unwrap() {
            126 => self.stream.read_u16().await.unwrap().into(),
            127 => self.stream.read_u64().await.unwrap() as usize,
            length => length.into(),
        };
        let mut payload = vec![0; length];
        self.stream.read_exact(&mut payload).await.unwrap();
        (first_byte, payload)
    }
}

const BEARER: &str = "Authorization: Bearer secret";

#[tokio::test(start_paused = true)]
async fn each_event_is_a_text_message_and_the_timeout_closes_the_socket() {
    let server = ApiServer::builder().build();
    let admin = Client(server.admin_service());
    admin.create(MAPS, &config_map("small", json!({}))).await;
    admin
        .create(
            MAPS,
            &config_map("tall", json!({"key": "x".repeat(70_000)})),
        )
        .await;
    let mut socket = Socket::open(
        &server,
        &format!("{MAPS}?watch=1&timeoutSeconds=60"),
        BEARER,
    )
    .await;
    admin.create(MAPS, &config_map("late", json!({}))).await;

    for name in ["small", "tall", "late"] {
        let (first_byte, payload) = socket.receive().await;
        let event: Value = serde_json::from_slice(&payload).unwrap();
        assert_eq!(
            (first_byte, &event["object"]["metadata"]["name"]),
            (TEXT, &json!(name))
        );
    }
    assert_eq!(
        socket.receive().await,
        (CLOSE, 1000_u16.to_be_bytes().to_vec())
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_is_ignored_and_a_ping_and_a_close_are_answered() {
    let mut socket = Socket::open(
        &ApiServer::builder().build(),
        &format!("{MAPS}?watch=1"),
        BEARER,
    )
    .await;
    socket.send(TEXT, b"hello").await;
    socket.send(PING, b"there?").await;
    assert_eq!(socket.receive().await, (PONG, b"there?".to_vec()));
    let asked = tokio::time::Instant::now();
    socket.send(CLOSE, &[]).await;
    assert_eq!(
        (socket.receive().await.0, asked.elapsed().as_secs()),
        (CLOSE, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn protobuf_events_are_binary_messages_without_a_length() {
    let headers = format!("{BEARER}\r\nAccept: application/vnd.kubernetes.protobuf");
    let mut socket = Socket::open(
        &ApiServer::builder().build(),
        "/api/v1/namespaces?watch=1",
        &headers,
    )
    .await;
    for _ in 0..4 {
        let (first_byte, payload) = socket.receive().await;
        assert_eq!((first_byte, &payload[..7]), (BINARY, &b"\x0a\x05ADDED"[..]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_may_come_as_a_subprotocol_and_is_not_repeated() {
    let server = ApiServer::builder()
        .pod_logs(|_| Some("one\ntwo\n".to_owned()))
        .build();
    Client(server.admin_service()).create(PODS, &pod("a")).await;
    let protocols =
        "Sec-WebSocket-Protocol: base64url.bearer.authorization.k8s.io.c2VjcmV0, binary.k8s.io";
    let mut socket = Socket::open(&server, &format!("{PODS}/a/log"), protocols).await;
    assert!(
        socket
            .head
            .contains("sec-websocket-protocol: binary.k8s.io\r\n"),
        "{}",
        socket.head
    );
    assert_eq!(socket.receive().await, (BINARY, b"one\ntwo\n".to_vec()));
}
