//! The `count` of a check: how many objects its selection must have.
//!
//! A count that any number of objects would meet, or that none could, is refused.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::input::{Diagnostic, Either, Node, is_deferred};

/// How many objects: a number, or `{min, max}`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bounds {
    /// At least this many.
    pub(crate) min: Option<usize>,
    /// At most this many.
    pub(crate) max: Option<usize>,
}

impl Bounds {
    pub(crate) const AT_LEAST_ONE: Self = Self {
        min: Some(1),
        max: None,
    };

    pub(super) fn compile(node: &Node) -> Result<Self, Diagnostic> {
        let bounds = match node.read::<Either<Self>>()? {
            // Any number will do until the saved object is known.
            Either::Short(text) if is_deferred(&text) => Self::exactly(1),
            Either::Short(text) => Self::exactly(
                text.parse()
                    .map_err(|_| node.error("a count is a whole number, or `{min, max}`"))?,
            ),
            Either::Full(bounds) => bounds,
        };
        match (bounds.min, bounds.max) {
            (None | Some(0), None) => {
                Err(node
                    .error("any number of objects would pass; give a `max`, or a `min` above 0"))
            }
            (Some(min), Some(max)) if min > max => Err(node.error("`min` is above `max`")),
            _ => Ok(bounds),
        }
    }

    pub(crate) fn exactly(count: usize) -> Self {
        Self {
            min: Some(count),
            max: Some(count),
        }
    }

    pub(crate) fn contains(self, count: usize) -> bool {
        self.min.is_none_or(|min| count >= min) && self.max.is_none_or(|max| count <= max)
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.min, self.max) {
            (_, Some(0)) => write!(f, "none"),
            (Some(min), Some(max)) if min == max => write!(f, "{min}"),
            (Some(min), Some(max)) => write!(f, "{min} to {max}"),
            (None, Some(max)) => write!(f, "at most {max}"),
            (min, None) => write!(f, "at least {}", min.unwrap_or(0)),
        }
    }
}
