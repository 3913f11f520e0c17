//! Tests of the API server, as its clients see it.
//!
//! `conformance` plays the cases that were recorded from a real server, with the player in
//! `replay`. The other modules test what a recording cannot: limits, concurrency, random input, raw
//! sockets and the builder's options. `support` is their client.

mod conformance;
mod front;
mod limits;
mod properties;
mod replay;
mod support;
mod websocket;
mod wiring;
