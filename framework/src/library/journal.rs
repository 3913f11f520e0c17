//! The journal, as a test that is written in Rust reads it.
//!
//! A [`JournalEntry`] is a thin cover over one of the journal's own entries. It has accessors only,
//! so that the journal can change without breaking users' tests.

use std::{fmt, sync::Arc, time::Duration};

use serde_json::Value;

use crate::journal::{Entry, Verb};

/// One change of one object.
///
/// Beside the writes to the API, the journal has the kinds that scenarios can only read. Their
/// group is `kubestage`: `hosts`, `podresources`, `install`, and the `requests` that mocks have
/// had.
#[derive(Clone)]
pub struct JournalEntry(pub(super) Arc<Entry>);

/// What a change did to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JournalVerb {
    /// It came into being.
    Create,
    /// It was updated or patched, or its deletion has begun.
    Update,
    /// It is gone.
    Delete,
}

impl JournalEntry {
    /// Cluster time since power-on.
    pub fn time(&self) -> Duration {
        self.0.time
    }

    /// The user who wrote, such as `system:serviceaccount:mine:mine`.
    pub fn author(&self) -> &str {
        &self.0.author
    }

    /// What it did.
    pub fn verb(&self) -> JournalVerb {
        match self.0.verb {
            Verb::Create => JournalVerb::Create,
            Verb::Update => JournalVerb::Update,
            Verb::Delete => JournalVerb::Delete,
        }
    }

    /// The API group, which is empty for the core one.
    pub fn group(&self) -> &str {
        &self.0.resource.group
    }

    /// The plural name of the kind, such as `configmaps`.
    pub fn resource(&self) -> &str {
        &self.0.resource.plural
    }

    /// Such as `status`, or empty.
    pub fn subresource(&self) -> &str {
        &self.0.subresource
    }

    /// Empty for an object that is in none.
    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    /// The object's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The object after the change, or its last state if it is gone. A Secret's values are not
    /// redacted.
    pub fn object(&self) -> Value {
        self.0.value()
    }
}

impl fmt::Debug for JournalEntry {
    /// It leaves the object out, so that a failed assertion shows no Secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?} of {} by {} at {:?}",
            self.verb(),
            self.0.title(),
            self.author(),
            self.time()
        )
    }
}
