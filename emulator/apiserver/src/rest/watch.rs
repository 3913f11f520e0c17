//! Serves a watch: the current state if it is wanted, then every change, then a bookmark and the
//! end.
//!
//! The state is listed and the watcher is added under one lock, so no change falls between them.
//! The body pulls events from the watcher's queue as the client reads.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/handlers/watch.go`,
//! `k8s.io/apiserver/pkg/storage/cacher/cache_watcher.go`.
//!
//! Differences: A watch gets no bookmark each minute. It gets only the one two seconds before it
//! ends, and the one that ends its initial events if it asks for those.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use kubestage_sim::Body;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::list;
use crate::call::Call;
use crate::convert;
use crate::format::{self, Format, Media, View};
use crate::json::{self, Json};
use crate::registry::ServedResource;
use crate::schema::{Shape, protobuf};
use crate::state::Server;
use crate::status::{ApiError, Result};
use crate::store::{ChangeKind, Event, Expired, Stored, Watcher};

/// How many events go into one chunk of the body.
const BATCH: usize = 64;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1800);
/// The last bookmark comes this long before the end.
const BOOKMARK_LEAD: Duration = Duration::from_secs(2);

/// An open watch. It is the state of the response's body, and leaves the store when that is
/// dropped.
struct Watch {
    server: Arc<Server>,
    resource: Arc<ServedResource>,
    format: Format,
    watcher: Arc<Watcher>,
    /// The objects of the initial state that are still to be sent.
    initial: std::vec::IntoIter<Arc<Stored>>,
    /// The version of the initial state, while the bookmark that ends it is still to be sent.
    initial_end: Option<u64>,
    bookmark_at: Option<Instant>,
    deadline: Instant,
    failure: Option<ApiError>,
    ended: bool,
}

pub(super) async fn watch(call: Call<'_>) -> Result<Response<Body>> {
    let query = call.query;
    let filter = list::filter(&call)?;
    list::check_options(query, true)?;
    let from = list::version_of(query)?;
    let bookmarks = query.flag("allowWatchBookmarks");
    let streams = query.switch("sendInitialEvents");
    let seconds = query
        .int("timeoutSeconds")?
        .and_then(|seconds| u32::try_from(seconds).ok())
        .filter(|seconds| *seconds > 0);
    let lifetime = seconds.map_or(DEFAULT_TIMEOUT, |seconds| {
        Duration::from_secs(seconds.into())
    });
    let content_type = content_type(call.format.media)?;
    let with_state = streams.unwrap_or(from == 0);
    let mut failure = if with_state {
        list::reached(&call, from).await.err()
    } else {
        None
    };

    let mut store = call.server.store.lock();
    let now = store.resource_version;
    let collection = store.collection(&call.resource.collection);
    let mut initial = Vec::new();
    if with_state && let Ok(objects) = collection.list(&filter, now, "") {
        initial.extend(objects.cloned());
    }
    let watcher = Watcher::new(filter);
    let start = if with_state || from == 0 { now } else { from };
    if let Err(Expired(oldest)) = collection.watch(&watcher, start) {
        failure = Some(ApiError::new(
            410,
            "Expired",
            format_args!("too old resource version: {from} ({oldest})"),
        ));
    }
    drop(store);

    let watch = Watch {
        server: call.server.clone(),
        resource: call.resource.clone(),
        format: call.format,
        watcher,
        initial: initial.into_iter(),
        initial_end: (streams == Some(true) && bookmarks).then_some(now),
        bookmark_at: lifetime
            .checked_sub(BOOKMARK_LEAD)
            .filter(|_| bookmarks)
            .map(|wait| Instant::now() + wait),
        deadline: Instant::now() + lifetime,
        failure,
        ended: false,
    };
    let chunks = futures::stream::unfold(watch, async |mut watch| {
        Some((Ok::<_, Infallible>(watch.next().await?), watch))
    });
    Ok(format::response(
        200,
        content_type,
        Body::from_stream(chunks),
    ))
}

