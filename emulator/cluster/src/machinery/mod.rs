//! What every fake is built from: an API client, informers, work queues and event recorders.

mod api;
mod events;
mod feed;
mod informer;
mod key;
pub(crate) mod labels;
pub(crate) mod meta;
mod optional;
mod passes;
mod queue;
mod views;

pub(crate) use api::{Api, ApiResult, Deletion, ErrorExt, Object, Resource};
pub(crate) use events::{EventQueue, Recorder};
pub(crate) use feed::{Feed, Header, Sink};
pub(crate) use informer::{Index, Informer, Informers};
pub(crate) use key::Key;
pub(crate) use optional::Optional;
pub(crate) use passes::Passes;
pub(crate) use queue::{Backoff, Queue};
pub(crate) use views::{Selectors, View, Views};
