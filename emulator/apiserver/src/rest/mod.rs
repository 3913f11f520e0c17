//! The verbs. Every write takes the same stages: decoding and defaults, field ownership, mutating
//! admission, the kind's own preparation and validation, validating admission, and the store.

mod components;
mod connect;
pub(crate) mod convert;
mod create;
mod decode;
pub(crate) mod delete;
mod edit;
mod journal;
mod list;
mod logs;
mod pods;
mod prepare;
mod reviews;
mod scale;
mod update;
mod watch;

use std::sync::Arc;

use futures::FutureExt;
use http::Response;
use kubestage_sim::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(crate) use self::connect::connect;
pub(crate) use self::decode::Payload;
use self::edit::Edit;
pub(crate) use self::list::Page;
use crate::auth::User;
use crate::field::Report;
use crate::json::Json;
use crate::registry::{Kind, Resource};
use crate::server::{Author, Server};
use crate::status::{Result, Subject};
use crate::store::{ChangeKind, Object, Stored};
use crate::web::Query;
use crate::web::format::Format;

/// One authorized request to a resource.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) server: &'a Arc<Server>,
    pub(crate) user: &'a User,
    pub(crate) resource: &'a Arc<Resource>,
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
    pub(crate) subresource: &'a str,
    pub(crate) query: &'a Query,
    pub(crate) dry_run: bool,
    /// Whether the request names a collection, and `name` is one of its objects.
    pub(crate) in_bulk: bool,
    pub(crate) manager: &'a str,
    pub(crate) format: Format,
    pub(crate) warnings: &'a Mutex<Vec<String>>,
}

/// The larger verbs are boxed, so that a `get` does not carry their state.
pub(crate) async fn serve(call: Call<'_>, verb: &str, payload: Payload<'_>) -> Result<Response<Body>> {
    match (verb, call.subresource) {
        _ if call.resource.collection == "componentstatuses" => components::read(call),
        (_, "log") => logs::read(call),
        ("get", _) => {
            list::reached(&call, list::version_of(call.query)?).await?;
            call.reply(200, call.require()?).await
        }
        ("list", _) => list::list(call).boxed().await,
        ("watch", _) => watch::watch(call).boxed().await,
        ("delete" | "deletecollection", _) => delete::serve(call, payload).boxed().await,
        ("create", _) => {
            call.check_options("CreateOptions", None)?;
            match call.kind().name.as_str() {
                "Binding" if call.resource.definition.is_none() => pods::bind(call, payload).boxed().await,
                "Eviction" if call.subresource == "eviction" => pods::evict(call, payload).boxed().await,
                _ if call.subresource == "token" || call.resource.verbs.len() == 1 => {
                    reviews::serve(call, payload).boxed().await
                }
                _ => call.reply(201, create::post(call, payload).boxed().await?).await,
            }
        }
        _ => {
            let edit = if verb == "update" { Edit::replace(&call, payload)? } else { Edit::patch(&call, payload)? };
            let (stored, created) = update::update(call, &edit).boxed().await?;
            call.reply(if created { 201 } else { 200 }, stored).await
        }
    }
}

impl<'a> Call<'a> {
    /// The kind that the request and the response hold.
    pub(crate) fn kind(&self) -> &'a Kind {
        self.resource.subresource(self.subresource).map_or(&self.resource.kind, |subresource| &subresource.kind)
    }

    pub(crate) fn subject(&self) -> Subject<'a> {
        self.resource.subject(self.name)
    }

    pub(crate) fn warn(&self, warning: impl Into<String>) {
        self.warnings.lock().push(warning.into());
    }

    fn current(&self) -> Option<Arc<Stored>> {
        self.server.get(&self.resource.collection, self.namespace, self.name)
    }

    fn require(&self) -> Result<Arc<Stored>> {
        self.current().ok_or_else(|| self.subject().not_found())
    }

    /// The stored object, in the version of the request.
    pub(crate) async fn read(&self) -> Result<Object> {
        Ok(convert::view(self.server, self.resource, self.require()?).await?.object())
    }

    /// Stores a change, or only pretends to. `None` means that another write came first.
    fn commit(&self, change: ChangeKind, object: &Stored, expected: u64) -> Option<Arc<Stored>> {
        if self.dry_run {
            return Some(object.with_version(expected));
        }
        let author = Author { user: &self.user.name, subresource: self.subresource };
        self.server.commit(self.resource, author, change, object, expected)
    }

    async fn reply(&self, code: u16, stored: Arc<Stored>) -> Result<Response<Body>> {
        let mut object = convert::view(self.server, self.resource, stored).await?;
        if self.subresource == "scale" {
            object = Stored::encode(&scale::of(self, &object.object(), code)?, 0).with_version(object.resource_version);
        }
        self.format.object(code, self.kind(), &object, self.server.clock.now())
    }

    /// The options of a write, as admission sees them.
    pub(crate) fn options(&self, kind: &str) -> Value {
        let mut options = json!({"kind": kind, "apiVersion": "meta.k8s.io/v1"});
        self.query.all("dryRun").for_each(|value| options.push("dryRun", value));
        for key in ["fieldManager", "fieldValidation"] {
            options.set(key, self.query.find(key).filter(|value| !value.is_empty()));
        }
        options
    }

    /// `apply` says, for a patch, whether it is a server-side apply.
    fn check_options(&self, kind: &str, apply: Option<bool>) -> Result<()> {
        if self.query.is_empty() && apply != Some(true) {
            return Ok(());
        }
        let options = self.options(kind);
        let report = Report::default();
        let options = report.root(&options);
        let manager = options.get("fieldManager");
        if apply == Some(true) && manager.is_empty() {
            manager.required("is required for apply patch");
        } else if apply == Some(false) && self.query.find("force").is_some() {
            options.get("force").forbidden("may not be specified for non-apply patch");
        }
        if manager.len() > 128 {
            manager.too_long(128);
        }
        for (at, c) in manager.str().char_indices().filter(|(_, c)| c.is_control()) {
            manager.invalid(format_args!("invalid character U+{:04X} (at position {at})", u32::from(c)));
        }
        if options.value.texts("dryRun").any(|value| value != "All") {
            options.get("dryRun").unsupported(&["All"]);
        }
        options.get("fieldValidation").optional_one_of(&["", "Ignore", "Strict", "Warn"]);
        Subject::new("meta.k8s.io", kind, "").check(&report.errors.take())
    }
}