fn content_type(media: Media) -> Result<&'static str> {
    match media {
        Media::Json => Ok(format::JSON),
        Media::Protobuf => Ok("application/vnd.kubernetes.protobuf;stream=watch"),
        Media::Yaml => Err(ApiError::new(
            406,
            "NotAcceptable",
            "only the following media types are accepted: application/json, application/json;stream=watch, \
             application/vnd.kubernetes.protobuf, application/vnd.kubernetes.protobuf;stream=watch",
        )),
    }
}
impl Drop for Watch {
    fn drop(&mut self) {
        self.server
            .store
            .lock()
            .collection(&self.resource.collection)
            .unwatch(&self.watcher);
    }
}

impl Watch {
    /// The next chunk of the body, or `None` at the end of the watch.
    async fn next(&mut self) -> Option<Bytes> {
        let mut chunk = Vec::new();
        while chunk.is_empty() && !self.ended {
            if let Some(error) = self.failure.take() {
                self.write(
                    &mut chunk,
                    "ERROR",
                    Format::status_shape(),
                    json::to_bytes(&error.to_status()).into(),
                );
                self.ended = true;
            } else if self.initial.len() > 0 {
                let events = self
                    .initial
                    .by_ref()
                    .take(BATCH)
                    .map(|object| (ChangeKind::Added, object))
                    .collect();
                self.failure = self.write_events(&mut chunk, events).await.err();
            } else if let Some(version) = self.initial_end.take() {
                self.write_bookmark(&mut chunk, version, true);
            } else if Instant::now() >= self.deadline {
                self.ended = true;
            } else {
                match timeout_at(
                    self.bookmark_at.unwrap_or(self.deadline),
                    self.watcher.next(BATCH),
                )
                .await
                {
                    Ok(Some(events)) => {
                        self.failure = self.write_events(&mut chunk, events).await.err()
                    }
                    Ok(None) => self.ended = true,
                    Err(_) => {
                        // Read the version before looking at the queue. A write in between then
                        // shows in the queue, and the bookmark never runs ahead of an event.
                        let version = self.server.store.lock().resource_version;
                        let is_bookmark_due = self.bookmark_at.take().is_some();
                        if is_bookmark_due && self.watcher.is_current() {
                            self.write_bookmark(&mut chunk, version, false);
                        }
                    }
                }
            }
        }
        (!chunk.is_empty()).then(|| chunk.into())
    }

    async fn write_events(&mut self, chunk: &mut Vec<u8>, events: Vec<Event>) -> Result<()> {
        let kind = &self.resource.kind;
        chunk.reserve(
            events
                .iter()
                .map(|(_, object)| object.json.len() + 32)
                .sum(),
        );
        for (change, stored) in events {
            let object = convert::view(&self.server, &self.resource, stored).await?;
            let of_type = match change {
                ChangeKind::Added => "ADDED",
                ChangeKind::Modified => "MODIFIED",
                ChangeKind::Deleted => "DELETED",
            };
            self.write(
                chunk,
                of_type,
                kind.shape(),
                self.format
                    .object_json(kind, &object, self.server.clock.now())?,
            );
            self.format.omits_columns = true;
        }
        Ok(())
    }

    fn write_bookmark(&self, chunk: &mut Vec<u8>, version: u64, ends_initial: bool) {
        let kind = &self.resource.kind;
        let mut object = match self.format.view {
            View::Whole => kind.zero().clone(),
            View::Table => {
                json!({
                    "kind": "Table", "apiVersion": self.format.meta_version(), "columnDefinitions": null, "rows": [],
                })
            }
            _ => json!({"kind": "PartialObjectMetadata", "apiVersion": self.format.meta_version()}),
        };
        if self.format.view == View::Whole {
            kind.label(&mut object);
        }
        object.set("metadata.resourceVersion", version.to_string());
        object.set(
            "metadata.annotations",
            ends_initial.then(|| json!({"k8s.io/initial-events-end": "true"})),
        );
        self.write(
            chunk,
            "BOOKMARK",
            kind.shape(),
            json::to_bytes(&object).into(),
        );
    }

    fn write(&self, chunk: &mut Vec<u8>, of_type: &str, shape: &Shape, json: Bytes) {
        if self.format.media == Media::Protobuf {
            chunk.extend(protobuf::watch_frame(
                of_type,
                &self.format.transcode(shape, json),
            ));
            return;
        }
        for part in [
            br#"{"type":""#,
            of_type.as_bytes(),
            br#"","object":"#,
            &json,
            b"}\n",
        ] {
            chunk.extend_from_slice(part);
        }
    }
}
