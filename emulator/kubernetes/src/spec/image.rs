//! What the containers of an image do.
//!
//! A scenario's `images` maps names to an [`ImageBehaviour`]. That is either a script for the
//! kubelet to play, or an executable to run. A name without a tag covers every tag and digest of
//! the image.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kubestage_sim::{Body, Span};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ByteSize, SpecError, require};

/// What happens when an image is pulled and run. With `program` or `archive`, its container is a
/// real process.
///
/// Otherwise it follows a script: it logs, makes its calls, runs and exits, in that order. With
/// neither `run` nor `exit` it runs until it is stopped, except that an init container or a
/// container of a Job exits with 0 after a second, or after N seconds if its whole command is
/// `sleep N`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ImageBehaviour {
    /// An executable of this machine that stands for the image's entrypoint, or for the first word
    /// of a pod's command.
    pub program: Option<PathBuf>,
    /// The real image, from `docker save` or in OCI layout.
    pub archive: Option<PathBuf>,
    /// How long a pull takes; 2 s by default.
    pub pull: Option<Span>,
    /// Makes every pull fail with this message.
    pub pull_error: Option<String>,
    /// Lines that it logs at the start.
    pub log: Vec<String>,
    /// HTTP calls that it makes. One that fails, or gets a status of 400 or more, ends it with exit
    /// code 1.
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
    /// The memory that it uses. Over its limit it is killed; on a node that runs short it may be
    /// evicted.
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

/// `image` without its tag and digest.
pub(crate) fn repository(image: &str) -> &str {
    let name = image.split_once('@').map_or(image, |(name, _)| name);
    name.rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or(name, |(repository, _)| repository)
}

impl ImageBehaviour {
    /// Whether its containers are real processes.
    pub fn is_executable(&self) -> bool {
        self.program.is_some() || self.archive.is_some()
    }

    /// Whether what is said of the image `name` holds for `image`: it is the same, or any tag or
    /// digest of it.
    pub fn covers(name: &str, image: &str) -> bool {
        name == image || name == repository(image)
    }

    /// The last part of an image's name, without tag or digest.
    pub fn short_name(image: &str) -> &str {
        repository(image).rsplit('/').next().unwrap_or_default()
    }

    /// Checks that its keys go together, and that its calls can be made.
    pub fn validate(&self) -> Result<(), SpecError> {
        require(
            self.program.is_none() || self.archive.is_none(),
            "archive",
            || "an image is a `program` or an `archive`, not both".to_owned(),
        )?;
        let script = Self {
            program: None,
            archive: None,
            pull: None,
            pull_error: None,
            ..self.clone()
        };
        let field = if self.archive.is_some() {
            "archive"
        } else {
            "program"
        };
        require(
            !self.is_executable() || script == Self::default(),
            field,
            || {
                format!(
                    "only `pull` and `pullError` can stand beside `{field}`: the process decides the rest"
                )
            },
        )?;
        for call in &self.calls {
            let url = &call.url;
            let request = call.request().map_err(|error| SpecError {
                field: "calls",
                message: format!("the call to `{url}` cannot be made: {error}"),
            })?;
            require(
                matches!(request.uri().scheme_str(), Some("http" | "https")),
                "calls",
                || format!("`{url}` is not a URL like http://bmc.mock/redfish/v1"),
            )?;
        }
        Ok(())
    }
}

impl Call {
    /// A GET of `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            method: None,
            headers: BTreeMap::new(),
            body: None,
        }
    }

    pub(crate) fn request(&self) -> http::Result<http::Request<Body>> {
        let method =
            self.method
                .as_deref()
                .unwrap_or(if self.body.is_some() { "POST" } else { "GET" });
        let mut request = http::Request::builder()
            .method(method.to_ascii_uppercase().as_str())
            .uri(&self.url);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let typed = self
            .headers
            .keys()
            .any(|name| name.eq_ignore_ascii_case("content-type"));
        match &self.body {
            None => request.body(Body::empty()),
            Some(Value::String(text)) => request.body(text.clone().into()),
            Some(json) if typed => request.body(json.to_string().into()),
            Some(json) => request
                .header("content-type", "application/json")
                .body(json.to_string().into()),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_registry_port_is_not_a_tag() {
        for image in [
            "host:5000/app",
            "host:5000/app:1",
            "host:5000/app@sha256:ab",
            "host:5000/app:1@sha256:ab",
        ] {
            assert_eq!(super::repository(image), "host:5000/app");
        }
    }
}
