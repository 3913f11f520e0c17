//! The scenario's `mocks`: wiremock servers under stable names on the emulated network.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use kubestage_sim::{Body, HttpService, Listener, Network, Span, outside};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tower::BoxError;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use crate::{
    journal::Verb,
    probes::Probes,
    scenario::{self, MockRule},
};

/// Carries a rule's delay back out of wiremock, which would wait in real time.
const DELAY_HEADER: &str = "x-kubestage-delay";

/// A call to a mock, as the `requests` kind shows it.
#[derive(Serialize, JsonSchema)]
pub(crate) struct RecordedRequest {
    /// The mock's name, without `.mock`.
    mock: String,
    method: String,
    path: String,
    query: BTreeMap<String, String>,
    /// By lowercase name.
    headers: BTreeMap<String, String>,
    body: String,
    /// The body, if it is JSON.
    json: Value,
    /// The status of the answer: 404 if no rule matched.
    status: u16,
}

/// The host name of a mock.
pub(crate) fn host(name: &str) -> String {
    format!("{}.mock", name.trim_end_matches(".mock"))
}

pub(crate) fn compile(rule: &MockRule) -> Result<Mock, String> {
    let mut mock = Mock::given(matchers::any());
    if let Some(method) = &rule.method {
        let parsed = Method::from_bytes(method.to_uppercase().as_bytes());
        mock = mock.and(matchers::method(parsed.map_err(|_| format!("`{method}` is not an HTTP method"))?));
    }
    if let Some(path) = rule.path.clone() {
        if !path.starts_with('/') || path.contains('?') {
            return Err("a path starts with `/`, and its parameters go under `query`".to_owned());
        }
        mock = mock.and(move |request: &wiremock::Request| request.url.path() == path);
    }
    mock = rule.query.iter().fold(mock, |mock, (name, value)| mock.and(matchers::query_param(name, value)));
    let status = rule.status.unwrap_or(200);
    let status = StatusCode::from_u16(status).ok().filter(|_| status >= 200).ok_or("a status is from 200 to 999")?;
    let mut answer = match &rule.body {
        None => ResponseTemplate::new(status),
        Some(Value::String(text)) => ResponseTemplate::new(status).set_body_string(text),
        Some(json) => ResponseTemplate::new(status).set_body_json(json),
    };
    let delay = rule.delay.map(|delay| (DELAY_HEADER.to_owned(), delay.to_string()));
    for (name, value) in rule.headers.clone().into_iter().chain(delay) {
        let header = name.parse::<HeaderName>().ok().zip(value.parse::<HeaderValue>().ok());
        let (name, value) = header.ok_or_else(|| format!("`{name}: {value}` is not an HTTP header"))?;
        answer = answer.insert_header(name, value);
    }
    let mock = mock.respond_with(answer);
    Ok(match rule.times {
        Some(times) => mock.up_to_n_times(times.get()),
        None => mock,
    })
}

/// The running mocks, by host name.
pub(crate) struct Mocks(BTreeMap<String, (Arc<MockServer>, Listener)>);

impl Mocks {
    pub(crate) fn start(declared: &scenario::Mocks, network: &Network, probes: &Probes) -> Result<Self, String> {
        let mut servers = BTreeMap::new();
        let calls = Arc::new(AtomicUsize::new(0));
        for name in declared.keys() {
            let server = Arc::new(outside::block_on(MockServer::builder().disable_request_recording().start()));
            let front = Front { name: host(name), url: server.uri(), probes: probes.clone(), calls: calls.clone() };
            let service = tower::service_fn(move |request| front.clone().forward(request));
            servers.insert(host(name), (server, network.listen(host(name), HttpService::new(service))));
        }
        let mocks = Self(servers);
        mocks.replace(declared).map(|()| mocks)
    }

    /// Gives each named mock these rules in place of its own.
    pub(crate) fn replace(&self, replaced: &scenario::Mocks) -> Result<(), String> {
        for (name, rules) in replaced {
            let server = self.0.get(&host(name)).ok_or_else(|| format!("there is no mock `{name}`"))?.0.clone();
            let rules: Vec<Mock> = rules.iter().map(compile).collect::<Result<_, _>>()?;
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
    probes: Probes,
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
            headers: parts.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect(),
            body: String::from_utf8_lossy(&body).into_owned(),
            json: serde_json::from_slice(&body).unwrap_or_default(),
            status: 0,
        };
        parts.uri = format!("{}{}", self.url, parts.uri.path_and_query().map_or("/", |it| it.as_str())).parse()?;
        // Blocking keeps virtual time still, and keeps calls in order.
        let mut answer: Response<Bytes> = outside::block_on(async move {
            let client = Client::builder(TokioExecutor::new()).build_http();
            let (parts, body) = client.request(Request::from_parts(parts, Full::new(body))).await?.into_parts();
            Ok::<_, BoxError>(Response::from_parts(parts, body.collect().await?.to_bytes()))
        })?;
        recorded.status = answer.status().as_u16();
        let name = format!("{}-{}", recorded.mock, self.calls.fetch_add(1, Ordering::Relaxed));
        let labels = BTreeMap::from([("mock".to_owned(), recorded.mock.clone())]);
        self.probes.record(Verb::Create, "requests", ("", &name), &labels, &recorded);
        answer.headers_mut().remove(http::header::DATE);
        if let Some(delay) = answer.headers_mut().remove(DELAY_HEADER) {
            tokio::time::sleep(text(&delay).parse::<Span>()?.into()).await;
        }
        Ok(answer.map(Body::from))
    }
}
