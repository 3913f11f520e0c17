//! What every fake is built from: an API client, informers, work queues and event recorders.
//!
//! These are the counterparts of client-go's. A fake reads from [`Informer`]s, whose handlers put
//! the [`Key`]s of changed objects into a [`Queue`]. Its workers sync each key, write through an
//! [`Api`], and record events with a [`Recorder`]. A fake that looks at all its objects at once
//! uses [`Passes`] in place of a queue. Beneath the informers, a [`Feed`] lists and watches each
//! kind, and [`Views`] decides which fakes share them.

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
pub use mapper::{Mapper, UnknownKind};
pub use optional::Optional;
pub use passes::Passes;
pub use queue::{Backoff, Queue};
pub(crate) use renewals::StandingRenewals;
pub use typed::typed;
pub use views::{Selectors, View, Views};
