//! Writes to the API server, and retries work that failed.
//!
//! [`Writer`] logs each write and names it in its error. Its updates start from cached objects, so
//! a conflict is routine and only means that the cache was behind. [`Pace`] decides when a loop
//! makes its next pass.

use std::time::Duration;

use futures::future::BoxFuture;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::core::Request;
use kube::{Client, ResourceExt};
use tokio::sync::watch;

use crate::cache::Object;

const MANAGER: &str = "node-tuning";
/// Lets a burst of changes, and the echo of one's own writes, reach the caches before the next
/// pass.
pub(crate) const SETTLE: Duration = Duration::from_millis(100);

/// A write failed. Retrying makes sense.
#[derive(Debug, thiserror::Error)]
#[error("{action}: {source}")]
pub(crate) struct Error {
    action: String,
    source: Box<kube::Error>,
}

impl Error {
    pub fn new(action: String, source: kube::Error) -> Self {
        Self {
            action,
            source: Box::new(source),
        }
    }

    /// Whether the write rested on a cache that was behind, which is routine.
    pub fn is_stale(&self) -> bool {
        matches!(&*self.source, kube::Error::Api(status) if status.code == 409)
    }
}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// Updates carry the cached object's resource version, so they fail rather than undo someone else's
/// change.
#[derive(Clone)]
pub(crate) struct Writer(pub Client);

impl Writer {
    pub fn create<K: Object>(&self, object: &K) -> BoxFuture<'_, Result<(), Error>> {
        self.send(
            "creating",
            object,
            collection(object).create(&post(), body(object)),
        )
    }

    pub fn update<K: Object>(&self, object: &K) -> BoxFuture<'_, Result<(), Error>> {
        self.send(
            "updating",
            object,
            collection(object).replace(&object.name_any(), &post(), body(object)),
        )
    }

    pub fn update_status<K: Object>(&self, object: &K) -> BoxFuture<'_, Result<(), Error>> {
        let request = collection(object).replace_subresource(
            "status",
            &object.name_any(),
            &post(),
            body(object),
        );
        self.send("updating the status of", object, request)
    }

    pub fn patch<K: Object>(
        &self,
        object: &K,
        merge: serde_json::Value,
    ) -> BoxFuture<'_, Result<(), Error>> {
        let params = PatchParams {
            field_manager: Some(MANAGER.into()),
            ..PatchParams::default()
        };
        self.send(
            "patching",
            object,
            collection(object).patch(&object.name_any(), &params, &Patch::Merge(merge)),
        )
    }

    /// Does nothing if the object is already on its way out.
    pub async fn delete<K: Object>(&self, object: &K) -> Result<(), Error> {
        if object.meta().deletion_timestamp.is_some() {
            return Ok(());
        }
        let request = collection(object).delete(&object.name_any(), &DeleteParams::background());
        match self.send("deleting", object, request).await {
            Err(error) if matches!(&*error.source, kube::Error::Api(status) if status.code == 404) => {
                Ok(())
            }
            result => result,
        }
    }

    /// Creates `wanted`, or brings `existing` into line with it. Labels and annotations are merged,
    /// and `copy_spec` does the rest. An object that exists gains no owner.
    pub async fn ensure<K: Object>(
        &self,
        existing: Option<&K>,
        wanted: K,
        copy_spec: fn(&mut K, K),
    ) -> Result<(), Error> {
        let Some(existing) = existing else {
            return self.create(&wanted).await;
        };
        let mut updated = existing.clone();
        for (key, value) in wanted.labels() {
            updated.labels_mut().insert(key.clone(), value.clone());
        }
        for (key, value) in wanted.annotations() {
            updated.annotations_mut().insert(key.clone(), value.clone());
        }
        copy_spec(&mut updated, wanted);
        if updated == *existing {
            Ok(())
        } else {
            self.update(&updated).await
        }
    }

    fn send<K: Object>(
        &self,
        verb: &str,
        object: &K,
        request: Built,
    ) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.perform(
            format!("{verb} {} {}", K::kind(&()), object.name_any()),
            request,
        ))
    }

    async fn perform(&self, action: String, request: Built) -> Result<(), Error> {
        tracing::info!("{action}");
        let reply = async {
            self.0
                .request_text(request.map_err(kube::Error::BuildRequest)?)
                .await
        };
        reply
            .await
            .map(drop)
            .map_err(|source| Error::new(action, source))
    }
}

fn collection<K: Object>(object: &K) -> Request {
    Request::new(K::url_path(&(), object.meta().namespace.as_deref()))
}

fn post() -> PostParams {
    PostParams {
        field_manager: Some(MANAGER.into()),
        ..PostParams::default()
    }
}

fn body<K: Object>(object: &K) -> Vec<u8> {
    serde_json::to_vec(object).expect("API objects have only string keys")
}

/// Paces a loop that makes one pass over everything it looks after.
pub(crate) struct Pace {
    changes: watch::Receiver<()>,
    backoff: Duration,
}

impl Pace {
    const FIRST: Duration = Duration::from_secs(1);
    const LONGEST: Duration = Duration::from_secs(60);

    pub fn new(changes: &watch::Sender<()>) -> Self {
        Self {
            changes: changes.subscribe(),
            backoff: Self::FIRST,
        }
    }

    /// Waits until the next pass is due: at the next change, or after a failure also when its
    /// backoff ends.
    pub async fn after(&mut self, pass: Result<(), Error>) {
        match pass {
            Ok(()) => {
                self.backoff = Self::FIRST;
                let _ = self.changes.changed().await;
            }
            Err(error) => {
                if !error.is_stale() {
                    tracing::warn!("{error}");
                }
                let _ = tokio::time::timeout(self.backoff, self.changes.changed()).await;
                self.backoff = (self.backoff * 2).min(Self::LONGEST);
            }
        }
        tokio::time::sleep(SETTLE).await;
        self.changes.mark_unchanged();
    }
}
