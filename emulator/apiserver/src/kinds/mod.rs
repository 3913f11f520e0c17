//! The code that is particular to one built-in kind or another. `strategy` says which kind uses
//! what.
//!
//! Before an object is validated, `gates` drops the fields of features that are off, `prepare` sets
//! what the server decides, and `service` allocates addresses and ports. `meta` then checks the
//! metadata, and `validate` the rest. `certificates` reads PEM for the kinds that carry it.

pub(crate) mod certificates;
pub(crate) mod gates;
pub(crate) mod meta;
pub(crate) mod prepare;
pub(crate) mod service;
pub(crate) mod validate;
