//! A container's log, from the source that the server was given.
//!
//! The errors for a container that has no log yet are the kubelet's. A client that follows the log
//! gets new lines by polling that source.
//!
//! Upstream: `k8s.io/kubernetes/pkg/registry/core/pod/rest/log.go`.
//!
//! Differences: `timestamps`, `sinceSeconds` and `sinceTime` have no effect.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use http::Response;
use kubestage_sim::Body;
use serde_json::Value;

use super::connect;
use crate::call::Call;
use crate::field::{FieldError, Reason};
use crate::format::response;
use crate::json::Json;
use crate::state::{LogQuery, Server};
use crate::status::{ApiError, Result, Subject};

/// The source cannot announce new lines, so a follower asks again this often.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);

/// The options of a request that change its answer. The source has no times, so those about time
/// are only validated.
struct Options {
    tail_lines: Option<usize>,
    limit_bytes: Option<usize>,
}

impl Options {
    fn read(call: &Call) -> Result<Self> {
        let query = call.query;
        let tail_lines = query.int("tailLines")?;
        let limit_bytes = query.int("limitBytes")?;
        let since_seconds = query.int("sinceSeconds")?;
        let since_time = query.find("sinceTime");
        if let Some(text) =
            since_time.filter(|text| !text.is_empty() && text.parse::<jiff::Timestamp>().is_err())
        {
            return Err(ApiError::bad_request(format_args!(
                "parsing time {text:?} as \"2006-01-02T15:04:05Z07:00\": cannot parse {text:?} as \"2006\""
            )));
        }
        let mut errors = Vec::new();
        if let Some(lines @ ..0) = tail_lines {
            errors.push(FieldError::invalid(
                "tailLines",
                lines,
                "must be greater than or equal to 0",
            ));
        }
        if let Some(bytes @ ..=0) = limit_bytes {
            errors.push(FieldError::invalid(
                "limitBytes",
                bytes,
                "must be greater than 0",
            ));
        }
        if since_seconds.is_some() && since_time.is_some() {
            let detail = "at most one of `sinceTime` or `sinceSeconds` may be specified";
            errors.push(FieldError::new(Reason::Forbidden, "[]", None, detail));
        } else if let Some(seconds @ ..=0) = since_seconds {
            errors.push(FieldError::invalid(
                "sinceSeconds",
                seconds,
                "must be greater than 0",
            ));
        }
        if query.find("stream").is_some() {
            errors.push(FieldError::new(
                Reason::Forbidden,
                "stream",
                None,
                "may not be specified",
            ));
        }
        Subject::new("", "PodLogOptions", call.name).check(&errors)?;
        let size = |count: i64| usize::try_from(count).ok();
        Ok(Self {
            tail_lines: tail_lines.and_then(size),
            limit_bytes: limit_bytes.and_then(size),
        })
    }
}

pub(super) fn read(call: Call) -> Result<Response<Body>> {
    let options = Options::read(&call)?;
    let pod = call.require()?.value();
    let container = connect::container(&pod, call.query.get("container"))?.to_owned();
    let Some(node) = pod.at("spec.nodeName").as_str() else {
        let mut response = Response::new(Body::empty());
        *response.status_mut() = http::StatusCode::NO_CONTENT;
        return Ok(response);
    };
    let name = call.name;
    let previous = call.query.flag("previous");
    let Some(log) = fetch(call.server, &pod, &container, previous) else {
        connect::find_kubelet(&call, node)?;
        return Err(ApiError::bad_request(match previous {
            true => {
                format!("previous terminated container {container:?} in pod {name:?} not found")
            }
            false => format!(
                "container {container:?} in pod {name:?} is waiting to start: ContainerCreating"
            ),
        }));
    };
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let skipped = options
        .tail_lines
        .map_or(0, |tail| lines.len().saturating_sub(tail));
    let mut shown = lines[skipped..].concat().into_bytes();
    shown.truncate(options.limit_bytes.unwrap_or(usize::MAX));
    if !call.query.flag("follow") || previous || options.limit_bytes.is_some() {
        return Ok(response(200, "text/plain", shown));
    }

    let later = follow(call.server.clone(), pod, container, log);
    let chunks = futures::stream::iter([shown]).chain(later);
    Ok(response(
        200,
        "text/plain",
        Body::from_stream(chunks.map(Ok::<_, Infallible>)),
    ))
}

/// What the container adds to the log that the client has `seen`. The stream ends when the
/// container stops or its log starts over.
fn follow(
    server: Arc<Server>,
    pod: Value,
    container: String,
    seen: String,
) -> impl Stream<Item = Vec<u8>> {
    futures::stream::unfold(
        (server, pod, container, seen),
        async |(server, pod, container, seen)| {
            loop {
                let running = is_running(&server, &pod, &container);
                let log = fetch(&server, &pod, &container, false)?;
                match log.strip_prefix(&seen)? {
                    "" if running => tokio::time::sleep(FOLLOW_INTERVAL).await,
                    "" => return None,
                    new => return Some((new.as_bytes().to_vec(), (server, pod, container, log))),
                }
            }
        },
    )
}

fn fetch(server: &Server, pod: &Value, container: &str, previous: bool) -> Option<String> {
    (server.pod_logs)(&LogQuery {
        namespace: pod.namespace(),
        pod: pod.name(),
        container,
        previous,
    })
}

fn is_running(server: &Server, pod: &Value, container: &str) -> bool {
    let Some(pod) = server
        .get("pods", pod.namespace(), pod.name())
        .map(|pod| pod.value())
    else {
        return false;
    };
    let mut statuses = pod
        .list("status.containerStatuses")
        .iter()
        .chain(pod.list("status.initContainerStatuses"));
    statuses.any(|status| status["name"] == container && status.has("state.running"))
}
