//! The Kubernetes 1.34 API as a tower Service, with an HTTPS front.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), kube::Error> {
//! use k8s_openapi::api::core::v1::Namespace;
//! use kubestage_apiserver::ApiServer;
//! use kubestage_sim::Body;
//! use tower::ServiceExt;
//!
//! let server = ApiServer::builder().build();
//! let service = server.admin_service().map_request(|request: http::Request<_>| request.map(Body::new));
//! let client = kube::Client::new(service, "default");
//! let namespaces = kube::Api::<Namespace>::all(client).list(&Default::default()).await?;
//! assert_eq!(namespaces.items.len(), 4);
//! # Ok(())
//! # }
//! ```
//!
//! # The path of a request
//!
//! 1. `web` reads the URL, has `auth` identify and authorize the caller, and finds the resource in
//!    the `registry`. It hands a `Call` to the request's verb in `rest`.
//! 2. For a write, `rest` decodes the body by its `schema`, applies any `patch`, and records the
//!    `ownership` of fields.
//! 3. Mutating `admission` runs. The kind's `strategy` then prepares and validates the object, with
//!    the code in `kinds` or `crd`. Validating admission follows.
//! 4. `state` commits the object to the `store`, which tells the watches. The server's own
//!    `reactions` run before the response is sent, so nothing runs in the background.
//!
//! # Layers
//!
//! Imports point one way: a module uses only those in its own row and in the rows below, and never
//! in a circle.
//!
//! | Layer | Modules |
//! |---|---|
//! | Entry points | `server`, `restore`, `bootstrap`, `reactions`, [`https`] |
//! | Routing and verbs | `web`, `discovery`, `openapi`, `rest`, `node_leases` |
//! | Stages of a request | `strategy`, `admission`, `crd`, `kinds`, `auth`, `aggregation` |
//! | What the stages share | `call`, `convert`, `webhook`, `state`, `signing`, `health` |
//! | Wire formats | `request`, `table`, `format`, `patch` |
//! | Storage | `store`, `ownership`, `versions` |
//! | Kinds and schemas | `builtin`, `registry`, [`cel`], `selector`, `field`, `schema`, `defaults` |
//! | Values | `helpers`, `status`, `jsonpath`, `json`, `field_error`, `names`, `golang` |
//!
//! `docs/fidelity.md` lists the known differences from kube-apiserver.

mod admission;
mod aggregation;
mod auth;
mod bootstrap;
mod builtin;
mod call;
pub mod cel;
mod convert;
mod crd;
mod defaults;
mod discovery;
mod field;
mod field_error;
mod format;
mod golang;
mod health;
mod helpers;
pub mod https;
mod json;
mod jsonpath;
mod kinds;
mod names;
mod node_leases;
mod openapi;
mod ownership;
mod patch;
mod reactions;
mod registry;
mod request;
mod rest;
mod restore;
mod schema;
mod selector;
mod server;
mod signing;
mod state;
mod status;
mod store;
mod strategy;
mod table;
mod versions;
mod web;
mod webhook;

pub use builtin::{
    BuiltinKind, builtin_definition, builtin_definitions, builtin_is_pointer, builtin_kinds,
};
#[doc(hidden)]
pub use patch::{PatchError, patch_manifest};
#[doc(hidden)]
pub use restore::RestoreError;
pub use selector::LabelSelector;
pub use server::{ApiServer, Builder};
#[doc(hidden)]
pub use state::JournalLine;
pub use state::{LogQuery, WebhookCall, Write};
pub use store::ChangeKind;
