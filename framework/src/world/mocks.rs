//! Serves a scenario's `mocks`: HTTP servers with scripted answers, at `http://NAME.mock` on the
//! emulated network.
//!
//! Each is a wiremock server on loopback, which matches the rules. A front on the emulated network
//! passes calls on to it, records them in the journal as `requests`, and waits out a rule's delay
//! in cluster time.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use kubestage_sim::{Body, HttpService, Listener, Network, Span, outside};
use serde_json::Value;
use tower::BoxError;
use wiremock::{Mock, MockServer};

use crate::{
    journal::{RecordedRequest, Verb},
    scenario::{
        self,
        mock::{DELAY_HEADER, MockError, MockRule, host},
    },
    world::read_only::Recorder,
};

/// The running mocks, by host name.
pub(crate) struct Mocks(BTreeMap<String, (Arc<MockServer>, Listener)>);

impl Mocks {
    pub(crate) fn start(
        declared: &scenario::Mocks,
        network: &Network,
        recorder: &Recorder,
    ) -> Result<Self, MockError> {
        let mut servers = BTreeMap::new();
        let calls = Arc::new(AtomicUsize::new(0));
        for name in declared.keys() {
            let server = Arc::new(outside::block_on(
                MockServer::builder().disable_request_recording().start(),
            ));
            let front = Front {
                name: host(name),
                url: server.uri(),
                recorder: recorder.clone(),
                calls: calls.clone(),
            };
            let service = tower::service_fn(move |request| front.clone().forward(request));
            servers.insert(
                host(name),
                (
                    server,
                    network.listen(host(name), HttpService::new(service)),
                ),
            );
        }
        let mocks = Self(servers);
        mocks.replace(declared)?;
        Ok(mocks)
    }

    /// Gives each named mock these rules in place of its own.
    pub(crate) fn replace(&self, replaced: &scenario::Mocks) -> Result<(), MockError> {
        for (name, rules) in replaced {
            let (server, _) = self
                .0
                .get(&host(name))
                .ok_or_else(|| MockError::Unknown(name.clone()))?;
            let server = server.clone();
            let rules: Vec<Mock> = rules
                .iter()
                .map(MockRule::compile)
                .collect::<Result<_, _>>()?;
            outside::block_on(async move {
                server.reset().await;
                for rule in rules {
                    server.register(rule).await;
                }
            });
        }
        Ok(())
    }
}

/// Carries calls from the emulated network to one server.
#[derive(Clone)]
struct Front {
    name: String,
    url: String,
    recorder: Recorder,
    calls: Arc<AtomicUsize>,
}

impl Front {
    async fn forward(self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let (mut parts, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let mut recorded = RecordedRequest {
            mock: self.name.trim_end_matches(".mock").to_owned(),
            method: parts.method.to_string(),
            path: parts.uri.path().to_owned(),
            query: query.into_owned().collect(),
            headers: parts
                .headers
                .iter()
                .map(|(name, value)| (name.to_string(), text(value)))
                .collect(),
            body: String::from_utf8_lossy(&body).into_owned(),
            json: serde_json::from_slice(&body).unwrap_or(Value::Null),
            status: 0,
        };
        parts.uri = format!(
            "{}{}",
            self.url,
            parts.uri.path_and_query().map_or("/", |it| it.as_str())
        )
        .parse()?;
        // Block the cluster's thread for the call. Virtual time then stands still, and calls stay
        // in order.
        let mut answer: Response<Bytes> = outside::block_on(async move {
            let client = Client::builder(TokioExecutor::new()).build_http();
            let (parts, body) = client
                .request(Request::from_parts(parts, Full::new(body)))
                .await?
                .into_parts();
            Ok::<_, BoxError>(Response::from_parts(
                parts,
                body.collect().await?.to_bytes(),
            ))
        })?;
        recorded.status = answer.status().as_u16();
        let name = format!(
            "{}-{}",
            recorded.mock,
            self.calls.fetch_add(1, Ordering::Relaxed)
        );
        let labels = BTreeMap::from([("mock".to_owned(), recorded.mock.clone())]);
        self.recorder
            .record(Verb::Create, "requests", "", &name, &labels, &recorded);
        answer.headers_mut().remove(http::header::DATE);
        if let Some(delay) = answer.headers_mut().remove(DELAY_HEADER) {
            tokio::time::sleep(text(&delay).parse::<Span>()?.into()).await;
        }
        Ok(answer.map(Body::from))
    }
}
