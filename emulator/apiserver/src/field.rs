//! Field paths, validation errors, and a cursor that ties the two to a value.

use std::cell::RefCell;
use std::fmt::{self, Display};

use serde_json::{Value, json};

use crate::json::{Json, NULL};

/// A path into an object. It lives on the stack and is spelled out only for an error.
#[derive(Clone, Copy)]
pub(crate) struct Path<'a> {
    parent: Option<&'a Path<'a>>,
    step: Step<'a>,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Child(&'a str),
    Key(&'a str),
    Index(usize),
}

impl<'a> Path<'a> {
    pub(crate) const ROOT: Path<'static> = Path { parent: None, step: Step::Child("") };

    pub(crate) fn child(&'a self, name: &'a str) -> Self {
        Self { parent: Some(self), step: Step::Child(name) }
    }

    pub(crate) fn key(&'a self, key: &'a str) -> Self {
        Self { parent: Some(self), step: Step::Key(key) }
    }

    pub(crate) fn index(&'a self, index: usize) -> Self {
        Self { parent: Some(self), step: Step::Index(index) }
    }

    pub(crate) fn parent(&self) -> &'a Self {
        self.parent.unwrap_or(&Path::ROOT)
    }

    pub(crate) fn is_root(&self) -> bool {
        self.parent.is_none()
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
        let Some(parent) = self.parent else { return Ok(()) };
        match self.step {
            Step::Child(name) if parent.is_root() => f.write_str(name),
            Step::Child(name) => write!(f, "{parent}.{name}"),
            Step::Key(key) => write!(f, "{parent}[{key}]"),
            Step::Index(index) => write!(f, "{parent}[{index}]"),
        }
    }
}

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

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FieldError {
    pub(crate) reason: Reason,
    pub(crate) field: String,
    pub(crate) message: String,
}

impl FieldError {
    pub(crate) fn new(reason: Reason, field: impl Display, value: Option<&Value>, detail: impl Display) -> Self {
        let mut message = reason.words().to_owned();
        for part in [value.map(Value::to_string).unwrap_or_default(), detail.to_string()] {
            if !part.is_empty() {
                message = format!("{message}: {part}");
            }
        }
        let field = field.to_string();
        Self { reason, field: if field.is_empty() { "<nil>".to_owned() } else { field }, message }
    }

    pub(crate) fn invalid(field: impl Display, value: impl Into<Value>, detail: impl Display) -> Self {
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
    let mut seen = std::collections::BTreeSet::new();
    let lines = problems.into_iter().map(|problem| problem.to_string());
    let lines: Vec<_> = lines.filter(|line| seen.insert(line.clone())).collect();
    if lines.len() == 1 { lines.join("") } else { format!("[{}]", lines.join(", ")) }
}

/// What validation found.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) errors: RefCell<Vec<FieldError>>,
    pub(crate) warnings: RefCell<Vec<String>>,
}

impl Report {
    pub(crate) fn root<'a>(&'a self, value: &'a Value) -> Field<'a> {
        Field { value, path: Path::ROOT, report: self }
    }

    pub(crate) fn add(&self, error: FieldError) {
        self.errors.borrow_mut().push(error);
    }

    pub(crate) fn count(&self) -> usize {
        self.errors.borrow().len()
    }
}

/// A value under validation. Its methods record errors against its path.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) value: &'a Value,
    pub(crate) path: Path<'a>,
    pub(crate) report: &'a Report,
}

impl<'a> Field<'a> {
    /// The field at a dotted path below this one.
    pub(crate) fn get(&'a self, path: &'a str) -> Self {
        Self { value: self.value.at(path), path: self.path.child(path), ..*self }
    }

    /// The field with this name, which may contain dots.
    pub(crate) fn child(&'a self, name: &'a str) -> Self {
        Self { value: &self.value[name], path: self.path.child(name), ..*self }
    }

    /// The field at a dotted path, if it is set.
    pub(crate) fn find(&'a self, path: &'a str) -> Option<Self> {
        Some(self.get(path)).filter(Self::is_set)
    }

    pub(crate) fn key(&'a self, key: &'a str) -> Self {
        Self { value: &self.value[key], path: self.path.key(key), ..*self }
    }

    pub(crate) fn index(&'a self, index: usize) -> Self {
        Self { value: self.value.get(index).unwrap_or(&NULL), path: self.path.index(index), ..*self }
    }

    /// The same path, with another value.
    pub(crate) fn with(&self, value: &'a Value) -> Self {
        Self { value, ..*self }
    }

    pub(crate) fn items(&'a self) -> impl Iterator<Item = Self> {
        (0..self.value.list("").len()).map(|index| self.index(index))
    }

    pub(crate) fn entries(&'a self) -> impl Iterator<Item = (&'a str, Self)> {
        self.value.entries("").map(|(key, value)| (key.as_str(), Self { value, path: self.path.key(key), ..*self }))
    }

