//! What makes a kubestage run repeatable: virtual time, seeded entropy and an in-process transport.
//!
//! A [`Simulation`] runs a future on one thread and a paused [`Clock`], which jumps to the next
//! timer whenever every task is waiting. Inside it, a [`Transport`] hands out `kube::Client`s whose
//! requests reach the API server in an order that the [`Seed`] decides, unless a [`Fault`] strikes
//! them. A [`Network`] routes calls between emulated addresses, such as those of pods. None of this
//! touches a socket: [`wire`] has HTTP and TLS for programs outside the process, and [`outside`] is
//! a runtime that keeps real time.
//!
//! The crate also holds the values that both the API server and its clients need, such as
//! [`Quantity`], because it is the one crate beneath them all.

mod activity;
mod clock;
#[doc(hidden)]
pub mod cron;
#[cfg(all(feature = "interpose", target_os = "linux", target_env = "gnu"))]
mod interpose;
#[doc(hidden)]
pub mod labels;
#[doc(hidden)]
pub mod linked;
mod network;
pub mod outside;
mod quantity;
#[doc(hidden)]
pub mod renewal;
#[doc(hidden)]
pub mod resource;
mod seed;
mod simulation;
mod span;
mod transport;
pub mod wire;
mod zone;

pub use axum::body::Body;
pub use clock::{Clock, TimeMode, Wait};
pub use network::{Listener, Network, NetworkError};
pub use quantity::{Quantity, QuantityError, QuantityFormat};
pub use seed::Seed;
pub use simulation::Simulation;
pub use span::Span;
pub use transport::{
    ApiService, Connection, Effect, Fault, FaultHandle, Identity, RequestKind, Transport, Verb,
};
#[doc(hidden)]
pub use zone::time_zone;

/// Any HTTP service, with its type erased.
pub type HttpService =
    tower::util::BoxCloneSyncService<http::Request<Body>, http::Response<Body>, tower::BoxError>;
