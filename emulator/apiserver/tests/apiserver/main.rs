//! The API server, as its clients see it.

mod conformance;
mod front;
mod limits;
mod properties;
mod replay;
mod support;
mod websocket;
mod wiring;
