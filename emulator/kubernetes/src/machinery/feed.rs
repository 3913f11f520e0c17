//! Lists and watches one kind, and fills every cache of that kind in a set of informers.
//!
//! A [`Feed`] is what client-go calls a reflector, and a [`Sink`] is what it calls a store. The
//! feed parses only each object's metadata, into a [`Header`], and each sink parses more if it
//! needs to. After an error the feed backs off, and lists again if its resource version has
//! expired. A kind that is not served counts as empty.
//!
//! Upstream: `k8s.io/client-go/tools/cache/reflector.go`.
//!
//! Differences: a watch stays open for thirty days, not for five to ten minutes. A feed that is
//! backing off tries again as soon as another one has reached the server.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::AsyncBufReadExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::{Api, ApiResult, Backoff, ErrorExt, Key, Resource};

/// An object's JSON, with only its metadata parsed.
pub struct Header<'a> {
    json: &'a str,
    pub metadata: Metadata<'a>,
}

/// The metadata that fakes read. The larger fields stay unparsed until they are asked for.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    pub namespace: &'a str,
    pub uid: &'a str,
    pub resource_version: &'a str,
    pub deletion_timestamp: Option<&'a str>,
    #[serde(borrow)]
    labels: Option<&'a RawValue>,
    #[serde(borrow)]
    annotations: Option<&'a RawValue>,
    #[serde(borrow)]
    finalizers: Option<&'a RawValue>,
    #[serde(borrow)]
    owner_references: Option<&'a RawValue>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

impl<'a> Header<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Outline<'a> {
            #[serde(borrow, default)]
            metadata: Metadata<'a>,
        }
        let metadata = match from_leading_metadata(json) {
            Some(rest) => Metadata::deserialize(&mut serde_json::Deserializer::from_str(rest))?,
            None => serde_json::from_str::<Outline>(json)?.metadata,
        };
        Ok(Self { json, metadata })
    }

    pub fn key(&self) -> Key {
        Key::new(self.metadata.namespace, &self.metadata.name)
    }

    /// The resource version as a number, which grows with each write to the kind. It is 0 if the
    /// object has none.
    pub fn revision(&self) -> u64 {
        self.metadata.resource_version.parse().unwrap_or(0)
    }

    pub fn label(&self, key: &str) -> Option<String> {
        entry(self.metadata.labels?, key)
    }

    pub fn annotation(&self, key: &str) -> Option<String> {
        entry(self.metadata.annotations?, key)
    }

    pub fn finalizers(&self) -> Vec<String> {
        list(self.metadata.finalizers)
    }

    pub fn owners(&self) -> Vec<OwnerReference> {
        list(self.metadata.owner_references)
    }

    /// The whole object less its managed fields, which no fake reads and which would double a
    /// cache.
    pub fn without_managed_fields(&self) -> Cow<'a, str> {
        let Some(fields) = self.metadata.managed_fields.map(RawValue::get) else {
            return self.json.into();
        };
        let start = fields.as_ptr().addr() - self.json.as_ptr().addr();
        [
            &self.json[..start],
            "null",
            &self.json[start + fields.len()..],
        ]
        .concat()
        .into()
    }
}

