//! Real sockets, on loopback only: the HTTPS front, and the dialer for webhooks.
//!
//! All of this needs a runtime with I/O and real time.

mod dialer;

pub use kubestage_sim::wire::{Certificate, Front, new_secret};

pub use self::dialer::{connect, dial};
