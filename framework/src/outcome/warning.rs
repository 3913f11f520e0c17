//! Warnings: signs that a run has passed without showing what it was meant to.
//!
//! Each has a kind, by which a scenario can waive it. Under `--strict`, a warning fails its run.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::input::{Node, Site};

/// A likely false pass.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Warning {
    pub(crate) kind: WarningKind,
    pub(crate) message: String,
    pub(crate) site: Site,
}

impl Warning {
    pub(crate) fn new(kind: WarningKind, node: &Node, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            site: node.place.site(),
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}: {} [{}]",
            self.site.file, self.site.line, self.message, self.kind
        )
    }
}

/// A kind of likely false pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WarningKind {
    /// A check passed on the state from before the writes or the fault that it follows.
    AlreadyHeld,
    /// A count held only on the way to another.
    PassingCount,
    /// Nothing with the name, namespace or labels has ever existed.
    NeverExisted,
    /// No object has had a condition of this type, and it looks like a typo.
    UnknownCondition,
    /// A CEL `all` has only had an empty list.
    EmptyAll,
    /// An invariant was broken after the last step, by what the steps had set going.
    BrokenLater,
    /// An object never got the fields that an invariant asks for.
    NeverJudged,
    /// A fault never struck.
    IdleFault,
    /// A component writes one object again and again, and does not stop.
    SlowLoop,
    /// A value, an image, a component or a key has no effect.
    Unused,
    /// A part of a dump could not be read, or does not agree with the fakes.
    Dump,
}

impl fmt::Display for WarningKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
