//! Paths into an object, and the validation errors that name them.
//!
//! An error reads as `spec.replicas: Invalid value: -1: must be ...`. These types lie beneath
//! `field`, because decoding needs them too.
//!
//! Upstream: `k8s.io/apimachinery/pkg/util/validation/field/path.go`, `errors.go`.

use std::fmt::{self, Display};

use serde_json::{Value, json};

use crate::golang;

/// A path into an object. It lives on the stack and is spelled out only for an error.
#[derive(Clone, Copy)]
pub(crate) struct Path<'a> {
    parent: Option<&'a Path<'a>>,
    step: Step<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Child(&'a str),
    Key(&'a str),
    Index(usize),
}

impl<'a> Path<'a> {
    pub(crate) const ROOT: Path<'static> = Path {
        parent: None,
        step: Step::Child(""),
    };

    pub(crate) fn child(&'a self, name: &'a str) -> Self {
        Self {
            parent: Some(self),
            step: Step::Child(name),
        }
    }

    pub(crate) fn key(&'a self, key: &'a str) -> Self {
        Self {
            parent: Some(self),
            step: Step::Key(key),
        }
    }

    pub(crate) fn index(&'a self, index: usize) -> Self {
        Self {
            parent: Some(self),
            step: Step::Index(index),
        }
    }

    pub(crate) fn parent(&self) -> &'a Self {
        self.parent.unwrap_or(&Path::ROOT)
    }

    pub(crate) fn is_root(&self) -> bool {
        self.parent.is_none()
    }

    /// The path of the holder and the step from there to here, or `None` at the root.
    pub(crate) fn split_last(&self) -> Option<(&'a Self, Step<'a>)> {
        Some((self.parent?, self.step))
    }

    /// The path without its indexes and keys.
    pub(crate) fn names(&self) -> String {
        let parent = self.parent.map(Path::names).unwrap_or_default();
        match self.step {
            Step::Child(name) if parent.is_empty() => name.to_owned(),
            Step::Child(name) => format!("{parent}.{name}"),
            _ => parent,
        }
    }
}

impl Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(parent) = self.parent else {
            return Ok(());
        };
        match self.step {
            Step::Child(name) if parent.is_root() => f.write_str(name),
            Step::Child(name) => write!(f, "{parent}.{name}"),
            Step::Key(key) => write!(f, "{parent}[{key}]"),
            Step::Index(index) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// The type of a validation error, which decides how its message starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Required,
    Invalid,
    TypeInvalid,
    NotSupported,
    Forbidden,
    Duplicate,
    NotFound,
    TooLong,
    TooMany,
    Internal,
}

impl Reason {
    fn words(self) -> &'static str {
        match self {
            Self::Required => "Required value",
            Self::Invalid | Self::TypeInvalid => "Invalid value",
            Self::NotSupported => "Unsupported value",
            Self::Forbidden => "Forbidden",
            Self::Duplicate => "Duplicate value",
            Self::NotFound => "Not found",
            Self::TooLong => "Too long",
            Self::TooMany => "Too many",
            Self::Internal => "Internal error",
        }
    }
}

/// One validation error. It becomes a cause in the details of a Status.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FieldError {
    pub(crate) reason: Reason,
    pub(crate) field: String,
    pub(crate) message: String,
}

impl FieldError {
    pub(crate) fn new(
        reason: Reason,
        field: impl Display,
        value: Option<&Value>,
        detail: impl Display,
    ) -> Self {
        Self::quoting(
            reason,
            field,
            value.map(golang::show).unwrap_or_default(),
            detail,
        )
    }

    /// As `new`, with the bad value as text. The text is empty if the error shows no value.
    pub(crate) fn quoting(
        reason: Reason,
        field: impl Display,
        value: String,
        detail: impl Display,
    ) -> Self {
        let mut message = reason.words().to_owned();
        for part in [value, detail.to_string()] {
            if !part.is_empty() {
                message = format!("{message}: {part}");
            }
        }
        let field = field.to_string();
        Self {
            reason,
            field: if field.is_empty() {
                "<nil>".to_owned()
            } else {
                field
            },
            message,
        }
    }

    pub(crate) fn invalid(
        field: impl Display,
        value: impl Into<Value>,
        detail: impl Display,
    ) -> Self {
        Self::new(Reason::Invalid, field, Some(&value.into()), detail)
    }

    pub(crate) fn to_cause(&self) -> Value {
        let reason = match self.reason {
            Reason::Internal => "InternalError".to_owned(),
            other => format!("FieldValue{other:?}"),
        };
        json!({"reason": reason, "message": self.message, "field": self.field})
    }
}

impl Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// Several problems in one line: `a`, or `[a, b]`.
pub(crate) fn aggregate(problems: impl IntoIterator<Item = impl Display>) -> String {
    let mut lines: Vec<_> = problems
        .into_iter()
        .map(|problem| problem.to_string())
        .collect();
    let mut seen = std::collections::BTreeSet::new();
    lines.retain(|line| seen.insert(line.clone()));
    if lines.len() == 1 {
        lines.join("")
    } else {
        format!("[{}]", lines.join(", "))
    }
}