/// The text from the value of the top-level `metadata` on, if no other nested value comes before
/// it. That is the usual order, and it saves a scan of the rest of the object.
fn from_leading_metadata(json: &str) -> Option<&str> {
    let start = 1 + json.get(1..)?.find(['{', '['])?;
    json[..start]
        .ends_with(r#","metadata":"#)
        .then(|| &json[start..])
}

/// Parses a list of the metadata, which may be absent.
fn list<T: serde::de::DeserializeOwned>(raw: Option<&RawValue>) -> Vec<T> {
    let Some(raw) = raw else { return Vec::new() };
    serde_json::from_str(raw.get()).unwrap_or_else(|error| {
        tracing::debug!(
            %error,
            "taking a list in an object's metadata for empty, as it cannot be read"
        );
        Vec::new()
    })
}

/// The value at `key` in a map of strings. Most maps do not mention the key, and need not be
/// parsed.
fn entry(map: &RawValue, key: &str) -> Option<String> {
    let json = map.get();
    if !json.contains(key) {
        return None;
    }
    serde_json::from_str::<BTreeMap<String, String>>(json)
        .ok()?
        .remove(key)
}

/// A cache that a feed fills.
pub trait Sink: Send + Sync {
    /// Takes in a list. Any object that is not among `objects` has gone.
    fn replace(&self, objects: &[Header<'_>]);
    /// Takes in an object that was added or changed.
    fn apply(&self, object: &Header<'_>);
    fn delete(&self, object: &Header<'_>);
    /// The cluster has shut down.
    fn close(&self) {}
}

/// Lists and watches one kind across the cluster, through outages and while the kind does not
/// exist.
pub struct Feed {
    pub resource: Resource,
    field_selector: Option<String>,
    state: Mutex<State>,
    /// Fires when a sink is attached, which needs a new list.
    joined: Notify,
}

#[derive(Default)]
struct State {
    sinks: Arc<Vec<Arc<dyn Sink>>>,
    /// Sinks that wait for their first list.
    newcomers: Vec<Arc<dyn Sink>>,
    /// The resource version that the sinks have reached.
    revision: u64,
    /// Those who wait for the sinks to reach a resource version.
    waiters: BTreeMap<u64, Vec<oneshot::Sender<()>>>,
    live_since: Option<Instant>,
    failures: u32,
}

/// How the feeds of one set of informers tell each other that it is worth trying again.
pub(super) trait RetrySignals: Send + Sync {
    /// Fires when trying again has become worth it: a CRD changed, or another feed reached the
    /// server.
    fn retry(&self) -> &Notify;
    /// Says that a kind is not served, so that CRDs get watched.
    fn kind_is_missing(&self);
}

const UNREACHABLE: Backoff = Backoff::new(Duration::from_millis(800), Duration::from_secs(30));
const MISSING: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(600));
/// How long a watch stays open. To open the watches of two hundred kinds again each half hour would
/// be most of the cost of an idle cluster.
const WATCH_SECONDS: u32 = 30 * 24 * 3600;
/// How long a writer waits to see its own write in the cache. It is longer than a fault is likely
/// to delay a watch, because a fake that went on without seeing its write would repeat it.
const PATIENCE: Duration = Duration::from_secs(3600);

impl Feed {
    pub(super) fn new(resource: Resource, field_selector: Option<String>) -> Self {
        Self {
            resource,
            field_selector,
            state: Mutex::default(),
            joined: Notify::new(),
        }
    }

    pub fn attach(&self, sink: Arc<dyn Sink>) {
        self.state.lock().newcomers.push(sink);
        self.joined.notify_waiters();
    }

    pub(super) fn close(&self) {
        let state = std::mem::take(&mut *self.state.lock());
        for sink in state.sinks.iter().chain(&state.newcomers) {
            sink.close();
        }
    }

    /// Since when the server has been answering, or `None` during an outage.
    pub fn live_since(&self) -> Option<Instant> {
        self.state.lock().live_since
    }

    /// Waits until the caches hold the write that made `revision`, or an hour at most.
    pub async fn observed(&self, revision: u64) {
        let seen = {
            let mut state = self.state.lock();
            if state.revision >= revision {
                return;
            }
            let (sender, seen) = oneshot::channel();
            state.waiters.entry(revision).or_default().push(sender);
            seen
        };
        drop(tokio::time::timeout(PATIENCE, seen).await);
    }

    pub(super) async fn run(&self, api: &Api, signals: &dyn RetrySignals) {
        let mut needs_list = true;
        loop {
            let result = if needs_list || !self.state.lock().newcomers.is_empty() {
                let listed = self.list(api, signals).await;
                if listed.is_ok() {
                    needs_list = false;
                }
                listed
            } else {
                tokio::select! {
                    biased;
                    () = self.joined.notified() => Ok(()),
                    result = self.watch(api, signals) => result,
                }
            };
            let Err(error) = result else { continue };
            let backoff = match error.code() {
                // The resource version has expired.
                Some(410) => {
                    needs_list = true;
                    continue;
                }
                // The kind is not served, so its objects have gone, and with them the writes that
                // anybody waits for.
                Some(404) => {
                    needs_list = true;
                    self.replace(&[], 0);
                    self.state.lock().waiters.clear();
                    signals.kind_is_missing();
                    MISSING
                }
                // The server has not reached the resource version.
                Some(504) => {
                    needs_list = true;
                    UNREACHABLE
                }
                _ => UNREACHABLE,
            };
            tracing::debug!(
                resource = %self.resource.plural,
                %error,
                "backing off, as the list or the watch has failed"
            );
            self.back_off(backoff, signals).await;
        }
    }

    async fn back_off(&self, backoff: Backoff, signals: &dyn RetrySignals) {
        let delay = {
            let mut state = self.state.lock();
            state.live_since = None;
            state.failures += 1;
            backoff.after(state.failures - 1)
        };
        let woken = tokio::time::timeout(delay, signals.retry().notified()).await;
        if woken.is_ok() {
            self.state.lock().failures = 0;
        }
    }

    async fn list(&self, api: &Api, signals: &dyn RetrySignals) -> ApiResult {
        #[derive(Deserialize)]
        struct List<'a> {
            #[serde(borrow)]
            metadata: Metadata<'a>,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let answer = api.read(self.path(None)).await?;
        let list: List = answer.parse()?;
        let objects: Result<Vec<_>, _> = list
            .items
            .iter()
            .flatten()
            .map(|item| Header::parse(item.get()))
            .collect();
        self.reached(signals);
        // Without a version that is a number, the watch starts from 0, which means from any
        // version.
        let revision = list.metadata.resource_version.parse().unwrap_or(0);
        self.replace(&objects.map_err(kube::Error::SerdeError)?, revision);
        Ok(())
    }

    async fn watch(&self, api: &Api, signals: &dyn RetrySignals) -> ApiResult {
        let path = self.path(Some(format!(
            "watch=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
            self.revision()
        )));
        let request = http::Request::get(path)
            .body(Vec::new())
            .map_err(kube::Error::HttpError)?;
        let client = api.client();
        let opened = Instant::now();
        let mut lines = pin!(client.request_stream(request).await?);
        self.reached(signals);
        let mut line = String::new();
        while lines
            .read_line(&mut line)
            .await
            .map_err(kube::Error::ReadEvents)?
            > 0
        {
            let (kind, json) = split_event(&line).map_err(kube::Error::SerdeError)?;
            if kind == "ERROR" {
                return Err(serde_json::from_str(json)
                    .map_or_else(kube::Error::SerdeError, kube::Error::Api));
            }
            let object = Header::parse(json).map_err(kube::Error::SerdeError)?;
            let sinks = self.state.lock().sinks.clone();
            match kind {
                "ADDED" | "MODIFIED" => sinks.iter().for_each(|sink| sink.apply(&object)),
                "DELETED" => sinks.iter().for_each(|sink| sink.delete(&object)),
                _ => {}
            }
            self.advance(object.revision());
            line.clear();
        }
        // A server that closes every watch at once must not be asked in a tight loop.
        tokio::time::sleep_until(opened + Duration::from_secs(1)).await;
        Ok(())
    }

    fn path(&self, query: Option<String>) -> String {
        let selector = self
            .field_selector
            .as_ref()
            .map(|selector| format!("fieldSelector={selector}"));
        let query: Vec<String> = query.into_iter().chain(selector).collect();
        let collection = self.resource.collection("");
        if query.is_empty() {
            collection
        } else {
            format!("{collection}?{}", query.join("&"))
        }
    }

    fn revision(&self) -> u64 {
        self.state.lock().revision
    }

    /// Notes that the server has answered. After an outage, the other feeds need not wait out their
    /// backoff.
    fn reached(&self, signals: &dyn RetrySignals) {
        let mut state = self.state.lock();
        state.live_since.get_or_insert_with(Instant::now);
        if state.failures > 0 {
            state.failures = 0;
            signals.retry().notify_waiters();
        }
    }

    fn replace(&self, objects: &[Header<'_>], revision: u64) {
        let sinks = {
            let mut state = self.state.lock();
            let newcomers = std::mem::take(&mut state.newcomers);
            Arc::make_mut(&mut state.sinks).extend(newcomers);
            state.sinks.clone()
        };
        for sink in sinks.iter() {
            sink.replace(objects);
        }
        self.advance(revision);
    }

    fn advance(&self, revision: u64) {
        let mut state = self.state.lock();
        state.revision = revision;
        while let Some(entry) = state
            .waiters
            .first_entry()
            .filter(|entry| *entry.key() <= revision)
        {
            for waiter in entry.remove() {
                let _ = waiter.send(());
            }
        }
    }
}

/// The type and the object of a watch event. The usual form is taken apart without a scan of the
/// object.
fn split_event(line: &str) -> serde_json::Result<(&str, &str)> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    if let Some(rest) = line.trim_end().strip_prefix(r#"{"type":""#)
        && let Some(rest) = rest.strip_suffix('}')
        && let Some((kind, rest)) = rest.split_once('"')
        && let Some(object) = rest.strip_prefix(r#","object":"#)
    {
        return Ok((kind, object));
    }
    let event: Event = serde_json::from_str(line)?;
    Ok((event.r#type, event.object.get()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_splits_the_same_in_any_form() {
        for line in [
            r#"{"type":"ADDED","object":{"a":"}"}}"#,
            r#"{ "object": {"a":"}"}, "type": "ADDED" }"#,
        ] {
            assert_eq!(split_event(line).unwrap(), ("ADDED", r#"{"a":"}"}"#));
        }
    }

    #[test]
    fn the_objects_own_metadata_is_found_wherever_it_stands() {
        for json in [
            r#"{"kind":"A","metadata":{"name":"own"},"spec":{"a":1,"metadata":{"name":"other"}}}"#,
            r#"{"kind":"A","spec":{"a":1,"metadata":{"name":"other"}},"metadata":{"name":"own"}}"#,
            r#"{"kind":"A","note":",\"metadata\":{\"name\":\"other\"}","metadata":{"name":"own"}}"#,
            r#"{ "metadata": {"name": "own"} }"#,
        ] {
            assert_eq!(Header::parse(json).unwrap().metadata.name, "own", "{json}");
        }
    }

    #[test]
    fn only_the_objects_own_managed_fields_are_cut() {
        let json = r#"{"data":{"managedFields":[1]},"metadata":{"name":"a","managedFields":[{"x":"]"}],"uid":"u"}}"#;
        let header = Header::parse(json).unwrap();
        assert_eq!(
            header.without_managed_fields(),
            r#"{"data":{"managedFields":[1]},"metadata":{"name":"a","managedFields":null,"uid":"u"}}"#
        );
    }
}