    /// Visits each item of the list at `path`.
    pub(crate) fn each(&self, path: &str, mut visit: impl FnMut(&Field)) {
        self.get(path).items().for_each(|item| visit(&item));
    }

    pub(crate) fn str(&self) -> &'a str {
        self.value.as_str().unwrap_or_default()
    }

    pub(crate) fn int(&self) -> i64 {
        self.value.as_i64().unwrap_or_default()
    }

    pub(crate) fn text(&self, path: &str) -> &'a str {
        self.value.text(path)
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.value.has(path)
    }

    pub(crate) fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// The length of a list, map or string.
    pub(crate) fn len(&self) -> usize {
        match self.value {
            Value::Array(items) => items.len(),
            Value::Object(map) => map.len(),
            _ => self.str().len(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn error(&self, reason: Reason, value: Option<&Value>, detail: impl Display) {
        self.report.add(FieldError::new(reason, self.path, value, detail));
    }

    pub(crate) fn required(&self, detail: impl Display) {
        self.error(Reason::Required, None, detail);
    }

    pub(crate) fn forbidden(&self, detail: impl Display) {
        self.error(Reason::Forbidden, None, detail);
    }

    pub(crate) fn invalid(&self, detail: impl Display) {
        self.error(Reason::Invalid, Some(self.value), detail);
    }

    pub(crate) fn invalid_value(&self, value: impl Into<Value>, detail: impl Display) {
        self.error(Reason::Invalid, Some(&value.into()), detail);
    }

    pub(crate) fn duplicate(&self) {
        self.error(Reason::Duplicate, Some(self.value), "");
    }

    pub(crate) fn not_found(&self) {
        self.error(Reason::NotFound, Some(self.value), "");
    }

    pub(crate) fn too_long(&self, limit: usize) {
        let unit = if limit == 1 { "byte" } else { "bytes" };
        self.error(Reason::TooLong, None, format_args!("may not be more than {limit} {unit}"));
    }

    pub(crate) fn at_most_items(&self, limit: usize) {
        if self.len() > limit {
            let unit = if limit == 1 { "item" } else { "items" };
            self.error(Reason::TooMany, Some(&self.len().into()), format_args!("must have at most {limit} {unit}"));
        }
    }

    pub(crate) fn unsupported(&self, supported: &[impl AsRef<str>]) {
        let supported: Vec<_> = supported.iter().map(|value| format!("{:?}", value.as_ref())).collect();
        let value = if self.is_set() { self.value.clone() } else { "".into() };
        self.error(Reason::NotSupported, Some(&value), format_args!("supported values: {}", supported.join(", ")));
    }

    pub(crate) fn warn(&self, text: impl Display) {
        self.report.warnings.borrow_mut().push(format!("{}: {text}", self.path));
    }

    /// Records an error if the field is missing or empty, and says whether it is there.
    pub(crate) fn require(&self) -> bool {
        let present = !self.is_empty() || self.value.is_number() || self.value.is_boolean() || self.value.is_object();
        if !present {
            self.required("");
        }
        present
    }

    /// The field must be one of `supported`, even if it is missing.
    pub(crate) fn one_of(&self, supported: &[&str]) {
        if !supported.contains(&self.str()) {
            self.unsupported(supported);
        }
    }

    pub(crate) fn optional_one_of(&self, supported: &[&str]) {
        if self.is_set() {
            self.one_of(supported);
        }
    }

    pub(crate) fn required_one_of(&self, supported: &[&str]) {
        if self.require() {
            self.one_of(supported);
        }
    }

    /// Records each problem that `rule` finds with `text`.
    pub(crate) fn check_text(&self, text: &str, rule: impl Fn(&str) -> Vec<String>) {
        rule(text).into_iter().for_each(|problem| self.invalid_value(text, problem));
    }

    pub(crate) fn check(&self, rule: impl Fn(&str) -> Vec<String>) {
        self.check_text(self.str(), rule);
    }

    pub(crate) fn check_optional(&self, rule: impl Fn(&str) -> Vec<String>) {
        if !self.is_empty() {
            self.check(rule);
        }
    }

    pub(crate) fn check_required(&self, rule: impl Fn(&str) -> Vec<String>) {
        if self.require() {
            self.check(rule);
        }
    }

    pub(crate) fn non_negative(&self) {
        if self.int() < 0 {
            self.invalid("must be greater than or equal to 0");
        }
    }

    pub(crate) fn between(&self, low: i64, high: i64) {
        if !(low..=high).contains(&self.int()) {
            self.invalid_value(self.int(), format_args!("must be between {low} and {high}, inclusive"));
        }
    }

    /// The field at `path` must be what it is in `old`.
    pub(crate) fn immutable(&self, path: &str, old: &Value) {
        let (field, old) = (self.get(path), old.at(path));
        if field.value != old {
            let shown = if old.is_string() && !field.is_set() { "".into() } else { field.value.clone() };
            field.invalid_value(shown, "field is immutable");
        }
    }
}
