//! The verbs of the API.
//!
//! Every write takes the same stages: `decode`, or `edit` for an update, then field ownership,
//! mutating admission, `prepare`, validating admission, and the store. `create`, `update` and
//! `delete` drive those stages. `list` and `watch` read, and `respond` writes the answer. The other
//! modules serve subresources, and resources that are never stored.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/handlers/rest.go`,
//! `k8s.io/apiserver/pkg/registry/generic/registry/store.go`.

mod components;
mod connect;
mod create;
mod decode;
mod delete;
mod edit;
mod journal;
mod list;
mod logs;
mod pods;
mod prepare;
mod respond;
mod reviews;
mod scale;
mod update;
mod watch;

use std::sync::Arc;

use futures::FutureExt;
use http::Response;
use kubestage_sim::Body;

pub(crate) use self::connect::connect;
pub(crate) use self::decode::Payload;
use self::edit::Edit;
use self::respond::Page;
use crate::call::Call;
use crate::convert;
use crate::field::Report;
use crate::json::Json;
use crate::status::{Result, Subject};
use crate::store::Stored;

/// Hands a request to the handler of its verb. The larger handlers are boxed, so that the future of
/// a `get` does not carry their state.
pub(crate) async fn serve(
    call: Call<'_>,
    verb: &str,
    payload: Payload<'_>,
) -> Result<Response<Body>> {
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
            call.check_options(WriteKind::Create)?;
            match call.kind().name.as_str() {
                "Binding" if call.resource.definition.is_none() => {
                    pods::bind(call, payload).boxed().await
                }
                "Eviction" if call.subresource == "eviction" => {
                    pods::evict(call, payload).boxed().await
                }
                _ if call.subresource == "token" || call.resource.is_create_only() => {
                    reviews::serve(call, payload).boxed().await
                }
                _ => {
                    call.reply(201, create::post(call, payload).boxed().await?)
                        .await
                }
            }
        }
        _ => {
            let edit = if verb == "update" {
                Edit::replace(&call, payload)?
            } else {
                Edit::patch(&call, payload)?
            };
            let (stored, created) = update::update(call, &edit).boxed().await?;
            call.reply(if created { 201 } else { 200 }, stored).await
        }
    }
}

/// The kinds of write, which differ in the options that they take.
#[derive(Clone, Copy, PartialEq)]
enum WriteKind {
    Create,
    Update,
    Patch,
    Apply,
}
impl Call<'_> {
    async fn reply(&self, code: u16, stored: Arc<Stored>) -> Result<Response<Body>> {
        let mut object = convert::view(self.server, self.resource, stored).await?;
        if self.subresource == "scale" {
            let scale = scale::for_response(self, &object.object())?;
            object = Stored::encode(&scale, 0).with_version(object.resource_version);
        }
        self.format
            .object(code, self.kind(), &object, self.server.clock.now())
    }

    fn check_options(&self, write: WriteKind) -> Result<()> {
        if self.query.is_empty() && write != WriteKind::Apply {
            return Ok(());
        }
        let kind = match write {
            WriteKind::Create => "CreateOptions",
            WriteKind::Update => "UpdateOptions",
            WriteKind::Patch | WriteKind::Apply => "PatchOptions",
        };
        let options = self.options(kind);
        let report = Report::default();
        let options = report.root(&options);
        let manager = options.get("fieldManager");
        if write == WriteKind::Apply && manager.is_empty() {
            manager.required("is required for apply patch");
        } else if write == WriteKind::Patch && self.query.find("force").is_some() {
            options
                .get("force")
                .forbidden("may not be specified for non-apply patch");
        }
        manager.at_most_bytes(128);
        for (at, c) in manager.str().char_indices().filter(|(_, c)| c.is_control()) {
            manager.invalid(format_args!(
                "invalid character U+{:04X} (at position {at})",
                u32::from(c)
            ));
        }
        if options.value.texts("dryRun").any(|value| value != "All") {
            options.get("dryRun").unsupported(&["All"]);
        }
        options
            .get("fieldValidation")
            .optional_one_of(&["", "Ignore", "Strict", "Warn"]);
        Subject::new("meta.k8s.io", kind, "").check(&report.errors.take())
    }
}
