//! Checks: which objects to look at, and what must be true of them. An `expect` step and an
//! invariant each have one.
//!
//! A [`Check`] is a [`Selection`] of objects, a [`Test`] that each of them must pass, and a count.
//! It goes through three stages:
//!
//! 1. It is compiled from its place in the scenario's file, here and in `test`, `pattern` and
//!    `condition`.
//! 2. Before the run, it is compared with the schema of its kind (`catalog`, `schema`, `fields`),
//!    so that a misspelt field is an error.
//! 3. During the run, a [`View`] follows the journal and judges each change. Afterwards `doubts`
//!    and `typos` look for signs that the check could not have failed.

mod catalog;
mod condition;
mod count;
mod doubts;
mod fields;
mod misfits;
mod pattern;
mod schema;
mod selection;
mod test;
mod typos;
mod view;

pub(crate) use catalog::{Catalog, ServedKind};
pub(crate) use count::Bounds;
use kubestage_sim::Span;
pub(crate) use misfits::misfits;
pub(crate) use pattern::regex_of;
pub(crate) use selection::Selection;
pub(crate) use test::Test;
pub(crate) use view::{Certainty, Purpose, Seen, View};

use crate::input::{Diagnostic, Either, Key, Node, schema_only};

/// What a test says of one object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Pass,
    /// A field that the test needs is not set, or not yet.
    Missing(String),
    Fail(String),
}

impl Verdict {
    /// The worse of the two. A wrong value outweighs a missing one.
    fn and(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Pass => other(),
            Self::Fail(_) => self,
            Self::Missing(_) => match other() {
                failure @ Self::Fail(_) => failure,
                Self::Pass | Self::Missing(_) => self,
            },
        }
    }

    pub(crate) fn reason(&self) -> Option<&str> {
        match self {
            Self::Pass => None,
            Self::Missing(reason) | Self::Fail(reason) => Some(reason),
        }
    }
}

/// The keys of a check, besides those of its selection and its test. The last two are read by the
/// `expect` step.
const OWN_KEYS: [Key; 4] = [
    Key::of::<Either<Bounds>>("count", "How many objects are selected."),
    Key::of::<bool>("absent", "No object is selected."),
    Key::of::<Span>("within", "For `expect`: how long to wait. By default, 5m."),
    Key::of::<Span>("for", "For `expect`: how long it must then stay true."),
];

fn keys() -> Vec<Key> {
    [Selection::KEYS, Test::KEYS, OWN_KEYS].concat()
}

schema_only!(CheckSpec, |generator| {
    let mut schema = Key::object_schema(
        "A selection and what must be true of it.",
        &keys(),
        generator,
    );
    schema.insert("required".to_owned(), serde_json::json!(["resource"]));
    schema
});
/// A selection, how many objects it must have, and the test for each.
#[derive(Clone, Debug)]
pub(crate) struct Check {
    pub(crate) selection: Selection,
    pub(crate) test: Option<Test>,
    /// `absent: true` is a count of 0.
    pub(crate) count: Option<Bounds>,
}

impl Check {
    pub(crate) fn compile(node: &Node) -> Result<Self, Diagnostic> {
        node.check_keys(&keys())?;
        let selection = Selection::compile(node, None)?;
        let count = match (node.read_key("absent")?, node.get("count")) {
            (Some(_), Some(_)) => {
                return Err(node.key_error("absent", "give `absent` or `count`, not both"));
            }
            (Some(true), None) => Some(Bounds::exactly(0)),
            (Some(false), None) => Some(Bounds::AT_LEAST_ONE),
            (None, Some(count)) => Some(Bounds::compile(count)?),
            (None, None) => None,
        };
        let test = Test::compile(node)?;
        if test.is_some() && count.is_some_and(|count| count.max == Some(0)) {
            let help = "to say that no object passes a check, move the check under `where`";
            return Err(node
                .error("no object may be selected, so the check would judge nothing")
                .help(help));
        }
        Ok(Self {
            selection,
            test,
            count,
        })
    }

    /// What is expected, in words.
    pub(crate) fn describe(&self, resource: &ServedKind) -> String {
        let mut words = self.selection.describe(resource);
        if let Some(filter) = &self.selection.filter {
            words += &format!(" where {filter}");
        }
        let parts = [
            self.count.map(|count| format!("count {count}")),
            self.test.as_ref().map(ToString::to_string),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        format!(
            "{words}: {}",
            if parts.is_empty() {
                "exists".to_owned()
            } else {
                parts.join(", and ")
            }
        )
    }
}
