//! The rules of a scenario's `mocks`: which requests get which answer.
//!
//! A rule is compiled to one of wiremock's. That is done once before the run, to find mistakes, and
//! again by `world/mocks.rs`, which serves it.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue, Method, StatusCode};
use kubestage_sim::Span;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use wiremock::{Mock, ResponseTemplate, matchers};

/// Carries a rule's delay back out of wiremock, which would wait in real time.
pub(crate) const DELAY_HEADER: &str = "x-kubestage-delay";

/// The rules of each mock, by its name.
pub(crate) type Mocks = BTreeMap<String, Vec<MockRule>>;

/// One answer of a mock, and the requests that get it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MockRule {
    /// Only this HTTP method.
    pub method: Option<String>,
    /// Only this path.
    pub path: Option<String>,
    /// Only requests with these query parameters.
    #[serde(default)]
    pub query: BTreeMap<String, String>,
    /// Only this many requests; later ones go to the next rule.
    pub times: Option<std::num::NonZeroU64>,
    /// The status of the answer. By default, 200.
    pub status: Option<u16>,
    /// The headers of the answer.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Text is sent as it is, anything else as JSON.
    pub body: Option<Value>,
    /// How long the answer takes, in cluster time.
    pub delay: Option<Span>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum MockError {
    #[error("there is no mock `{0}`")]
    Unknown(String),
    #[error("`{0}` is not an HTTP method")]
    Method(String),
    #[error("a path starts with `/`, and its parameters go under `query`")]
    Path,
    #[error("a status is from 200 to 999")]
    Status,
    #[error("`{name}: {value}` is not an HTTP header")]
    Header { name: String, value: String },
}

/// The host name of a mock.
pub(crate) fn host(name: &str) -> String {
    format!("{}.mock", name.trim_end_matches(".mock"))
}

impl MockRule {
    pub(crate) fn compile(&self) -> Result<Mock, MockError> {
        let mut mock = Mock::given(matchers::any());
        if let Some(method) = &self.method {
            let parsed = Method::from_bytes(method.to_uppercase().as_bytes());
            mock = mock.and(matchers::method(
                parsed.map_err(|_| MockError::Method(method.clone()))?,
            ));
        }
        if let Some(path) = self.path.clone() {
            if !path.starts_with('/') || path.contains('?') {
                return Err(MockError::Path);
            }
            mock = mock.and(move |request: &wiremock::Request| request.url.path() == path);
        }
        for (name, value) in &self.query {
            mock = mock.and(matchers::query_param(name, value));
        }
        let mock = mock.respond_with(self.answer()?);
        Ok(match self.times {
            Some(times) => mock.up_to_n_times(times.get()),
            None => mock,
        })
    }

    fn answer(&self) -> Result<ResponseTemplate, MockError> {
        let status =
            StatusCode::from_u16(self.status.unwrap_or(200)).map_err(|_| MockError::Status)?;
        if status.is_informational() {
            return Err(MockError::Status);
        }
        let mut answer = match &self.body {
            None => ResponseTemplate::new(status),
            Some(Value::String(text)) => ResponseTemplate::new(status).set_body_string(text),
            Some(json) => ResponseTemplate::new(status).set_body_json(json),
        };
        let delay = self
            .delay
            .map(|delay| (DELAY_HEADER.to_owned(), delay.to_string()));
        for (name, value) in self.headers.clone().into_iter().chain(delay) {
            let (Ok(header), Ok(text)) = (name.parse::<HeaderName>(), value.parse::<HeaderValue>())
            else {
                return Err(MockError::Header { name, value });
            };
            answer = answer.insert_header(header, text);
        }
        Ok(answer)
    }
}
