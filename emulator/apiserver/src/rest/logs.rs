//! A container's log, from the source that the server was given.

use std::convert::Infallible;
use std::time::Duration;

use http::Response;
use kubestage_sim::Body;
use serde_json::Value;

use super::Call;
use crate::json::Json;
use crate::server::{LogQuery, Server};
use crate::status::{ApiError, Result};
use crate::web::format::response;

/// The source cannot announce new lines, so a follower asks again this often.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);

pub(super) fn read(call: Call) -> Result<Response<Body>> {
    let pod = call.require()?.value();
    let container = container(&pod, call.query.get("container"))?.to_owned();
    if !pod.has("spec.nodeName") {
        return Ok(response(204, "text/plain", Body::empty()));
    }
    let (name, previous) = (call.name, call.query.flag("previous"));
    let log = fetch(call.server, &pod, &container, previous).ok_or_else(|| {
        ApiError::bad_request(match previous {
            true => format!("previous terminated container {container:?} in pod {name:?} not found"),
            false => format!("container {container:?} in pod {name:?} is waiting to start: ContainerCreating"),
        })
    })?;
    let count = |key| {
        Ok::<_, ApiError>(call.query.int(key)?.and_then(|count| usize::try_from(count).ok()).unwrap_or(usize::MAX))
    };
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let mut shown = lines[lines.len().saturating_sub(count("tailLines")?)..].concat().into_bytes();
    let limit = count("limitBytes")?;
    shown.truncate(limit);
    if !call.query.flag("follow") || previous || limit != usize::MAX {
        return Ok(response(200, "text/plain", shown));
    }

    let state = (call.server.clone(), pod, container, log);
    let later = futures::stream::unfold(state, async |(server, pod, container, seen)| {
        loop {
            let running = is_running(&server, &pod, &container);
            let log = fetch(&server, &pod, &container, false)?;
            match log.strip_prefix(&seen)? {
                "" if running => tokio::time::sleep(FOLLOW_INTERVAL).await,
                "" => return None,
                new => return Some((new.as_bytes().to_vec(), (server, pod, container, log))),
            }
        }
    });
    let chunks = futures::StreamExt::chain(futures::stream::iter([shown]), later);
    Ok(response(200, "text/plain", Body::from_stream(futures::StreamExt::map(chunks, Ok::<_, Infallible>))))
}

fn fetch(server: &Server, pod: &Value, container: &str, previous: bool) -> Option<String> {
    (server.pod_logs)(&LogQuery { namespace: pod.namespace(), pod: pod.name(), container, previous })
}

fn is_running(server: &Server, pod: &Value, container: &str) -> bool {
    let Some(pod) = server.get("pods", pod.namespace(), pod.name()).map(|pod| pod.value()) else { return false };
    let mut statuses = pod.list("status.containerStatuses").iter().chain(pod.list("status.initContainerStatuses"));
    statuses.any(|status| status["name"] == container && status.has("state.running"))
}

fn container<'a>(pod: &'a Value, asked: &'a str) -> Result<&'a str> {
    let lists = ["spec.initContainers", "spec.containers", "spec.ephemeralContainers"];
    let all: Vec<_> = lists.iter().flat_map(|path| pod.list(path)).map(|container| container.text("name")).collect();
    match (asked, pod.list("spec.containers")) {
        ("", [only]) => Ok(only.text("name")),
        ("", _) => Err(format!(
            "a container name must be specified for pod {}, choose one of: [{}]",
            pod.name(),
            all.join(" ")
        )),
        _ if all.contains(&asked) => Ok(asked),
        _ => Err(format!("container {asked} is not valid for pod {}", pod.name())),
    }
    .map_err(ApiError::bad_request)
}
