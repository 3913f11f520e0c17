//! One authorized request to a resource, as every stage of it sees it.
//!
//! `web` builds a [`Call`], and the verbs, admission and the kinds' own code pass it along. It
//! holds only references, so a stage that acts on another name or resource copies it with those
//! changed.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/handlers/rest.go`,
//! `k8s.io/apiserver/pkg/admission/attributes.go`.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::convert;
use crate::format::Format;
use crate::json::Json;
use crate::ownership::Object;
use crate::registry::{Kind, ServedResource};
use crate::request::{Query, User};
use crate::state::{Author, Server};
use crate::status::{ApiError, Result, Subject};
use crate::store::{ChangeKind, Stored};

/// One authorized request to a resource.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) server: &'a Arc<Server>,
    pub(crate) user: &'a User,
    pub(crate) resource: &'a Arc<ServedResource>,
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
    pub(crate) subresource: &'a str,
    pub(crate) query: &'a Query,
    /// Whether the request is a dry run, which stores nothing.
    pub(crate) dry_run: bool,
    /// Whether the request names a collection, and `name` is one of its objects.
    pub(crate) in_bulk: bool,
    /// The field manager that comes to own what the request writes.
    pub(crate) manager: &'a str,
    pub(crate) format: Format,
    pub(crate) warnings: &'a Mutex<Vec<String>>,
}

impl<'a> Call<'a> {
    /// The kind that the request and the response hold.
    pub(crate) fn kind(&self) -> &'a Kind {
        self.resource
            .subresource(self.subresource)
            .map_or(&self.resource.kind, |subresource| &subresource.kind)
    }

    pub(crate) fn subject(&self) -> Subject<'a> {
        self.resource.subject(self.name)
    }

    pub(crate) fn warn(&self, warning: impl Into<String>) {
        self.warnings.lock().push(warning.into());
    }

    pub(crate) fn current(&self) -> Option<Arc<Stored>> {
        self.server
            .get(&self.resource.collection, self.namespace, self.name)
    }

    pub(crate) fn require(&self) -> Result<Arc<Stored>> {
        self.current().ok_or_else(|| self.subject().not_found())
    }

    /// The stored object, in the version of the request.
    pub(crate) async fn read(&self) -> Result<Object> {
        Ok(convert::view(self.server, self.resource, self.require()?)
            .await?
            .object())
    }

    /// Stores a change, or only pretends to. `None` means that another write came first.
    pub(crate) fn commit(
        &self,
        change: ChangeKind,
        object: &Stored,
        expected: u64,
    ) -> Option<Arc<Stored>> {
        if self.dry_run {
            return Some(object.with_version(expected));
        }
        let author = Author {
            user: &self.user.name,
            subresource: self.subresource,
        };
        self.server
            .commit(self.resource, author, change, object, expected)
    }

    /// The options of a write, as admission sees them.
    pub(crate) fn options(&self, kind: &str) -> Value {
        let mut options = json!({"kind": kind, "apiVersion": "meta.k8s.io/v1"});
        for value in self.query.all("dryRun") {
            options.push("dryRun", value);
        }
        for key in ["fieldManager", "fieldValidation"] {
            options.set_non_empty(key, self.query.get(key));
        }
        options
    }

    /// Puts an object in the request's namespace.
    pub(crate) fn place(&self, value: &mut Value) -> Result<()> {
        match (value.namespace(), self.namespace) {
            (own, requested) if own == requested => {}
            (_, "") => drop(value.unset("metadata.namespace")),
            ("", requested) => value.set("metadata.namespace", requested),
            _ => {
                let message = "the namespace of the provided object does not match the namespace sent on the request";
                return Err(ApiError::bad_request(message));
            }
        }
        Ok(())
    }
}
