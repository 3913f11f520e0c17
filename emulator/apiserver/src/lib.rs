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
//! A request goes from `web` (identity, routing, encodings) to `rest` (the verbs), which takes a write
//! through `schema` (decoding and defaults), `ownership`, `admission` and the rules of its kind in
//! `kinds` or `crd`, and then to the `store`. Nothing runs in the background.
//!
//! `docs/fidelity.md` lists the known differences from kube-apiserver.

mod admission;
mod aggregation;
mod auth;
mod bootstrap;
mod builtin;
pub mod cel;
mod crd;
mod discovery;
mod field;
mod golang;
mod health;
pub mod https;
mod json;
mod jsonpath;
mod kinds;
mod names;
mod node_leases;
mod openapi;
mod ownership;
mod patch;
mod registry;
mod rest;
mod restore;
mod schema;
mod selector;
mod server;
mod status;
mod store;
mod table;
mod web;
mod webhook;

pub use builtin::{BuiltinKind, builtin_definition, builtin_definitions, builtin_is_pointer, builtin_kinds};
#[doc(hidden)]
pub use patch::patch_manifest;
#[doc(hidden)]
pub use restore::RestoreError;
pub use selector::LabelSelector;
#[doc(hidden)]
pub use server::JournalLine;
pub use server::{ApiServer, Builder, LogQuery, Write};
pub use store::ChangeKind;
pub use webhook::WebhookCall;
