//! What every fake is built from: an API client, informers, work queues and event recorders.

mod api;
mod cache;
pub mod conditions;
mod events;
mod feed;
mod informer;
mod key;
pub mod labels;
mod mapper;
pub mod meta;
mod optional;
mod passes;
mod queue;
mod renewals;
pub mod rollout;
mod typed;
mod views;

pub use api::{Api, ApiResult, Deletion, ErrorExt, Object};
pub use events::{EventQueue, Recorder};
pub use feed::{Feed, Header, Sink};
pub use informer::{Index, Informer, Informers};
pub use key::Key;
pub use kubestage_sim::resource::Resource;
pub use mapper::Mapper;
pub use optional::Optional;
pub use passes::Passes;
pub use queue::{Backoff, Queue};
pub(crate) use renewals::StandingRenewals;
pub use typed::typed;
pub use views::{Selectors, View, Views};
