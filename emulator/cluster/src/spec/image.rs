//! What the containers of an image do.

use std::collections::BTreeMap;

use kubestage_sim::{Body, Span};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ByteSize, SpecError, require};

/// What happens when an image is pulled and run: its container logs, makes its calls, runs and exits, in that order.
///
/// With neither `run` nor `exit` it runs until it is stopped, except that an init container or a container of a Job
/// exits with 0 after a second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ImageBehaviour {
    /// How long a pull takes; 2 s by default.
    pub pull: Option<Span>,
    /// Makes every pull fail with this message.
    pub pull_error: Option<String>,
    /// Lines that it logs at the start.
    pub log: Vec<String>,
    /// HTTP calls that it makes. One that fails, or gets a status of 400 or more, ends it with exit code 1.
    pub calls: Vec<Call>,
    /// How long it runs before it exits; 1 s if only `exit` is given.
    pub run: Option<Span>,
    /// Its exit code; 0 if only `run` is given.
    pub exit: Option<u8>,
    /// In each pod, this many starts exit with 1 after a second, before one behaves as described.
    pub crashes: u32,
    /// How long after its start its readiness and startup probes begin to pass.
    pub ready_after: Option<Span>,
    /// How long after its start its liveness and readiness probes begin to fail.
    pub unhealthy_after: Option<Span>,
    /// How long it takes to stop when asked. At the end of its grace period it is killed.
    pub stop: Option<Span>,
    /// The memory that it uses. Over its limit it is killed; on a node that runs short it may be evicted.
    pub memory: Option<ByteSize>,
}

/// An HTTP request to a mock, a Service or a pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Call {
    /// Such as `http://bmc.mock/redfish/v1`.
    pub url: String,
    /// GET by default, or POST if there is a body.
    #[serde(default)]
    pub method: Option<String>,
    /// Headers to send.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// A string is sent as it is, and anything else as JSON.
    #[serde(default)]
    pub body: Option<Value>,
}

impl ImageBehaviour {
    /// Checks that its calls can be made.
    pub fn validate(&self) -> Result<(), SpecError> {
        for call in &self.calls {
            let url = &call.url;
            let request = call.request().map_err(|error| SpecError {
                field: "calls",
                message: format!("the call to `{url}` cannot be made: {error}"),
            })?;
            require(matches!(request.uri().scheme_str(), Some("http" | "https")), "calls", || {
                format!("`{url}` is not a URL like http://bmc.mock/redfish/v1")
            })?;
        }
        Ok(())
    }
}

impl Call {
    pub(crate) fn request(&self) -> http::Result<http::Request<Body>> {
        let method = self.method.as_deref().unwrap_or(if self.body.is_some() { "POST" } else { "GET" });
        let mut request = http::Request::builder().method(method.to_ascii_uppercase().as_str()).uri(&self.url);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let typed = self.headers.keys().any(|name| name.eq_ignore_ascii_case("content-type"));
        match &self.body {
            None => request.body(Body::empty()),
            Some(Value::String(text)) => request.body(text.clone().into()),
            Some(json) if typed => request.body(json.to_string().into()),
            Some(json) => request.header("content-type", "application/json").body(json.to_string().into()),
        }
    }
}
