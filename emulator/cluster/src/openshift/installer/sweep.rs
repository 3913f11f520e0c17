//! Creates the installer's manifests in the API server, as cluster-bootstrap does.
//!
//! A sweep tries each pending file once, and creates its object if that is absent. It never updates
//! an object, except to give it the status in its file. A [`Pass`] repeats sweeps until no file
//! fails, so the order of the files does not have to satisfy their dependencies.
//!
//! Upstream: `openshift/library-go/pkg/assets/create/creater.go`.
//!
//! Differences: sweeps are 3 seconds apart, and the real ones 200 ms. Both use a new CRD only in
//! the next sweep, so here a webhook has longer to start before the first object of its kind
//! arrives.

use std::time::Duration;

use kubestage_kubernetes::machinery::{Api, ErrorExt, Mapper};
use serde_json::{Value, json};

use super::File;
use crate::BoxError;
use crate::progress::Progress;

/// The pause after a sweep with errors.
const PAUSE: Duration = Duration::from_secs(3);

/// Why a file's object could not be created.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("unable to get REST mapping for {file:?}: {cause}")]
    UnknownKind { file: String, cause: BoxError },
    #[error("failed to {verb} {object}: {}", .cause.message())]
    Request {
        verb: &'static str,
        object: String,
        cause: Box<kube::Error>,
    },
}

/// The sweeps over one set of manifests, and the files that are still pending.
pub(super) struct Pass<'a> {
    api: &'a Api,
    progress: &'a Progress,
    mapper: Mapper,
    pending: Vec<&'a File>,
    sweeps: u32,
    /// The errors of the last sweep, one for each file that failed.
    pub errors: Vec<String>,
}

impl<'a> Pass<'a> {
    pub fn new(api: &'a Api, progress: &'a Progress, files: &'a [File]) -> Self {
        Self {
            api,
            progress,
            mapper: Mapper::default(),
            pending: files.iter().collect(),
            sweeps: 0,
            errors: Vec::new(),
        }
    }

    /// Sweeps until every file's object exists. No error is taken as permanent.
    pub async fn finish(&mut self) {
        while !self.pending.is_empty() {
            if !self.errors.is_empty() {
                self.rediscover().await;
                tokio::time::sleep(PAUSE).await;
            }
            self.sweep().await;
        }
    }

    /// Discovery is read between sweeps, so a new CRD is not used until the next one.
    async fn rediscover(&mut self) {
        for file in &self.pending {
            if self.mapper.locate(&file.object).is_err() {
                self.mapper.refresh(self.api, &file.object).await;
            }
        }
    }

    pub async fn sweep(&mut self) {
        let mut failed = Vec::new();
        let mut errors = Vec::new();
        for file in self.pending.clone() {
            if let Err(error) = self.create(file).await {
                tracing::debug!(file = file.name, %error, "could not create a manifest");
                failed.push(file);
                errors.push(format!("{:?}: {error}", file.name));
            }
        }
        self.sweeps += 1;
        if !errors.is_empty() {
            self.progress.log(format!(
                "[#{}] failed to create some manifests:\n{}",
                self.sweeps,
                errors.join("\n")
            ));
        }
        self.pending = failed;
        self.errors = errors;
    }

    async fn create(&mut self, File { name, object }: &File) -> Result<(), Error> {
        if !self.mapper.has_asked_about(object) {
            self.mapper.refresh(self.api, object).await;
        }
        let located = self.mapper.locate(object);
        let (resource, key) = located.map_err(|cause| Error::UnknownKind {
            file: name.clone(),
            cause: cause.into(),
        })?;
        let title = format!(
            "{}.{}.{}/{} -n {}",
            resource.plural,
            resource.version,
            resource.group,
            key.name(),
            key.namespace()
        );
        let failed = |verb, cause| Error::Request {
            verb,
            object: title.clone(),
            cause: Box::new(cause),
        };
        let stored = match self
            .api
            .get_raw(&resource, &key)
            .await
            .map_err(|error| failed("get", error))?
        {
            Some(existing) => {
                self.progress
                    .log(format!("Skipped {name:?} {title} as it already exists"));
                existing
            }
            None => {
                let created = self
                    .api
                    .create_raw(resource.clone(), key.namespace(), object.to_string().into())
                    .await;
                let created = created.map_err(|error| failed("create", error))?;
                self.progress.log(format!("Created {name:?} {title}"));
                created
            }
        };
        let has_status = |object: &Value| {
            object["status"]
                .as_object()
                .is_some_and(|status| !status.is_empty())
        };
        if has_status(object) && !stored.parse().is_ok_and(|stored| has_status(&stored)) {
            let patch = json!({"status": object["status"]});
            self.api
                .patch_raw(resource, &key, "status", &patch)
                .await
                .map_err(|error| failed("update status for", error))?;
        }
        Ok(())
    }
}
